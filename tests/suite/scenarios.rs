//! Every scenario in the repository ends as it says it does.

use crate::{reconsim, repo};

/// The loads are left to CI, which has a release build.
#[test]
fn every_shipped_scenario_ends_as_it_expects() {
    let folders = std::fs::read_dir(repo("scenarios")).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = folders.filter(|path| path.is_dir() && !path.ends_with("load")).collect();
    let args: Vec<_> = ["run"].into_iter().chain(folders.iter().map(|path| path.to_str().unwrap())).collect();
    reconsim(&args).exits(0);
}

#[test]
fn every_test_scenario_ends_as_it_expects() {
    reconsim(&["run", "tests/scenarios"]).exits(0);
}
