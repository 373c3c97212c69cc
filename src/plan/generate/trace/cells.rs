//! Reads numbers, times and dates as spreadsheets write them. What could mean two things is refused.

use chrono::{DateTime, NaiveDate, NaiveDateTime};

use super::{Trace, Unit, Value};

/// Dates whose order of day and month is not in doubt.
const DATES: [&str; 5] = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y"];
const CLOCKS: [&str; 5] = [" %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", "T%H:%M", " %I:%M:%S %p"];

/// How exports of spreadsheets and data frames mark a missing value.
pub fn is_blank(cell: &str) -> bool {
    ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"].iter().any(|blank| cell.eq_ignore_ascii_case(blank))
}

/// Whether times that were read as seconds, and are given in microseconds, look like a spreadsheet's numbers for
/// dates of this century.
pub fn may_be_days(mut times: impl Iterator<Item = i64> + Clone) -> bool {
    times.clone().all(|time| (36_526..73_051).contains(&(time / 1_000_000))) && times.any(|time| time % 1_000_000 != 0)
}

pub struct Locale<'a> {
    decimal: Option<char>,
    /// Spreadsheets save with semicolons where the decimal mark is a comma, so a point may group thousands.
    doubts_points: bool,
    dates: Option<&'a str>,
}

impl<'a> Locale<'a> {
    pub fn new(options: &'a Trace, delimiter: u8) -> Self {
        let decimal = options.decimal.as_ref().and_then(|mark| mark.chars().next());
        Self { decimal, doubts_points: delimiter == b';', dates: options.dates.as_deref() }
    }

    /// `suffix` is the unit of a bare number.
    pub fn value(&self, unit: Unit, cell: &str, suffix: &str) -> Result<Value, String> {
        let cell = cell.replace('\u{2212}', "-");
        let end = cell.find(|c: char| c.is_alphabetic() || c == ':').unwrap_or(cell.len());
        if cell[end..].starts_with(':') && unit == Unit::Time {
            return unit.read(&self.clock(&cell)?.to_string());
        }
        let text = self.plain(&cell[..end])? + &cell[end..];
        match (text.parse::<f64>(), unit) {
            (Ok(number), Unit::Time) if !suffix.is_empty() => {
                unit.read(&(number * unit.read(&format!("1{suffix}"))?.time().as_secs_f64()).to_string())
            }
            (Ok(number), _) if !suffix.is_empty() => unit.read(&format!("{number}{suffix}")),
            (Err(_), Unit::Resource(_)) => unit.read(&text.replace("KB", "k").replace('B', "")),
            _ => unit.read(&text),
        }
    }

    /// A date, or a time from any origin, in microseconds.
    pub fn instant(&self, cell: &str, suffix: &str) -> Result<i64, String> {
        let suffix = match self.dates {
            None => suffix,
            Some("days") => "d",
            Some("seconds") => "s",
            Some(pattern) => {
                let date = DateTime::parse_from_str(cell, pattern).map(|date| date.naive_utc()).ok();
                let date = date.or_else(|| date_as(cell, pattern)).map(|date| date.and_utc().timestamp_micros());
                return date.ok_or_else(|| format!("{cell:?} is not a date in the form {pattern:?}"));
            }
        };
        // Spreadsheets count days from 1900, which is longer ago than a run may last.
        if let ("d", Some(days)) = (suffix, self.plain(cell).ok().and_then(|days| days.parse::<f64>().ok())) {
            let millis = Some((days * 86_400_000.0).round()).filter(|millis| millis.abs() < 1e15);
            return millis.map(|millis| millis as i64 * 1000).ok_or_else(|| format!("{cell} is not a number of days"));
        }
        let time = self.value(Unit::Time, cell, suffix).map(|time| time.number().unwrap_or_default());
        time.or_else(|why| match date(cell) {
            Some(date) => Ok(date.and_utc().timestamp_micros()),
            None if cell.contains('/') => Err(format!(
                "{cell:?} leaves the order of day and month open; give `dates: \"%d/%m/%Y %H:%M\"` or such"
            )),
            None => Err(format!("{why}, nor a date such as 2026-01-31 09:30:00")),
        })
    }

    /// The seconds in `H:MM:SS` or Slurm's `D-HH:MM:SS`.
    fn clock(&self, cell: &str) -> Result<f64, String> {
        let (days, clock) = cell.split_once('-').unwrap_or(("0", cell));
        let parts = [days].into_iter().chain(clock.split(':')).map(|part| part.replace(',', ".").parse::<f64>().ok());
        match parts.collect::<Option<Vec<_>>>().as_deref() {
            Some([days, hours, minutes, seconds]) => Ok(((days * 24.0 + hours) * 60.0 + minutes) * 60.0 + seconds),
            Some([_, _, _]) => Err(format!("{cell:?} may be hours or minutes; write it as H:MM:SS")),
            _ => Err(format!("{cell:?} is not a time such as 1:30:00")),
        }
    }

    /// A numeral without groups, and with a point for its decimal mark.
    fn plain(&self, numeral: &str) -> Result<String, String> {
        let text = numeral.replace(|c: char| c.is_whitespace() || c == '\'' || c == '\u{2019}', "");
        let Some(last) = text.rfind([',', '.']) else { return Ok(text) };
        let (mark, whole) = (char::from(text.as_bytes()[last]), text[..last].trim_start_matches(['-', '+']));
        let other = if mark == ',' { '.' } else { ',' };
        let may_group = text.len() - last == 4 && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
        let decimal = match self.decimal {
            Some(decimal) => decimal,
            None if whole.contains(mark) => other,
            None if may_group && (mark == ',' || self.doubts_points) => {
                return Err(format!("the {mark:?} in {text} may group thousands; give `decimal: \".\"` or `\",\"`"));
            }
            None => mark,
        };
        let (whole, fraction) = text.split_once(decimal).unwrap_or((&text, ""));
        let group = if decimal == ',' { '.' } else { ',' };
        if whole.split(group).skip(1).any(|digits| digits.len() != 3) || fraction.contains([',', '.']) {
            return Err(format!("{text:?} is not a number with {decimal:?} for its decimal mark"));
        }
        Ok(whole.replace(group, "") + if fraction.is_empty() { "" } else { "." } + fraction)
    }
}

fn date_as(cell: &str, pattern: &str) -> Option<NaiveDateTime> {
    let day = || NaiveDate::parse_from_str(cell, pattern).ok().map(NaiveDateTime::from);
    NaiveDateTime::parse_from_str(cell, pattern).ok().or_else(day)
}

fn date(cell: &str) -> Option<NaiveDateTime> {
    if let Ok(date) = cell.parse::<DateTime<chrono::FixedOffset>>() {
        return Some(date.naive_utc());
    }
    // `%Y` would also take the day or the month of a date with a short year.
    cell.split(|c: char| !c.is_ascii_digit()).find(|digits| digits.len() == 4)?;
    let patterns = DATES.iter().flat_map(|date| CLOCKS.iter().chain(&[""]).map(move |clock| format!("{date}{clock}")));
    patterns.into_iter().find_map(|pattern| date_as(cell, &pattern))
}
