//! Reads job traces: CSV as spreadsheets save it, and the Standard Workload Format.

mod cells;
mod columns;
mod instants;
mod rows;

use std::{collections::BTreeMap, time::Duration};

use rustc_hash::FxHashMap;

use self::{
    cells::Locale,
    columns::{Column, Field},
    instants::Instants,
    rows::{Role, Row, Rows},
};
use super::{
    MOST_JOBS,
    sketch::Sketch,
    too_many_jobs,
    units::{Unit, Value},
};
use crate::{
    api::Key,
    input::{InputError, Warning, Weight, suggestion},
    scenario::{limits, load::Trace},
};

/// What a class wants of its trace.
pub struct Wanted<'a> {
    pub options: &'a Trace,
    /// The class's own queues, over which a queue that is a number is spread.
    pub queues: &'a [Key],
    /// Every LocalQueue that a row may name.
    pub known: &'a [Key],
    /// The jobs are Workloads, which take no priority class.
    pub is_bare: bool,
    /// Later rows are not read.
    pub most: u64,
}

/// Checks what can be checked without the file.
pub fn check(options: &Trace) -> Result<(), String> {
    options.columns.keys().try_for_each(|field| Field::named(field).map(drop))?;
    match options {
        Trace { speedup: Some(speedup), .. } if !(1e-6..=1e9).contains(speedup) => {
            Err(format!("`speedup` is a number above 0, not {speedup}"))
        }
        Trace { decimal: Some(mark), .. } if mark != "." && mark != "," => {
            Err(format!("`decimal` is \".\" or \",\", not {mark:?}"))
        }
        _ => Ok(()),
    }
}

/// The jobs of a trace, in the order of the file. The first to be submitted is at time 0.
pub fn read(path: &str, text: &str, wanted: &Wanted, warnings: &mut Vec<Warning>) -> Result<Vec<Sketch>, InputError> {
    let refuse = |(line, message): (usize, String)| InputError::new(path, Some(line), message);
    let is_swf = path.to_lowercase().ends_with(".swf");
    let mut rows = if is_swf { rows::swf(text, wanted) } else { rows::csv(text, wanted.options) }.map_err(refuse)?;
    let mut reader = Reader::new(wanted, &rows);
    // For each role, the line of its first row and the number of them.
    let (mut jobs, mut roles) = (Vec::new(), BTreeMap::new());
    while (jobs.len() as u64) < wanted.most
        && let Some(row) = rows.rest.next()
    {
        let Row { line, cells, role } = row.map_err(refuse)?;
        if jobs.len() as u64 == MOST_JOBS {
            return Err(refuse((line, too_many_jobs())));
        }
        if matches!(role, Role::Job | Role::Numbered) {
            jobs.push((line, reader.job(&rows.columns, &cells).map_err(|message| refuse((line, message)))?));
        }
        roles.entry(role).or_insert((line, 0)).1 += 1;
    }
    let mut note = |line, message| warnings.push(Warning::new(path, line, message).weighing(Weight::Note));
    (!rows.unread.is_empty()).then(|| note(None, format!("these columns are not read: {}", rows.unread.join(", "))));
    for (role, (line, count)) in roles {
        role.note()
            .into_iter()
            .for_each(|what| note(Some(line), format!("rows like this one, {count} in all, are {what}")));
    }
    let first = jobs.iter().map(|(_, (submit, _))| *submit).min();
    let first = first.ok_or_else(|| InputError::new(path, None, "the trace has no jobs"))?;
    reader.instants.doubt().map_or(Ok(()), |doubt| Err(refuse((jobs[0].0, doubt))))?;
    let timed = |(line, (submit, sketch)): (usize, (i64, Sketch))| {
        let at = Duration::from_micros((submit.abs_diff(first) as f64 / wanted.options.speedup.unwrap_or(1.0)) as u64);
        let late = || refuse((line, format!("this job is submitted {}", limits::Limit::Time)));
        (at <= limits::SIMULATED_TIME).then_some(Sketch { at, ..sketch }).ok_or_else(late)
    };
    jobs.into_iter().map(timed).collect()
}

struct Reader<'a> {
    wanted: &'a Wanted<'a>,
    locale: Locale,
    instants: Instants<'a>,
    by_name: FxHashMap<&'static str, Vec<Key>>,
}

impl<'a> Reader<'a> {
    fn new(wanted: &'a Wanted, rows: &Rows) -> Self {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for key in if wanted.queues.is_empty() { wanted.known } else { wanted.queues } {
            let namesakes = by_name.entry(key.name.as_str()).or_default();
            (namesakes.last() != Some(key)).then(|| namesakes.push(*key));
        }
        let instants = Instants::new(wanted.options.dates.as_deref());
        Self { wanted, locale: Locale::new(wanted.options, rows.delimiter), instants, by_name }
    }

    /// When it is submitted, in microseconds from any origin, and the rest. An empty cell leaves its field open.
    fn job(&mut self, columns: &[Column], cells: &csv::StringRecord) -> Result<(i64, Sketch), String> {
        let namespace = columns.iter().find(|it| it.field == Field::Namespace).and_then(|it| self.cell(it, cells));
        let (mut submit, mut start, mut end, mut sketch) = (0, None, None, Sketch::default());
        for column in columns {
            let mut take = || {
                let cell = self.cell(column, cells);
                let mut instant = |text| self.instants.read(&self.locale, text, column.suffix);
                match (column.field, cell) {
                    (Field::Submit, None) => return Err("every job needs a time of submission".to_owned()),
                    (Field::Submit, Some(text)) => submit = instant(text)?,
                    (Field::Start, text) => start = Some(text.map(instant).transpose()?),
                    (Field::End, Some(text)) => end = Some(instant(text)?),
                    (Field::Queue, Some(text)) => sketch.queue = Some(self.queue(text, namespace)?),
                    (Field::Amount(unit), Some(text)) => sketch.fill(unit, self.amount(unit, text, column.suffix)?),
                    (Field::Namespace, _) | (_, None) => {}
                }
                Ok(())
            };
            take().map_err(|why| format!("column {:?}: {why}", column.title))?;
        }
        match end.zip(start.unwrap_or(Some(submit))).map(|(end, start)| end.saturating_sub(start)) {
            Some(..0) => return Err("this job ends before it begins".into()),
            Some(runtime) if !Unit::Time.range().contains(&runtime) => {
                return Err(format!("this job's runtime is {}", limits::Limit::Time));
            }
            Some(runtime) => sketch.fill(Unit::Time, Value::Number(runtime)),
            None => {}
        }
        Ok((submit, sketch))
    }

    /// A word such as `na` marks an empty cell, unless a queue or its namespace has that name.
    fn cell<'c>(&self, column: &Column, cells: &'c csv::StringRecord) -> Option<&'c str> {
        let is_name = |text: &str| match column.field {
            Field::Queue => self.by_name.contains_key(text),
            Field::Namespace => self.by_name.values().flatten().any(|key| key.namespace == text),
            _ => false,
        };
        cells
            .get(column.index)
            .map(str::trim)
            .filter(|text| !cells::is_blank(text) || !text.is_empty() && is_name(text))
    }

    fn amount(&self, unit: Unit, text: &str, suffix: &str) -> Result<Value, String> {
        match self.locale.value(unit, text, suffix)? {
            Value::Name(name) if self.wanted.is_bare => Err(format!("a bare Workload takes a number, not {name:?}")),
            value => Ok(value),
        }
    }

    fn queue(&self, name: &str, namespace: Option<&str>) -> Result<Key, String> {
        let namesakes = self.by_name.get(name).into_iter().flatten();
        let mut found = namesakes.filter(|key| namespace.is_none_or(|namespace| key.namespace == namespace));
        let queues = self.wanted.queues;
        match (found.next(), found.next(), name.parse::<usize>()) {
            (Some(key), None, _) => Ok(*key),
            (Some(_), Some(_), _) => Err(format!("several LocalQueues are named {name:?}; add a namespace column")),
            (None, _, Ok(_)) if queues.is_empty() => Err(format!("to spread queue {name}, give the class `queues`")),
            (None, _, Ok(number)) => Ok(queues[(number % queues.len() + queues.len() - 1) % queues.len()]),
            (None, _, Err(_)) => {
                let mut names = Vec::from_iter(self.by_name.keys());
                names.sort_unstable();
                let place = namespace.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
                Err(format!("this class has no LocalQueue {name:?}{place}{}", suggestion(name, names)))
            }
        }
    }
}
