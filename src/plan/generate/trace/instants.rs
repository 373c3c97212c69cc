//! Reads when things happened: as dates, or as counts from any origin. All of a trace's are on one time line.

use chrono::{
    DateTime, FixedOffset,
    format::{Parsed, StrftimeItems, parse},
};

use super::{Unit, cells::Locale};

/// Dates whose order of day and month is not in doubt.
const DATES: [&str; 6] = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y", "%Y%m%d"];
const CLOCKS: [&str; 8] =
    [" %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", "T%H:%M", " %I:%M:%S %p", "T%H%M%S", "T%H%M%S%#z", ""];
/// Dates that are all digits, by their length.
const COMPACT: [(usize, &str); 4] = [(8, "%Y%m%d"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")];
/// What `dates` may say that a number counts, and the suffix of each.
const COUNTS: [(&str, &str); 5] =
    [("days", "d"), ("seconds", "s"), ("milliseconds", "ms"), ("microseconds", "us"), ("nanoseconds", "ns")];
/// More seconds than have passed since 1970, by centuries.
const MOST_SECONDS: f64 = 1e10;
/// A spreadsheet's numbers for the days of this century.
const SERIAL_DAYS: std::ops::Range<f64> = 36_526.0..73_051.0;

/// Instants of two forms have no known distance.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Count,
    Date,
    ZonedDate,
}

impl Form {
    fn name(self) -> &'static str {
        match self {
            Self::Count => "a number",
            Self::Date => "a date with no time zone",
            Self::ZonedDate => "a date with a time zone",
        }
    }
}

pub struct Instants<'a> {
    /// The option of that name.
    dates: Option<&'a str>,
    form: Option<Form>,
    /// The numbers that were taken for seconds only because nothing names their unit.
    bare: Vec<f64>,
}

impl<'a> Instants<'a> {
    pub fn new(dates: Option<&'a str>) -> Self {
        Self { dates, form: None, bare: Vec::new() }
    }

    /// In microseconds. `suffix` is the unit that the column's title gives.
    pub fn read(&mut self, locale: &Locale, cell: &str, suffix: &str) -> Result<i64, String> {
        let counted = COUNTS.iter().find(|(name, _)| self.dates == Some(name));
        let (form, micros) = match self.dates.filter(|_| counted.is_none()) {
            Some(form) => date_as(cell, form).ok_or_else(|| format!("{cell:?} is not a date in the form {form:?}"))?,
            None => self.count_or_date(locale, cell, counted.map_or(suffix, |(_, suffix)| suffix))?,
        };
        match *self.form.get_or_insert(form) {
            first if first == form => Ok(micros),
            first => Err(format!("{cell:?} is {}, but the first time of the trace is {}", form.name(), first.name())),
        }
    }

    fn count_or_date(&mut self, locale: &Locale, cell: &str, suffix: &str) -> Result<(Form, i64), String> {
        if let Some(count) = locale.number(cell).filter(|count| *count >= 0.0) {
            return Ok((Form::Count, self.count(count, suffix)?));
        }
        let time = locale.value(Unit::Time, cell, suffix).map(|time| (Form::Count, time.number().unwrap_or_default()));
        time.or_else(|why| match date(cell) {
            Some(date) => Ok(date),
            None if cell.contains('/') => Err(format!(
                "{cell:?} leaves the order of day and month open; give `dates: \"%d/%m/%Y %H:%M\"` or such"
            )),
            None => Err(format!("{why}, nor a date such as 2026-01-31 09:30:00")),
        })
    }

    /// The origin may lie further back than a run may last, as a spreadsheet's 1900 does.
    fn count(&mut self, count: f64, suffix: &str) -> Result<i64, String> {
        if suffix.is_empty() && count >= MOST_SECONDS {
            let form = compact(count).unwrap_or("milliseconds");
            return Err(format!(
                "{count} is too large for seconds; give `dates: {form:?}`, or a title such as submit_ms or submit_us"
            ));
        }
        self.bare.extend(suffix.is_empty().then_some(count));
        // A fraction of a day is not exact to the microsecond.
        let grain = if suffix == "d" { 1e3 } else { 1.0 };
        let micros = (count * super::cells::micros_in(suffix) / grain).round() * grain;
        (micros < 1e18).then_some(micros as i64).ok_or_else(|| format!("{count:e} is too large for a time"))
    }

    /// What else the bare numbers may be, taken all together.
    pub fn doubt(&self) -> Option<String> {
        let (first, bare) = (*self.bare.first()?, || self.bare.iter());
        let (what, form) = match compact(first) {
            Some(form) if bare().all(|count| compact(*count).is_some()) => ("dates", form),
            _ if bare().all(|count| SERIAL_DAYS.contains(count)) && bare().any(|count| count.fract() != 0.0) => {
                ("a spreadsheet's numbers for dates", "days")
            }
            _ => return None,
        };
        Some(format!("these times may be {what}; give `dates: {form:?}` or `\"seconds\"`"))
    }
}

/// The pattern under which the digits of a number are a date of our times.
fn compact(count: f64) -> Option<&'static str> {
    let digits = count.to_string();
    let (_, pattern) = COMPACT.into_iter().find(|(length, _)| *length == digits.len())?;
    (("1990".."2100").contains(&&digits[..4]) && date_as(&digits, pattern).is_some()).then_some(pattern)
}

/// An hour or a minute that the pattern lacks is zero.
fn date_as(cell: &str, pattern: &str) -> Option<(Form, i64)> {
    let mut parsed = Parsed::new();
    parse(&mut parsed, cell, StrftimeItems::new(pattern)).ok()?;
    if parsed.timestamp().is_none() {
        parsed.minute().map_or_else(|| parsed.set_minute(0), |_| Ok(())).ok()?;
        parsed.hour_mod_12().map_or_else(|| parsed.set_hour(0), |_| Ok(())).ok()?;
    }
    Some(match parsed.offset() {
        Some(_) => (Form::ZonedDate, parsed.to_datetime().ok()?.timestamp_micros()),
        None => (Form::Date, parsed.to_naive_datetime_with_offset(0).ok()?.and_utc().timestamp_micros()),
    })
}

fn date(cell: &str) -> Option<(Form, i64)> {
    if let Ok(date) = cell.parse::<DateTime<FixedOffset>>() {
        return Some((Form::ZonedDate, date.timestamp_micros()));
    }
    // `%Y` would also take the day or the month of a date with a short year.
    cell.split(|c: char| !c.is_ascii_digit()).find(|digits| matches!(digits.len(), 4 | 8))?;
    let mut patterns = DATES.iter().flat_map(|date| CLOCKS.iter().map(move |clock| format!("{date}{clock}")));
    patterns.find_map(|pattern| date_as(cell, &pattern))
}
