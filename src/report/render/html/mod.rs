//! A document as one HTML page, which loads nothing. Its scripts draw the charts and timelines from embedded JSON.

use serde::Serialize;

use super::{Block, Table, Text, Tone, printable, terminal};
use crate::report::story::{LineKind, StoryLine};

const STYLE: &str = concat!(include_str!("page.css"), include_str!("site.css"), include_str!("timeline/timeline.css"));
/// They run as one script, in this order.
const SCRIPTS: &[&str] = &[
    include_str!("dom.js"),
    include_str!("contents.js"),
    include_str!("tables.js"),
    include_str!("plots/scales.js"),
    include_str!("plots/sheet.js"),
    include_str!("plots/time.js"),
    include_str!("plots/intervals.js"),
    include_str!("plots/distribution.js"),
    include_str!("plots/figure.js"),
    include_str!("site.js"),
    include_str!("timeline/marks.js"),
    include_str!("timeline/stories.js"),
    include_str!("timeline/filters.js"),
    include_str!("timeline/layout.js"),
    include_str!("timeline/drawing.js"),
    include_str!("timeline/overview.js"),
    include_str!("timeline/viewport.js"),
    include_str!("timeline/requests.js"),
    include_str!("timeline/inspector.js"),
    include_str!("timeline/history.js"),
    include_str!("timeline/timeline.js"),
];
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

pub fn render(document: &[Block]) -> String {
    let title = document.iter().find_map(|block| match block {
        Block::Title { name, verdict, .. } => Some(escape(&format!("{name}: {}", verdict.text))),
        _ => None,
    });
    let (title, body) = (title.unwrap_or_default(), document.iter().map(block).collect::<String>());
    let (script, version) = (SCRIPTS.concat(), env!("CARGO_PKG_VERSION"));
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <link rel=\"icon\" href=\"data:,\">\n<title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n\
         <body>\n<main>\n{body}<footer>reconsim {version}</footer>\n</main>\n\
         <script>\n\"use strict\";\n{script}</script>\n</body>\n</html>\n"
    )
}

fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "",
        Tone::Good => "good",
        Tone::Bad => "bad",
        Tone::Warning => "warning",
        Tone::Faint => "faint",
    }
}

fn element(tag: &str, text: &Text) -> String {
    format!("<{tag} class=\"{}\">{}</{tag}>", class(text.tone), escape(&text.text))
}

/// With no `<` in it, nothing in the data can end the element.
fn data(class: &str, value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("results have text for keys").replace('<', "\\u003c");
    format!("<section class=\"{class}\"><script type=\"application/json\">{json}</script></section>")
}

fn block(block: &Block) -> String {
    let html = match block {
        Block::Title { name, verdict, detail } => {
            let (verdict, detail) = (element("mark", verdict), element("p", &Tone::Faint.on(detail)));
            format!("<header><h1>{} {verdict}</h1>{detail}</header>", escape(name))
        }
        Block::Heading(text) => element("h2", text),
        Block::Paragraph(text) => element("p", text),
        Block::List(items) => {
            format!("<ul>{}</ul>", String::from_iter(items.iter().map(|it| element("li", &it.into()))))
        }
        Block::Footnote(text) => element("p", &Tone::Faint.on(text)),
        Block::Command(command) => element("pre", &command.into()),
        Block::Label(label) => element("h3", &(*label).into()),
        Block::Listing(text) => format!("<pre>{}</pre>", Vec::from_iter(text.lines().map(escape)).join("\n")),
        Block::Story(lines) => format!("<ol class=\"story\">\n{}</ol>", String::from_iter(lines.iter().map(line))),
        Block::Table(it) => table(it, None),
        Block::Summary(it, column) => format!("<div id=\"summary\">{}</div>", table(it, Some(*column))),
        Block::Entry(row, blocks) => {
            let blocks = String::from_iter(blocks.iter().map(self::block));
            format!("<article id=\"entry-{row}\"><a href=\"#summary\">To the summary</a>\n{blocks}</article>")
        }
        Block::Plots(plots) => data("charts", plots),
        Block::Site(map) => data("site", map),
        Block::Timeline(timeline) => format!("<h2>Timeline</h2>{}", data("timeline", timeline)),
    };
    html + "\n"
}

fn line(line: &StoryLine) -> String {
    let (actor, text) = (escape(&line.actor), element("span", &terminal::tone(line.kind).on(&line.text)));
    let (step, at, kind) = (line.step, line.at, serde_json::json!(line.kind));
    let (class, flag) = match (line.harm, line.kind) {
        (false, _) => ("", ""),
        (true, LineKind::Refused) => ("harm", "<mark class=\"bad\">its failure does the harm</mark>"),
        (true, _) => ("harm", "<mark class=\"bad\">does the harm</mark>"),
    };
    format!(
        "<li><a class=\"{class}\" data-step=\"{step}\" data-at=\"{at}\" data-kind={kind}>\
         <time>{at:.3} s</time><b>{actor}</b><div>{flag}{text}</div></a></li>\n"
    )
}

/// The cells of the `linked` column lead to the entries of their rows.
fn table(table: &Table, linked: Option<usize>) -> String {
    let sides = Vec::from_iter((0..table.header.len()).map(|at| if table.is_numeric(at) { " number" } else { "" }));
    let row = |number: Option<usize>, cells: &[Text]| {
        let cell = |(column, (cell, side)): (usize, (&Text, &&str))| {
            let (tag, mut text) = (if number.is_some() { "td" } else { "th" }, escape(&cell.text));
            if let Some(row) = number.filter(|_| linked == Some(column)) {
                text = format!("<a href=\"#entry-{row}\">{text}</a>");
            }
            format!("<{tag} class=\"{}{side}\">{text}</{tag}>", class(cell.tone))
        };
        format!("<tr>{}</tr>\n", String::from_iter(cells.iter().zip(&sides).enumerate().map(cell)))
    };
    let head = row(None, &Vec::from_iter(table.header.iter().map(Text::from)));
    let body = String::from_iter(table.rows.iter().enumerate().map(|(number, cells)| row(Some(number), cells)));
    format!("<div class=\"table\"><table><thead>{head}</thead><tbody>\n{body}</tbody></table></div>")
}
