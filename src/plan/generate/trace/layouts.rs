//! The columns of published traces and of Slurm's `sacct`, each known by its header.
//!
//! A layout only says which column gives which field, and works out a column where a trace has its own units.

use csv::StringRecord;

use self::Source::{Derived, Titled};
use super::columns::is_same;

/// A row whose cells can be asked for by title.
pub struct Cells<'a> {
    pub titles: &'a StringRecord,
    pub cells: &'a StringRecord,
}

type Derivation = fn(&Cells) -> String;

pub enum Source {
    /// The first of these titles that the file has. With none, the field is left out.
    Titled(&'static [&'static str]),
    /// A column that is added under this title. A cell that it cannot make sense of is passed on, to be complained of.
    Derived(&'static str, Derivation),
}

pub struct Layout {
    pub name: &'static str,
    /// The file has one title of each of these sets.
    signature: &'static [&'static [&'static str]],
    pub fields: &'static [(&'static str, Source)],
    /// Whether a row is a whole job that ran.
    pub has_run: fn(&Cells) -> bool,
}

const GPU: &str = "nvidia.com/gpu";
const TOTAL_GPU: &str = "total nvidia.com/gpu";

const LAYOUTS: [Layout; 7] = [
    Layout {
        name: "Helios",
        signature: &[&["vc"], &["gpu_num"], &["cpu_num"], &["node_num"]],
        fields: &[
            ("pods", Titled(&["node_num"])),
            ("total cpu", Titled(&["cpu_num"])),
            (TOTAL_GPU, Titled(&["gpu_num"])),
            // Its `queue` is the time that the job waited.
            ("queue", Titled(&[])),
        ],
        has_run: |row| row.get(&["node_num"]) != "0",
    },
    Layout {
        name: "Alibaba's GPU trace of 2020",
        signature: &[&["inst_num"], &["plan_cpu"], &["plan_mem"], &["plan_gpu"]],
        fields: &[
            ("submit", Titled(&["start_time"])),
            ("pods", Titled(&["inst_num"])),
            ("cpu", Derived("plan_cpu in cores", |row| row.amount("plan_cpu", |percent| percent / 100.0))),
            ("memory", Derived("plan_mem in GiB", |row| row.get(&["plan_mem"]).into())),
            (GPU, Derived("plan_gpu in devices", |row| row.amount("plan_gpu", |percent| (percent / 100.0).ceil()))),
        ],
        has_run: |row| row.has("start_time") && row.has("inst_num"),
    },
    Layout {
        name: "the sample of Alibaba's GPU trace of 2020",
        signature: &[&["num_inst"], &["num_cpu"], &["num_gpu"]],
        fields: &[
            ("pods", Titled(&["num_inst"])),
            ("cpu", Titled(&["num_cpu"])),
            (GPU, Derived("num_gpu in devices", |row| row.amount("num_gpu", f64::ceil))),
        ],
        has_run: |_| true,
    },
    Layout {
        name: "Alibaba's GPU trace of 2023",
        signature: &[&["num_gpu"], &["gpu_milli"], &["cpu_milli", "creation_time"]],
        fields: &[(GPU, Titled(&["num_gpu"]))],
        has_run: |_| true,
    },
    Layout {
        name: "Alibaba's GPU trace of 2025",
        signature: &[&["instance_sn"], &["cpu_request"], &["gpu_request"], &["memory_request"]],
        fields: &[
            ("cpu", Titled(&["cpu_request"])),
            ("memory", Derived("memory_request in GiB", |row| row.get(&["memory_request"]).into())),
            (GPU, Derived("gpu_request in devices", |row| row.amount("gpu_request", f64::ceil))),
        ],
        has_run: |row| row.has("creation_time"),
    },
    Layout {
        name: "Alibaba's spot GPU trace of 2026",
        signature: &[&["worker_num"], &["cpu_request"], &["gpu_request"]],
        fields: &[
            ("pods", Titled(&["worker_num"])),
            ("cpu", Titled(&["cpu_request"])),
            (GPU, Derived("gpu_request in devices", |row| row.amount("gpu_request", f64::ceil))),
        ],
        has_run: |_| true,
    },
    Layout {
        name: "Slurm's sacct",
        signature: &[JOB_IDS, &["Submit"], &["NNodes", "AllocNodes", "AllocCPUS", "AllocTRES", "ReqTRES", "ReqMem"]],
        fields: &[
            ("runtime", Titled(&["ElapsedRaw", "Elapsed"])),
            ("pods", Derived("nodes of the job", |row| row.nodes().into())),
            ("total cpu", Derived("CPUs of the job", |row| row.cpus().into())),
            ("total memory", Derived("memory of the job", slurm_memory)),
            (TOTAL_GPU, Derived("GPUs of the job", slurm_gpus)),
            // Slurm's is a score that is worked out for each job, and no class.
            ("priority", Titled(&[])),
        ],
        // A step's ID is its job's, a dot and its own.
        has_run: |row| {
            !row.get(JOB_IDS).contains('.') && !["None", "Unknown"].contains(&row.get(&["Start"])) && row.nodes() != "0"
        },
    },
];

const JOB_IDS: &[&str] = &["JobID", "JobIDRaw"];

/// The header that Alibaba publishes beside the file of this name, which has none.
pub fn missing_header(path: &str) -> Option<StringRecord> {
    let titles = "job_name,task_name,inst_num,status,start_time,end_time,plan_cpu,plan_mem,plan_gpu,gpu_type";
    path.ends_with("pai_task_table.csv").then(|| titles.split(',').collect())
}

impl Layout {
    pub fn of(titles: &StringRecord) -> Option<&'static Self> {
        LAYOUTS.iter().find(|layout| layout.signature.iter().all(|names| first_of(titles, names).is_some()))
    }

    /// The titles of the columns that it adds, each with how a row's cell is worked out.
    pub fn derived(&self) -> impl Iterator<Item = (&'static str, Derivation)> {
        self.fields
            .iter()
            .filter_map(|(_, source)| if let Derived(title, cell) = source { Some((*title, *cell)) } else { None })
    }
}

/// The position of the first of these titles that a header has.
pub fn first_of(titles: &StringRecord, names: &[&str]) -> Option<usize> {
    let exact = |name: &&str| titles.iter().position(|title| title == *name);
    names
        .iter()
        .find_map(exact)
        .or_else(|| names.iter().find_map(|name| titles.iter().position(|title| is_same(title, name))))
}

impl Cells<'_> {
    fn get(&self, names: &[&str]) -> &str {
        first_of(self.titles, names).and_then(|at| self.cells.get(at)).unwrap_or_default().trim()
    }

    fn has(&self, name: &str) -> bool {
        !super::cells::is_blank(self.get(&[name]))
    }

    /// An empty cell is none of the resource, and not the template's amount.
    fn amount(&self, name: &str, convert: fn(f64) -> f64) -> String {
        let cell = if self.has(name) { self.get(&[name]) } else { "0" };
        cell.replace(',', ".").parse().map_or(cell.into(), |number| convert(number).to_string())
    }

    /// The entries of a list such as `cpu=8,gres/gpu=2,mem=64G`.
    fn trackable(&self) -> impl Iterator<Item = (&str, &str)> {
        let lists = [self.get(&["AllocTRES"]), self.get(&["ReqTRES"])];
        lists
            .into_iter()
            .find(|list| !list.is_empty())
            .unwrap_or_default()
            .split(',')
            .filter_map(|entry| entry.split_once('='))
    }

    fn column_or_trackable(&self, names: &[&str], resource: &str) -> &str {
        let listed = || self.trackable().find(|(name, _)| *name == resource).map(|(_, amount)| amount);
        Some(self.get(names)).filter(|cell| !cell.is_empty()).or_else(listed).unwrap_or_default()
    }

    fn nodes(&self) -> &str {
        self.column_or_trackable(&["NNodes", "AllocNodes", "ReqNodes"], "node")
    }

    fn cpus(&self) -> &str {
        self.column_or_trackable(&["AllocCPUS", "NCPUS", "ReqCPUS"], "cpu")
    }
}

/// A job with GPUs of a type has them listed under that type, and usually under `gres/gpu` as well.
fn slurm_gpus(row: &Cells) -> String {
    let typed = row
        .trackable()
        .filter(|(name, _)| name.starts_with("gres/gpu:"))
        .filter_map(|(_, count)| count.parse::<u32>().ok());
    match row.trackable().find(|(name, _)| *name == "gres/gpu") {
        Some((_, count)) => count.into(),
        None if row.trackable().next().is_some() => typed.map(u64::from).sum::<u64>().to_string(),
        None => String::new(),
    }
}

/// Slurm's `G` is a power of two, a bare number is in mebibytes, and `ReqMem` may end in `c` or `n` for each CPU or node.
fn slurm_memory(row: &Cells) -> String {
    let listed = row.trackable().find(|(name, _)| *name == "mem").map(|(_, amount)| amount);
    let cell = listed.unwrap_or_else(|| row.get(&["ReqMem"])).trim_end_matches('?');
    let (each, count) = match (cell.strip_suffix('c'), cell.strip_suffix('n')) {
        (Some(each), _) => (each, row.cpus()),
        (_, Some(each)) => (each, row.nodes()),
        _ => (cell, "1"),
    };
    let number = each.trim_end_matches(['K', 'M', 'G', 'T', 'P']);
    let unit = Some(&each[number.len()..]).filter(|unit| !unit.is_empty()).unwrap_or("M");
    match (number.parse::<f64>(), count.parse::<f64>()) {
        (Ok(each), Ok(count)) => format!("{}{unit}i", each * count),
        _ => cell.into(),
    }
}
