//! Matches the titles of a trace's columns to the fields of a job.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Wanted, cells::is_size};
use crate::{api::Str, input::suggestion, plan::generate::units::Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    Submit,
    /// With `End`, or else `Submit`, it gives the runtime.
    Start,
    End,
    Queue,
    Namespace,
    /// Whom the job belongs to, for whom a `Queues` step has made a queue.
    Tenant,
    Amount(Unit),
    /// Of a resource, for all the job's Pods together.
    Total(Str),
}

#[derive(Debug)]
pub struct Column {
    pub field: Field,
    pub index: usize,
    pub title: String,
    /// The unit that the title gives to bare numbers, as a time or a quantity would spell it.
    pub suffix: &'static str,
}

/// Each field, with the titles that stand for it once case, spaces and punctuation are set aside.
const TITLES: [(&str, &[&str]); 9] = [
    ("submit", &["submit", "submitted", "submittime", "submissiontime", "arrival", "arrivaltime", "creationtime"]),
    ("runtime", &["runtime", "duration", "elapsed"]),
    ("pods", &["pods", "podcount", "numpods", "parallelism", "replicas"]),
    ("priority", &["priority", "priorityclass"]),
    ("queue", &["queue", "queuename", "localqueue"]),
    ("namespace", &["namespace"]),
    ("cpu", &["cpu", "cpus", "numcpu", "numcpus", "ncpus", "cpucount"]),
    ("memory", &["memory", "mem"]),
    ("nvidia.com/gpu", &["gpu", "gpus", "numgpu", "numgpus", "ngpus", "gpucount"]),
];

/// The titles of the fields that are read only where they are wanted, the likeliest first.
const STARTS: [&str; 4] = ["start", "start time", "started", "scheduled time"];
const ENDS: [&str; 6] = ["end", "end time", "ended", "finish time", "completion time", "deletion time"];
const TENANTS: [&str; 9] = ["tenant", "vc", "organization", "account", "team", "project", "group", "app name", "user"];

const TIME_UNITS: [(&str, &[&str]); 7] = [
    ("ns", &["ns", "nanos", "nanoseconds"]),
    ("us", &["us", "\u{b5}s", "micros", "microseconds"]),
    ("ms", &["ms", "millis", "milliseconds"]),
    ("s", &["s", "sec", "secs", "seconds"]),
    ("m", &["min", "mins", "minutes"]),
    ("h", &["h", "hrs", "hours"]),
    ("d", &["days"]),
];

const COUNT_UNITS: [(&str, &[&str]); 1] = [("m", &["m", "milli", "millis", "millicores"])];

const SIZE_UNITS: [(&str, &[&str]); 7] = [
    ("B", &["b", "bytes"]),
    ("k", &["kb"]),
    ("M", &["mb"]),
    ("G", &["gb"]),
    ("Ki", &["ki", "kib"]),
    ("Mi", &["mi", "mib"]),
    ("Gi", &["gi", "gib"]),
];

impl Column {
    fn new(field: Field, titles: &[&str], index: usize) -> Self {
        Self { field, index, title: titles[index].into(), suffix: field.suffix(titles[index]).unwrap_or_default() }
    }
}

impl Field {
    pub fn named(name: &str) -> Result<Self, String> {
        if let Some(Ok(Self::Amount(Unit::Resource(name)))) =
            name.strip_prefix("total ").filter(|it| !it.contains(' ')).map(Self::named)
        {
            return Ok(Self::Total(name));
        }
        Ok(match name {
            "tenant" => Self::Tenant,
            "submit" => Self::Submit,
            "start" => Self::Start,
            "end" => Self::End,
            "queue" => Self::Queue,
            "namespace" => Self::Namespace,
            "pods" => Self::Amount(Unit::Pods),
            "runtime" => Self::Amount(Unit::Time),
            "priority" => Self::Amount(Unit::Priority),
            "cpu" | "memory" | "ephemeral-storage" => Self::Amount(Unit::Resource(name.into())),
            _ if is_extended_resource(name) => Self::Amount(Unit::Resource(name.into())),
            _ => return Err(format!("a job has no field {name:?}{}", suggestion(name, TITLES.map(|(name, _)| name)))),
        })
    }

    /// Equal for the fields of which a job takes only one.
    pub fn subject(self) -> Self {
        match self {
            Self::Total(name) => Self::Amount(Unit::Resource(name)),
            Self::Tenant => Self::Queue,
            field => field,
        }
    }

    /// What the last word of a title says of its unit.
    fn suffix(self, title: &str) -> Option<&'static str> {
        let last = words(title).pop()?;
        let units = match self.subject() {
            Self::Submit | Self::Start | Self::End | Self::Amount(Unit::Time) => &TIME_UNITS[..],
            Self::Amount(Unit::Resource(name)) if name == "cpu" => &COUNT_UNITS,
            Self::Amount(Unit::Resource(name)) if !is_size(&name) && COUNT_UNITS[0].1.contains(&last.as_str()) => {
                &COUNT_UNITS
            }
            Self::Amount(Unit::Resource(name)) if name != "nvidia.com/gpu" => &SIZE_UNITS,
            _ => &[],
        };
        units.iter().find(|(_, spellings)| spellings.contains(&last.as_str())).map(|(suffix, _)| *suffix)
    }

    /// The field that a title stands for by itself.
    fn titled(title: &str) -> Option<Self> {
        if is_extended_resource(title) {
            return Self::named(title).ok();
        }
        // In one word, as in Slurm's `TotalCPU`, it may be something else.
        if let Some((_, rest)) =
            title.split_once([' ', '_', '-']).filter(|(first, rest)| is_same(first, "total") && words(rest).len() < 8)
        {
            return if let Self::Amount(Unit::Resource(name)) = Self::titled(rest)? {
                Some(Self::Total(name))
            } else {
                None
            };
        }
        let words = words(title);
        let (whole, stem) = (words.concat(), words[..words.len().saturating_sub(1)].concat());
        TITLES.iter().find_map(|(name, titles)| {
            let field = Self::named(name).ok()?;
            let has_unit = field.suffix(title).is_some();
            (titles.contains(&whole.as_str()) || has_unit && titles.contains(&stem.as_str())).then_some(field)
        })
    }
}

fn is_extended_resource(name: &str) -> bool {
    name.split_once('/').is_some_and(|(domain, _)| domain.contains('.')) && !name.contains(char::is_whitespace)
}

fn words(title: &str) -> Vec<String> {
    title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// Whether two titles differ at most in case, spaces and punctuation.
pub fn is_same(a: &str, b: &str) -> bool {
    words(a).concat() == words(b).concat()
}

/// How many of a row's cells are titles of fields.
pub fn known<'a>(titles: impl Iterator<Item = &'a str>, chosen: &BTreeMap<String, String>) -> usize {
    let is_chosen = |title| chosen.values().any(|it| !it.is_empty() && is_same(it, title));
    titles.map(str::trim).filter(|title| Field::titled(title).is_some() || is_chosen(title)).count()
}

/// The one column with this title. Where several differ only in spelling, it is the one that is spelt so.
fn position(titles: &[&str], title: &str) -> Result<usize, String> {
    let only = |is_it: &dyn Fn(&str) -> bool| titles.iter().positions(|it| is_it(it)).at_most_one().map_err(drop);
    match only(&|it| is_same(it, title)).or_else(|()| only(&|it| it == title)?.ok_or(()).map(Some)) {
        Ok(found) => {
            found.ok_or_else(|| format!("there is no column {title:?}; the columns are {}", titles.join(", ")))
        }
        Err(()) => Err(format!("several columns have the title {title:?}; rename all but one")),
    }
}

/// The first of these titles that is not taken.
fn likeliest(titles: &[&str], names: &[&str], taken: &[Column]) -> Option<usize> {
    let free = || titles.iter().enumerate().filter(|(index, _)| taken.iter().all(|column| column.index != *index));
    names.iter().find_map(|name| free().find(|(_, title)| is_same(title, name))).map(|(index, _)| index)
}

/// The columns that are read. `chosen` gives the title for some fields, and the rest go by their titles.
pub fn find(titles: &[&str], chosen: &BTreeMap<String, String>, wanted: &Wanted) -> Result<Vec<Column>, String> {
    let (mut columns, mut settled) = (Vec::new(), Vec::new());
    for (name, title) in chosen {
        let field = Field::named(name)?;
        settled.push(field);
        if !title.is_empty() {
            columns.push(Column::new(
                field,
                titles,
                position(titles, title).map_err(|why| format!("for {name}, {why}"))?,
            ));
        }
    }
    if !columns.iter().map(|column| column.field.subject()).all_unique() {
        return Err("`columns` gives a field twice: for each Pod and in total, or as a queue and a tenant".into());
    }
    let has = |field| columns.iter().any(|column| column.field == field);
    match (has(Field::Start), has(Field::End), has(Field::Amount(Unit::Time))) {
        (true, false, _) => return Err("a column for \"start\" needs one for \"end\"".into()),
        (_, true, true) => return Err("the runtime comes from \"runtime\" or from \"end\", so give only one".into()),
        (_, true, false) => settled.push(Field::Amount(Unit::Time)),
        _ => {}
    }
    if wanted.reads_tenants && !has(Field::Queue) && !settled.contains(&Field::Tenant) {
        columns.extend(likeliest(titles, &TENANTS, &columns).map(|index| Column::new(Field::Tenant, titles, index)));
    }
    settled.retain(|field| *field != Field::Tenant);
    settled.extend(columns.iter().map(|column| column.field));
    add_titled(&mut columns, titles, &settled)?;
    let has_runtime = columns.iter().any(|it| it.field == Field::Amount(Unit::Time)) || wanted.has_runtime;
    let is_open = [Field::Amount(Unit::Time), Field::Start, Field::End].iter().all(|field| !settled.contains(field));
    if let Some(end) = likeliest(titles, &ENDS, &columns).filter(|_| is_open && !has_runtime) {
        columns.extend(likeliest(titles, &STARTS, &columns).map(|index| Column::new(Field::Start, titles, index)));
        columns.push(Column::new(Field::End, titles, end));
    }
    if !settled.contains(&Field::Submit) && columns.iter().all(|column| column.field != Field::Submit) {
        return Err(format!(
            "none of the columns {} is \"submit\"; name it with `columns: {{\"submit\": \"TITLE\"}}`, \
             or give \"\" to submit all jobs at once",
            titles.join(", ")
        ));
    }
    Ok(columns)
}

/// Adds the columns whose titles stand for fields that are not settled. An amount for each Pod wins over its total.
fn add_titled(columns: &mut Vec<Column>, titles: &[&str], settled: &[Field]) -> Result<(), String> {
    let taken = Vec::from_iter(columns.iter().map(|column| column.index));
    let free = titles.iter().enumerate().filter(|(index, _)| !taken.contains(index));
    let titled = Vec::from_iter(free.filter_map(|(index, title)| Some((index, Field::titled(title)?))));
    for &(index, field) in titled.iter().filter(|(_, field)| settled.iter().all(|it| it.subject() != field.subject())) {
        if let Some(Column { title: first, .. }) = columns.iter().find(|column| column.field == field) {
            return Err(format!(
                "columns {first:?} and {:?} give the same field; choose one with `columns`",
                titles[index]
            ));
        }
        if field == field.subject() || titled.iter().all(|(_, other)| *other != field.subject()) {
            columns.push(Column::new(field, titles, index));
        }
    }
    Ok(())
}
