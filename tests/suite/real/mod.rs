//! Runs on real binaries. `guards` needs none. The others are ignored unless asked for, as `docs/real.md` describes.

mod guards;
mod kubernetes;
mod kueue;

use std::{
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

/// The program, with a temporary folder of its own, in which everything that it starts must run.
fn confined(folder: &Path, args: &[&str]) -> Command {
    std::fs::create_dir_all(folder.join("tmp")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_reconsim"));
    command
        .args(args)
        .current_dir(folder)
        .env("TMPDIR", folder.join("tmp"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// The `/proc` folders of the processes that run in that temporary folder.
fn processes_in(folder: &Path) -> Vec<std::path::PathBuf> {
    let (all, own) = (std::fs::read_dir("/proc").unwrap().flatten(), folder.canonicalize().unwrap().join("tmp"));
    all.map(|it| it.path())
        .filter(|it| std::fs::read_link(it.join("cwd")).is_ok_and(|cwd| cwd.starts_with(&own)))
        .collect()
}

fn is_clean(folder: &Path) -> bool {
    processes_in(folder).is_empty() && std::fs::read_dir(folder.join("tmp")).unwrap().next().is_none()
}

#[track_caller]
fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let is_met = (0..2_400).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        is_so()
    });
    assert!(is_met, "never happened: {what}");
}
