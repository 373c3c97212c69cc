//! Audit logs for tests, which kube-apiserver 1.34.3 wrote while `run --real` played shipped scenarios on Kueue 0.19.2.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::Value;

use crate::{Ran, folder, reconsim_in, repo};

/// `preemption` is of kueue/preempt-and-resume, and `loop` of findings/partial-admission-preemption-loop.
pub fn entries(name: &str) -> Vec<Value> {
    let (file, mut text) = (std::fs::File::open(repo(&format!("tests/suite/data/audit/{name}.log.gz"))), String::new());
    GzDecoder::new(file.unwrap()).read_to_string(&mut text).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn lines(entries: &[Value]) -> String {
    entries.iter().map(|entry| format!("{entry}\n")).collect()
}

pub fn gzipped(text: &str) -> Vec<u8> {
    let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
    zipped.write_all(text.as_bytes()).unwrap();
    zipped.finish().unwrap()
}

/// The same entries without some of their fields, as a lower level has them.
pub fn lacking(mut entries: Vec<Value>, fields: &[&str]) -> Vec<Value> {
    entries.iter_mut().for_each(|it| it.as_object_mut().unwrap().retain(|name, _| !fields.contains(&name.as_str())));
    entries
}

pub fn audit(log: &str, flags: &[&str]) -> Ran {
    let args = [&["audit", "audit.log", "--set", "kueue=0.19.2", "--format", "json"], flags].concat();
    reconsim_in(folder(&[("audit.log", log)]).path(), &args)
}
