//! The program has a copy of `scenarios/`, so it is rebuilt when a file there is added or changed.

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
}
