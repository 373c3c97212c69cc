//! Tests of the `reconsim` program, as its users run it. They are one binary, since each binary costs a link.

mod clusters;
mod commands;
mod docs;
mod errors;
mod experiments;
mod forcing;
mod formats;
mod frozen;
mod growth;
mod hunt;
mod known;
mod layers;
mod library;
mod measures;
mod on_call;
mod outputs;
mod real;
mod recordings;
mod rules;
mod scenarios;
mod search;
mod sharding;
mod upstream;
mod verdicts;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

/// How one run of the program ended.
#[derive(Debug)]
pub struct Ran {
    /// Its exit status.
    pub code: i32,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
}

impl Ran {
    /// Standard output, as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.out, self.err);
        self
    }
}

/// The items of a JSON list, or none.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A JSON string, or the empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The invariants that a result lists as broken and not accepted, in order of name.
pub fn broken(result: &Value) -> Vec<&str> {
    let violations = items(&result["violations"]).filter(|it| it["accepted"] != true);
    BTreeSet::from_iter(violations.map(|it| text(&it["invariant"]))).into_iter().collect()
}

/// A path in the repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs the program in the repository's root.
pub fn reconsim(args: &[&str]) -> Ran {
    reconsim_in(&repo(""), args)
}

/// Runs the program in a folder.
pub fn reconsim_in(folder: &Path, args: &[&str]) -> Ran {
    let output = Command::new(env!("CARGO_BIN_EXE_reconsim")).args(args).current_dir(folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
}

/// A temporary folder with these files in it.
pub fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

/// A one-Pod Job named `a`, on one line.
pub const JOB: &str = "{apiVersion: batch/v1, kind: Job, metadata: {name: a}, \
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: worker}]}}}}";

/// A scenario on plain Kubernetes. Its own fields are on line 3, and its steps, in which `JOB` creates [`JOB`], begin
/// on line 5.
pub fn scenario(fields: &str, steps: &str) -> String {
    let cluster = r#"{"apiserver": (version: "1.34"), "controller-manager": (version: "1.34")}"#;
    let steps = steps.replace("JOB", &format!("Create({JOB:?})"));
    format!("Scenario(name: \"test\",\ncluster: {cluster},\n{fields}\nsteps: [\n{steps}\n])\n")
}

/// Runs a command on the text of a scenario, saved as `s.ron`, and asks for JSON.
pub fn on_text(command: &str, scenario: &str, flags: &[&str]) -> Ran {
    reconsim_in(folder(&[("s.ron", scenario)]).path(), &[&[command, "s.ron", "--format", "json"], flags].concat())
}
