//! Results as tables, JSON, Markdown, JUnit, CSV and HTML. It watches runs, and never chooses a schedule.

pub mod bug;
pub mod catalog;
mod caveats;
pub mod compare;
pub mod conform;
pub mod diff;
pub mod gate;
mod grid;
pub mod hunt;
pub mod known;
pub mod log;
pub mod matrix;
pub mod measure;
pub mod merge;
pub mod perfetto;
mod real;
pub mod render;
pub mod run;
pub mod saved;
pub mod search;
pub mod story;
pub mod suite;
pub mod table;
mod tables;
pub mod timeline;
pub mod trace;
pub mod upgrade;
