//! Reads job traces: CSV as spreadsheets save it and as traces are published, the Standard Workload Format, and the
//! logs of kueue-optimizer.

mod cells;
mod columns;
mod instants;
mod layouts;
mod rows;
#[cfg(test)]
mod tests;
mod workflows;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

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
    api::{Key, Quantity},
    input::{InputError, Warning, Weight, suggestion},
    scenario::{limits, load::Trace, source::Named},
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
    /// The LocalQueue of each tenant that a `Queues` step has made one for.
    pub tenants: &'a FxHashMap<String, Key>,
    pub reads_tenants: bool,
    /// The class draws a runtime for a job that has none.
    pub has_runtime: bool,
}

/// The tenant of a job whose cell is empty.
const NO_TENANT: &str = "unknown";

/// The name of a file that may go with a trace's own.
pub fn companion(file: &str) -> Option<String> {
    let folder = file.rfind('/').map_or("", |at| &file[..=at]);
    workflows::is_log(file).then(|| format!("{folder}{}", workflows::EXECUTIONS))
}

fn located(file: &Named) -> impl Fn(rows::Fault) -> InputError + Copy {
    |(line, message)| InputError::new(&file.path, Some(line), message)
}

fn open<'a>(file: &'a Named, companion: Option<&Named>, wanted: &Wanted) -> Result<Rows<'a>, InputError> {
    let rows = if workflows::is_log(&file.path) {
        let runtimes = companion.map(|it| workflows::runtimes(&it.text).map_err(located(it))).transpose()?;
        workflows::rows(&file.text, wanted, runtimes.unwrap_or_default())
    } else if file.path.to_lowercase().ends_with(".swf") {
        rows::swf(&file.text, wanted)
    } else {
        rows::csv(&file.path, &file.text, wanted)
    };
    rows.map_err(located(file))
}

fn tenant(cell: Option<&str>) -> &str {
    cell.map(str::trim).filter(|cell| !cell.is_empty()).unwrap_or(NO_TENANT)
}

/// The tenants of a trace's jobs, each once and in order of name.
pub fn tenants(file: &Named, options: &Trace) -> Result<Vec<String>, InputError> {
    let (queues, known, tenants) = (&[][..], &[][..], &FxHashMap::default());
    let wanted = Wanted {
        options,
        queues,
        known,
        is_bare: false,
        most: u64::MAX,
        tenants,
        reads_tenants: true,
        has_runtime: true,
    };
    let rows = open(file, None, &wanted)?;
    let Some(column) = rows.columns.iter().find(|column| column.field == Field::Tenant) else {
        let message = "none of the columns is \"tenant\"; name it with `columns: {\"tenant\": \"TITLE\"}`";
        return Err(located(file)((1, message.into())));
    };
    let mut names = BTreeSet::new();
    for row in rows.rest {
        let Row { cells, role, .. } = row.map_err(located(file))?;
        names.extend(matches!(role, Role::Job | Role::Numbered).then(|| tenant(cells.get(column.index)).to_owned()));
    }
    if names.is_empty() {
        return Err(InputError::new(&file.path, None, "the trace has no jobs"));
    }
    let mut names = Vec::from_iter(names);
    alphanumeric_sort::sort_str_slice(&mut names);
    Ok(names)
}

/// Says which columns are read or are not, and which rows are left out.
fn notes(path: &str, rows: &Rows, roles: BTreeMap<Role, (usize, usize)>) -> Vec<Warning> {
    let read = || Vec::from_iter(rows.columns.iter().map(|column| format!("{:?}", column.title))).join(", ");
    let layout = rows.layout.map(|name| (None, format!("this is read as {name}, from {}", read())));
    let unread =
        (!rows.unread.is_empty()).then(|| (None, format!("these columns are not read: {}", rows.unread.join(", "))));
    let left_out = roles.into_iter().filter_map(|(role, (line, count))| {
        Some((Some(line), format!("rows like this one, {count} in all, are {}", role.note()?)))
    });
    let all = layout.into_iter().chain(unread).chain(left_out);
    all.map(|(line, message)| Warning::new(path, line, message).weighing(Weight::Note)).collect()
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
pub fn read(
    file: &Named,
    companion: Option<&Named>,
    wanted: &Wanted,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Sketch>, InputError> {
    let (path, refuse, mut rows) = (&file.path, located(file), open(file, companion, wanted)?);
    // A published trace has jobs that outlast it, which would never end.
    let has_found_end =
        rows.columns.iter().any(|it| it.field == Field::End) && !wanted.options.columns.contains_key("end");
    let tells_runtimes = rows.columns.iter().any(|it| it.field == Field::Amount(Unit::Time)) && rows.layout.is_some();
    let needs_runtime = !wanted.has_runtime && (has_found_end || tells_runtimes);
    let mut reader = Reader::new(wanted, &rows);
    // For each role, the line of its first row and the number of them.
    let (mut jobs, mut roles) = (Vec::new(), BTreeMap::new());
    while (jobs.len() as u64) < wanted.most
        && let Some(row) = rows.rest.next()
    {
        let Row { line, cells, mut role } = row.map_err(refuse)?;
        if jobs.len() as u64 == MOST_JOBS {
            return Err(refuse((line, too_many_jobs())));
        }
        if matches!(role, Role::Job | Role::Numbered) {
            match reader.job(&rows.columns, &cells).map_err(|message| refuse((line, message)))? {
                (_, Sketch { runtime: None, .. }) if needs_runtime => role = Role::Endless,
                job => jobs.push((line, job)),
            }
        }
        roles.entry(role).or_insert((line, 0)).1 += 1;
    }
    warnings.extend(notes(path, &rows, roles));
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
                    (Field::Total(name), Some(text)) => {
                        let amount = self.amount(Unit::Resource(name), text, column.suffix)?.number();
                        sketch.totals.insert(name, Quantity::of(&name, amount.unwrap_or_default()));
                    }
                    (Field::Tenant, _) => sketch.queue = Some(self.tenant(tenant(cells.get(column.index)))?),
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

    fn tenant(&self, name: &str) -> Result<Key, String> {
        let found = self.wanted.tenants.get(name).copied();
        found.ok_or_else(|| {
            format!("{name:?} has no queue; an earlier `Queues(template: .., trace: ..)` makes one for each tenant")
        })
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
