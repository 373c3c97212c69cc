//! A document as GitHub's Markdown, with each story also drawn as a Mermaid sequence diagram.

use std::fmt::Write;

use super::{Block, Table, Text, Tone, printable, printable_lines};
use crate::report::story::{LineKind, StoryLine};

/// A diagram's labels are cut to this many characters. The list under it has them whole.
const LABEL: usize = 110;
/// A label is broken into lines of about this many characters.
const LABEL_LINE: usize = 40;

pub fn render(document: &[Block]) -> String {
    Vec::from_iter(document.iter().filter_map(block)).join("\n")
}

fn block(block: &Block) -> Option<String> {
    Some(match block {
        Block::Title { name, verdict, detail } => {
            format!("## {}: {}\n\n{}\n", escape(name), escape(&verdict.text), escape(detail))
        }
        Block::Heading(heading) => format!("### {}\n", escape(&heading.text)),
        Block::Paragraph(text) => format!("{}\n", cell(text)),
        Block::Footnote(text) => format!("<sub>{}</sub>\n", escape(text)),
        Block::List(items) => items.iter().map(|item| format!("- {}\n", escape(item))).collect(),
        Block::Command(command) => fenced("sh", &format!("{}\n", printable(command))),
        Block::Label(label) => format!("#### {label}\n"),
        Block::Listing(text) => fenced("ron", &printable_lines(text)),
        Block::Story(lines) => {
            let item = |(line, number): (&StoryLine, u32)| {
                format!("{number}. {:.3} s, **{}**: {}\n", line.at, escape(&line.actor), escape(&line.text))
            };
            format!("```mermaid\n{}```\n\n{}", diagram(lines), lines.iter().zip(1..).map(item).collect::<String>())
        }
        Block::Table(it) => table(it),
        Block::Plots(_) | Block::Site(_) | Block::Timeline(_) | Block::Summary(..) | Block::Entry(..) => return None,
    })
}

/// The fence is longer than any run of backticks in the lines.
fn fenced(language: &str, lines: &str) -> String {
    let longest = lines.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    format!("{0}{language}\n{lines}{0}\n", "`".repeat(longest.max(2) + 1))
}

/// Escapes whatever could start markup, a list, a mention or a link.
fn escape(text: &str) -> String {
    let text = printable(text.trim());
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let is_first = || text[..at].bytes().all(|byte| byte.is_ascii_digit());
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            // GitHub finds mentions after it has undone escapes, so only a joiner keeps one from notifying someone.
            '@' => escaped.push_str("@&#8288;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => escaped.extend(['\\', c]),
            '-' | '+' | '.' | ')' if is_first() && text[at + 1..].starts_with([' ', '-']) => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

fn cell(text: &Text) -> String {
    let escaped = escape(&text.text);
    if text.tone == Tone::Bad && !escaped.is_empty() { format!("**{escaped}**") } else { escaped }
}

fn table(table: &Table) -> String {
    let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let rule = (0..table.header.len()).map(|column| if table.is_numeric(column) { "--:" } else { "---" }.into());
    let head = [table.header.iter().map(|name| escape(name)).collect(), rule.collect()];
    head.into_iter().chain(table.rows.iter().map(|cells| cells.iter().map(cell).collect())).map(row).collect()
}

/// Mermaid reads `#59;` as a character, and many characters as syntax.
fn label(text: &str) -> String {
    let (text, mut label, mut column) = (printable(text), String::new(), 0);
    for c in text.chars().take(LABEL) {
        column += 1;
        match c {
            ' ' if column > LABEL_LINE => (_, column) = (label.push_str("<br/>"), 0),
            _ if c.is_alphanumeric() || " /.,=-()[]'".contains(c) => label.push(c),
            _ => label.push_str(&format!("#{};", u32::from(c))),
        }
    }
    label + if text.chars().count() > LABEL { "…" } else { "" }
}

fn diagram(lines: &[StoryLine]) -> String {
    let mut actors = Vec::new();
    let mut body = String::new();
    for (line, number) in lines.iter().zip(1..) {
        let actor = actors.iter().position(|known| *known == &line.actor).unwrap_or_else(|| {
            actors.push(&line.actor);
            actors.len() - 1
        });
        let start = match line.kind {
            LineKind::Write => format!("a{actor}->>api"),
            LineKind::Empty => format!("a{actor}-->>api"),
            LineKind::Refused => format!("a{actor}-xapi"),
            LineKind::Delay | LineKind::Fault | LineKind::Local => format!("Note over a{actor}"),
        };
        let _ = writeln!(body, "    {start}: {number}. {}", label(&line.text));
    }
    let declare = |(at, actor): (usize, &&String)| format!("    participant a{at} as {}\n", label(actor));
    let participants: String = actors.iter().enumerate().map(declare).collect();
    format!("sequenceDiagram\n    participant api as API server\n{participants}{body}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_become_markup() {
        assert_eq!(escape("<b>a|b</b>\n# [x](y) `z`"), r"&lt;b&gt;a\|b&lt;/b&gt;\\n\# \[x\](y) \`z\`");
        assert_eq!(["- a", "12. a", "-3", "0.5"].map(escape), [r"\- a", r"12\. a", "-3", "0.5"]);
    }

    #[test]
    fn a_label_cannot_end_its_statement_or_its_fence() {
        assert_eq!(label("a; b\n```%%<i>"), "a#59; b#92;n#96;#96;#96;#37;#37;#60;i#62;");
    }
}
