//! Terminal tables.

use tabled::{builder::Builder, settings::Style};

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut builder = Builder::default();
    builder.push_record(header);
    rows.into_iter().for_each(|row| builder.push_record(row));
    format!("{}\n", builder.build().with(Style::sharp()))
}
