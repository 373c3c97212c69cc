//! Splits the text of a trace into rows of cells.

use csv::{ReaderBuilder, StringRecord};

use super::{
    Trace, Wanted,
    columns::{self, Column},
};

/// A line number, and what is wrong there.
type Fault = (usize, String);

pub struct Row {
    pub line: usize,
    pub cells: StringRecord,
    /// It is not the record of a cancelled job, nor of one part of a job.
    pub has_run: bool,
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

/// The rows that are neither empty nor comments, each with the line that it starts on.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let reader =
        ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let (mut line, mut counted) = (1, 0);
    // The text is UTF-8 and in memory, and rows may differ in length, which leaves the reader no way to fail.
    let numbered = reader.into_records().flatten().map(move |record| {
        // The reader's own count misses a lone carriage return, and stands before the empty lines that it skipped.
        let after_last = record.position().map_or(counted, |position| position.byte() as usize);
        let start = text.len() - text[after_last..].trim_start_matches(['\r', '\n']).len();
        line += text[counted..start].replace("\r\n", "\n").matches(['\r', '\n']).count();
        counted = start;
        (line, record)
    });
    numbered.filter(|(_, record)| !record.as_slice().trim().is_empty())
}

/// The header is the early row, under any delimiter, with the most titles of fields.
pub fn csv<'a>(text: &'a str, options: &Trace) -> Result<Rows<'a>, Fault> {
    let candidates = [b',', b';', b'\t', b'|'].into_iter().flat_map(|delimiter| {
        records(text, delimiter).take(PREAMBLE).enumerate().map(move |(at, (line, row))| (delimiter, at, line, row))
    });
    let score = |row: &StringRecord| std::cmp::Reverse((columns::known(row.iter(), &options.columns), row.len()));
    let (delimiter, at, line, header) =
        candidates.min_by_key(|(.., row)| score(row)).ok_or((1, "the trace has no jobs".to_owned()))?;
    let titles = Vec::from_iter(header.iter().map(str::trim));
    let columns = columns::find(&titles, &options.columns).map_err(|message| (line, message))?;
    let is_unread = |(index, title): &(usize, &&str)| !title.is_empty() && columns.iter().all(|it| it.index != *index);
    let unread = titles.iter().enumerate().filter(is_unread).map(|(_, title)| format!("{title:?}")).collect();
    let width = header.len();
    let is_job = move |row: &StringRecord| !row[0].starts_with('#') && *row != header;
    let rest = records(text, delimiter).skip(at + 1).filter(move |(_, row)| is_job(row)).map(move |(line, cells)| {
        if cells.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
            return Err((line, format!("this row has {} cells, but the header has {width}", cells.len())));
        }
        // An open quote takes in every row up to the next one.
        if cells.iter().any(|cell| cell.contains('\n') && cell.matches(char::from(delimiter)).count() >= width) {
            return Err((line, "a quote in this row is not closed".into()));
        }
        Ok(Row { line, cells, has_run: true })
    });
    Ok(Rows { columns, unread, delimiter, rest: Box::new(rest) })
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
    if !chosen.values().any(|title| title.contains("processors")) {
        chosen.entry("pods".into()).or_insert("processors".into());
    }
    if wanted.queues.is_empty() {
        chosen.entry("queue".into()).or_default();
    }
    let columns = columns::find(&SWF, &chosen).map_err(|message| (1, message))?;
    let lines = text.lines().map(|line| line.split(';').next().unwrap_or_default()).zip(1..);
    let rest = lines.filter(|(text, _)| !text.trim().is_empty()).map(|(text, line)| swf_row(text, line));
    Ok(Rows { columns, unread: Vec::new(), delimiter: b' ', rest: Box::new(rest) })
}

fn swf_row(text: &str, line: usize) -> Result<Row, Fault> {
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
    // Statuses 2 to 4 mark the parts of a job that was checkpointed, which also has a line for the whole.
    let has_run = !cells[runtime].is_empty()
        && !matches!(cells[processors], "" | "0")
        && !matches!(cells[status], "2" | "3" | "4");
    Ok(Row { line, cells: cells.into(), has_run })
}
