//! The limits on a manifest, set well above real use. `docs/manifests.md` lists them.

pub const FILE_BYTES: usize = 512 << 20;
pub const OBJECTS: usize = 1_000_000;
pub const NESTING: usize = 64;
/// Further warnings about one file are left out.
pub const WARNINGS: usize = 100;

/// How many nodes the aliases of a document of this size may stand for.
pub fn alias_nodes(bytes: usize) -> usize {
    10_000 + 10 * bytes
}

/// How many bytes of text a document of this size may expand to.
pub fn alias_bytes(bytes: usize) -> usize {
    100 * alias_nodes(bytes)
}

/// How each refusal begins.
pub const OVER: &str = "over the limit on";

pub fn exceeded(limit: &str, detail: impl std::fmt::Display) -> String {
    format!("{OVER} {limit}: {detail}")
}

pub fn file_too_large() -> String {
    exceeded("file size", format_args!("a file may have {} MiB", FILE_BYTES >> 20))
}
