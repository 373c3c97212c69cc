//! The rules of ARCHITECTURE.md that a compiler cannot enforce.

use std::{collections::BTreeSet, fs, path::Path};

use crate::repo;

/// The modules of the first table, from the top of the page down.
fn layers() -> Vec<String> {
    let page = fs::read_to_string(repo("ARCHITECTURE.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| In `src/`")).skip(2);
    let cells = rows.take_while(|line| line.starts_with('|')).map(|line| line.split('`').nth(1).unwrap());
    cells.map(|name| name.trim_end_matches('/').trim_end_matches(".rs").to_owned()).collect()
}

/// Each source file outside tests, by its path under `src/`, with its text up to its tests.
fn sources() -> Vec<(String, String)> {
    let root = repo("src");
    let paths = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let named = paths.filter(|path| path.is_file()).map(|path| {
        let name = path.strip_prefix(Path::new(&root)).unwrap().to_string_lossy().into_owned();
        let text = fs::read_to_string(path).unwrap();
        (name, text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned())
    });
    named.filter(|(name, _)| !name.contains("tests") && !name.ends_with("properties.rs")).collect()
}

/// The top-level modules that follow `crate::`, also inside braces.
fn imports(source: &str) -> BTreeSet<String> {
    let code = Vec::from_iter(source.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    let word = |text: &str| String::from_iter(text.trim_start().chars().take_while(|it| it.is_alphanumeric()));
    let mut found = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        found.insert(word(path));
        let mut depth = 0;
        for (at, character) in path.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match depth {
                0 => break,
                1 if matches!(character, '{' | ',') => drop(found.insert(word(&path[at + 1..]))),
                _ => {}
            }
        }
    }
    found.remove("");
    found
}

#[test]
fn imports_are_read_through_braces() {
    let source = "use crate::{api::{Key, Kind}, play};\n// crate::cli\nfn f() { crate::judge::gist(a, b) }";
    assert_eq!(Vec::from_iter(imports(source)), ["api", "judge", "play"]);
}

#[test]
fn imports_point_only_downward() {
    let layers = layers();
    let height = |module: &str| layers.iter().rev().position(|layer| layer == module);
    let mut upward = Vec::new();
    for (name, source) in sources().iter().filter(|(name, _)| name.ends_with(".rs")) {
        let module = name.split(['/', '.']).next().unwrap();
        if ["lib", "main", "property"].contains(&module) {
            continue;
        }
        let own = height(module).unwrap_or_else(|| panic!("ARCHITECTURE.md does not list {module}"));
        let above = imports(source).into_iter().filter(|import| height(import).is_some_and(|it| it > own));
        upward.extend(above.map(|import| format!("{name} imports {import}")));
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn the_judge_and_the_reports_never_see_the_model() {
    for (name, source) in sources().iter().filter(|(name, _)| name.starts_with("judge") || name.starts_with("report")) {
        let imports = imports(source);
        assert!(!imports.contains("runtime") && !imports.contains("controllers"), "{name} imports {imports:?}");
    }
}

#[test]
fn a_kind_of_job_is_named_in_three_files_outside_its_own() {
    for (kind, own) in [("MPIJob", "/mpi"), ("JobSet", "/jobset")] {
        // JobSet's operator goes by the same name, and any layer may speak of a component.
        let names = |source: &str| source.replace("Component::JobSet", "").contains(kind);
        let outside = sources().into_iter().filter(|(name, _)| !name.contains(own) && !name.starts_with("releases"));
        let naming = Vec::from_iter(outside.filter(|(_, source)| names(source)).map(|(name, _)| name));
        assert!(naming.len() <= 3, "{kind} is named in {naming:?}");
    }
}
