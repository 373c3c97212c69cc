//! Splits the text of a trace into rows of cells.

use csv::{ReaderBuilder, StringRecord};

use super::{
    Trace, Unit, Wanted, cells,
    columns::{self, Column, Field},
};

/// A line number, and what is wrong there.
type Fault = (usize, String);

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
        })
    }
}

pub struct Rows<'a> {
    pub columns: Vec<Column>,
    /// The titles of the other columns.
    pub unread: Vec<String>,
    pub delimiter: u8,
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

/// The header is the early row, under any delimiter, with the most titles of fields.
pub fn csv<'a>(text: &'a str, options: &Trace) -> Result<Rows<'a>, Fault> {
    let candidates = [b',', b';', b'\t', b'|'].into_iter().flat_map(|delimiter| {
        records(text, delimiter).take(PREAMBLE).map(move |(line, _, row)| (delimiter, line, row))
    });
    let score = |row: &StringRecord| std::cmp::Reverse((columns::known(row.iter(), &options.columns), row.len()));
    let (delimiter, line, titles) =
        candidates.min_by_key(|(.., row)| score(row)).ok_or((1, "the trace has no jobs".to_owned()))?;
    let trimmed = Vec::from_iter(titles.iter().map(str::trim));
    let columns = columns::find(&trimmed, &options.columns).map_err(|message| (line, message))?;
    let is_read = |index| columns.iter().any(|column| column.index == index);
    let unread = trimmed.iter().enumerate().filter(|(index, title)| !title.is_empty() && !is_read(*index));
    let unread = unread.map(|(_, title)| format!("{title:?}")).collect();
    let header = Header { line, titles, delimiter, reads_first: is_read(0) };
    let rest = records(text, delimiter).filter(move |(own, ..)| *own != line).map(move |(line, text, cells)| {
        Ok(Row { line, role: header.role(line, text, &cells).map_err(|message| (line, message))?, cells })
    });
    Ok(Rows { columns, unread, delimiter, rest: Box::new(rest) })
}

struct Header {
    line: usize,
    titles: StringRecord,
    delimiter: u8,
    reads_first: bool,
}

impl Header {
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
    let mut columns = columns::find(&SWF, &chosen).map_err(|message| (1, message))?;
    columns.iter_mut().filter(|column| column.field == Field::Submit).for_each(|column| column.suffix = "s");
    let is_resource = |column: &&Column| matches!(column.field, Field::Amount(Unit::Resource(_)));
    let per_pod =
        columns.iter().filter(is_resource).map(|it| it.index).find(|index| SWF[*index].contains("processors"));
    let lines = text.lines().map(|line| line.split(';').next().unwrap_or_default()).zip(1..);
    let rest = lines.filter(|(text, _)| !text.trim().is_empty()).map(move |(text, line)| swf_row(text, line, per_pod));
    Ok(Rows { columns, unread: Vec::new(), delimiter: b' ', rest: Box::new(rest) })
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
