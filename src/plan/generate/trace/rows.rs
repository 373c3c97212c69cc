//! Splits the text of a trace into rows of cells.

use std::collections::BTreeMap;

use csv::{ReaderBuilder, StringRecord};

use super::{
    Unit, Wanted, cells,
    columns::{self, Column, Field},
    layouts::{self, Cells, Layout, Source},
};

/// A line number, and what is wrong there.
pub type Fault = (usize, String);

pub struct Row {
    pub line: usize,
    pub cells: StringRecord,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Job,
    /// A job whose first cell, which is not read, begins with `#`.
    Numbered,
    Preamble,
    Header,
    Comment,
    /// The record of a cancelled job, or of one part of a job.
    Unrun,
    /// A job with no runtime, in a trace that tells runtimes.
    Endless,
    /// In a log of a whole cluster, a job that Kueue did not manage.
    Unqueued,
}

impl Role {
    /// What the user is told of such rows.
    pub fn note(self) -> Option<&'static str> {
        Some(match self {
            Self::Job => return None,
            Self::Numbered => "read as jobs, though they begin with #, since a comment has a space after it",
            Self::Preamble => "left out, since they are above the header",
            Self::Header => "left out, since they repeat the header",
            Self::Comment => "left out, since they begin with #",
            Self::Unrun => "left out, since they are not whole jobs that ran",
            Self::Endless => "left out, since they have no runtime and the class gives none",
            Self::Unqueued => "left out, since they name no queue",
        })
    }
}

pub struct Rows<'a> {
    pub columns: Vec<Column>,
    /// The titles of the other columns.
    pub unread: Vec<String>,
    pub delimiter: u8,
    /// The name of the published layout that it was read as.
    pub layout: Option<&'static str>,
    pub rest: Box<dyn Iterator<Item = Result<Row, Fault>> + 'a>,
}

/// How many rows, such as a title and a date, may precede the header.
const PREAMBLE: usize = 20;

/// The rows that are not empty, each with the line that it starts on and its text.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, &str, StringRecord)> {
    let mut reader =
        ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // The text is UTF-8 and in memory, and rows may differ in length, which leaves the reader no way to fail.
    let all = std::iter::from_fn(move || {
        let (mut record, start) = (StringRecord::new(), reader.position().clone());
        reader.read_record(&mut record).ok().filter(|is_read| *is_read)?;
        // The reader's position is before the empty lines that it skipped.
        let own = &text[start.byte() as usize..reader.position().byte() as usize];
        Some((start.line() as usize + own.bytes().take_while(|byte| *byte == b'\n').count(), own, record))
    });
    all.filter(|(.., record)| !record.as_slice().trim().is_empty())
}

/// The header is the early row, under any delimiter, with the most titles of fields. Its line is 0 if the file has none.
fn header(path: &str, text: &str, chosen: &BTreeMap<String, String>) -> Result<(u8, usize, StringRecord), Fault> {
    let candidates = [b',', b';', b'\t', b'|'].into_iter().flat_map(|delimiter| {
        records(text, delimiter).take(PREAMBLE).map(move |(line, _, row)| (delimiter, line, row))
    });
    let score = |row: &StringRecord| {
        std::cmp::Reverse((Layout::of(row).is_some(), columns::known(row.iter(), chosen), row.len()))
    };
    let (delimiter, line, titles) =
        candidates.min_by_key(|(.., row)| score(row)).ok_or((1, "the trace has no jobs".to_owned()))?;
    if titles.len() == 1 && text.lines().nth(1).is_some_and(|line| line.contains("-- --")) {
        return Err((1, "these columns are padded and may be cut short; run sacct with --parsable2".into()));
    }
    let missing = layouts::missing_header(path).filter(|_| Layout::of(&titles).is_none());
    Ok(missing.map_or((delimiter, line, titles), |titles| (delimiter, 0, titles)))
}

/// The layout of a published trace, unless the class chooses a column for the Pods or for a resource itself.
fn layout(titles: &StringRecord, chosen: &BTreeMap<String, String>) -> Option<&'static Layout> {
    let named = chosen.iter().filter(|(_, title)| !title.is_empty()).filter_map(|(name, _)| Field::named(name).ok());
    let is_own = named.map(Field::subject).any(|field| matches!(field, Field::Amount(Unit::Pods | Unit::Resource(_))));
    Layout::of(titles).filter(|_| !is_own)
}

/// Adds the layout's columns for the fields that the class says nothing of.
fn with_layout(
    mut chosen: BTreeMap<String, String>,
    layout: &Layout,
    titles: &StringRecord,
) -> BTreeMap<String, String> {
    let subject = |name: &str| Field::named(if name == "end" { "runtime" } else { name }).map(Field::subject).ok();
    let own = Vec::from_iter(chosen.keys().map(|name| subject(name)));
    for (name, source) in layout.fields.iter().filter(|(name, _)| !own.contains(&subject(name))) {
        let title = match source {
            Source::Titled([]) => Some(""),
            Source::Titled(names) => layouts::first_of(titles, names).map(|at| titles[at].trim()),
            Source::Derived(title, _) => Some(*title),
        };
        chosen.extend(title.map(|title| ((*name).into(), title.into())));
    }
    chosen
}

pub fn csv<'a>(path: &str, text: &'a str, wanted: &Wanted) -> Result<Rows<'a>, Fault> {
    let own = &wanted.options.columns;
    let (delimiter, line, titles) = header(path, text, own)?;
    let layout = layout(&titles, own);
    let chosen = layout.map_or(own.clone(), |layout| with_layout(own.clone(), layout, &titles));
    let derived = layout.into_iter().flat_map(Layout::derived).map(|(title, _)| title);
    let trimmed = Vec::from_iter(titles.iter().map(str::trim).chain(derived.map(|title| title as &str)));
    let columns = columns::find(&trimmed, &chosen, wanted).map_err(|message| (line.max(1), message))?;
    let is_read = |index| columns.iter().any(|column| column.index == index);
    let unread =
        trimmed.iter().enumerate().filter(|(index, title)| layout.is_none() && !title.is_empty() && !is_read(*index));
    let unread = unread.map(|(_, title)| format!("{title:?}")).collect();
    let header = Header { line, titles, delimiter, reads_first: is_read(0) };
    let rest = records(text, delimiter).filter(move |(own, ..)| *own != line).map(move |(line, text, cells)| {
        let row = Row { line, role: header.role(line, text, &cells).map_err(|message| (line, message))?, cells };
        Ok(match layout {
            Some(layout) if matches!(row.role, Role::Job | Role::Numbered) => header.laid_out(row, layout),
            _ => row,
        })
    });
    Ok(Rows { columns, unread, delimiter, layout: layout.map(|layout| layout.name), rest: Box::new(rest) })
}

struct Header {
    line: usize,
    titles: StringRecord,
    delimiter: u8,
    reads_first: bool,
}

impl Header {
    /// A job's row with the cells that a layout adds.
    fn laid_out(&self, row: Row, layout: &Layout) -> Row {
        let given = Cells { titles: &self.titles, cells: &row.cells };
        let own = (0..self.titles.len()).map(|at| row.cells.get(at).unwrap_or_default().to_owned());
        let cells = own.chain(layout.derived().map(|(_, derive)| derive(&given))).collect();
        Row { cells, role: if (layout.has_run)(&given) { row.role } else { Role::Unrun }, ..row }
    }

    fn role(&self, line: usize, text: &str, cells: &StringRecord) -> Result<Role, String> {
        let (width, first) = (self.titles.len(), cells[0].trim());
        // An open quote takes in every row up to the next quote, or up to the end.
        let has_rows = |cell: &str| {
            cell.contains('\n')
                && (text.matches('"').count() % 2 == 1 || cell.matches(char::from(self.delimiter)).count() >= width)
        };
        if cells.iter().any(has_rows) {
            return Err("a quote in this row is not closed".into());
        }
        // A spreadsheet writes an error as `#N/A` or `#REF!`, which is a cell to complain of.
        let is_error = cells::is_blank(first) || first.ends_with('!') && !first.contains(' ');
        let is_marked = first.starts_with('#') && !is_error;
        let is_numbered = !self.reads_first && cells.len() >= width && !first.starts_with("# ");
        Ok(match () {
            () if line < self.line => Role::Preamble,
            () if *cells == self.titles => Role::Header,
            () if is_marked && (!is_numbered || cells.iter().skip(1).all(cells::is_blank)) => Role::Comment,
            () if cells.iter().skip(width).any(|cell| !cell.trim().is_empty()) => {
                return Err(format!("this row has {} cells, but the header has {width}", cells.len()));
            }
            () if is_marked => Role::Numbered,
            () => Role::Job,
        })
    }
}

/// The fields of the Standard Workload Format, under titles that a class can choose in `columns`.
const SWF: [&str; 18] = [
    "job",
    "submit",
    "wait",
    "runtime",
    "processors",
    "cpu time",
    "used memory kib",
    "requested processors",
    "requested time",
    "requested memory kib",
    "status",
    "user",
    "group",
    "executable",
    "queue",
    "partition",
    "preceding job",
    "think time",
];

/// Unless the class says otherwise, each processor is a Pod, and the queue counts if the class has queues.
pub fn swf<'a>(text: &'a str, wanted: &Wanted) -> Result<Rows<'a>, Fault> {
    let mut chosen = wanted.options.columns.clone();
    if !chosen.values().any(|title| title.to_lowercase().contains("processors")) {
        chosen.entry("pods".into()).or_insert("processors".into());
    }
    if wanted.queues.is_empty() {
        chosen.entry("queue".into()).or_default();
    }
    let mut columns = columns::find(&SWF, &chosen, wanted).map_err(|message| (1, message))?;
    columns.iter_mut().filter(|column| column.field == Field::Submit).for_each(|column| column.suffix = "s");
    let is_resource = |column: &&Column| matches!(column.field, Field::Amount(Unit::Resource(_)));
    let per_pod =
        columns.iter().filter(is_resource).map(|it| it.index).find(|index| SWF[*index].contains("processors"));
    let lines = text.lines().map(|line| line.split(';').next().unwrap_or_default()).zip(1..);
    let rest = lines.filter(|(text, _)| !text.trim().is_empty()).map(move |(text, line)| swf_row(text, line, per_pod));
    Ok(Rows { columns, unread: Vec::new(), delimiter: b' ', layout: None, rest: Box::new(rest) })
}

/// Memory is given for each processor, so it grows by the field `per_pod` if one Pod has all the processors.
fn swf_row(text: &str, line: usize, per_pod: Option<usize>) -> Result<Row, Fault> {
    let mut cells = Vec::from_iter(text.split_whitespace());
    if cells.len() != SWF.len() {
        return Err((
            line,
            format!("a job has {} fields in this format, but this line has {}", SWF.len(), cells.len()),
        ));
    }
    for (cell, title) in cells.iter_mut().zip(SWF) {
        match cell.parse::<f64>() {
            Ok(-1.0) => *cell = "",
            Ok(_) => {}
            Err(_) => return Err((line, format!("column {title:?}: {cell:?} is not a number"))),
        }
    }
    let [runtime, processors, requested, status] = [3, 4, 7, 10];
    if cells[processors].is_empty() {
        cells[processors] = cells[requested];
    }
    if cells[requested].is_empty() {
        cells[requested] = cells[processors];
    }
    // Statuses 2 to 4 mark the parts of a job that was checkpointed, which also has a line for the whole.
    let has_run = !cells[runtime].is_empty()
        && !matches!(cells[processors], "" | "0")
        && !matches!(cells[status], "2" | "3" | "4");
    let number = |index: usize| cells[index].parse::<f64>().ok();
    let cell = |(index, title): (usize, &&str)| match per_pod
        .filter(|_| title.contains("memory"))
        .and_then(number)
        .zip(number(index))
    {
        Some((processors, each)) => (processors * each).ceil().to_string(),
        None => cells[index].to_owned(),
    };
    Ok(Row {
        line,
        cells: SWF.iter().enumerate().map(cell).collect(),
        role: if has_run { Role::Job } else { Role::Unrun },
    })
}
