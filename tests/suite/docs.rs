//! The commands, scenarios and links of the documentation work.
//!
//! Each page is played from the top, in a temporary folder that has a copy of `scenarios/` and stand-ins for
//! the reader's own `my.ron`, `my-load.ron` and `dump.yaml`, and for the page on real clusters its examples.
//!
//! - A block whose first line is a comment with just a file name is saved under that name.
//! - A block with a whole `Scenario` and no name must pass `reconsim run`.
//! - In an `sh` block, each `reconsim` or `cargo run --release --` line is run, and must not end as bad input.
//! - A `text` block right after it must occur in the output, however that wraps. `...` stands for anything.
//! - With no output to match, searches and seeds are cut short.
//! - A command only has its flags parsed if `<!-- slow -->` comes before its block, or if it names a shipped load.
//! - A `rust` block must be a quotation from the source.

use std::{
    fs,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{Ran, folder, reconsim_in, repo};

const SLOW: &str = "<!-- slow -->";
/// The flags that say how much work to do, each with the least that is worth running.
const EFFORTS: [(&str, &str); 4] = [("--runs", "4"), ("--seeds", "2"), ("--time", "1s"), ("--delays", "0")];

/// A fenced block, with the text between it and the block before.
struct Block<'a> {
    before: &'a str,
    language: &'a str,
    body: &'a str,
}

fn blocks(page: &str) -> Vec<Block<'_>> {
    let parts: Vec<_> = page.split("```").collect();
    let fenced = parts.chunks_exact(2).map(|pair| (pair[0].trim(), pair[1].split_once('\n').unwrap()));
    fenced.map(|(before, (language, body))| Block { before, language, body }).collect()
}

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = WalkDir::new(repo(folder)).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.is_file() && path.to_str().unwrap().ends_with(extension)).collect()
}

fn pages() -> Vec<PathBuf> {
    [vec![repo("README.md"), repo("ARCHITECTURE.md")], files("docs", ".md"), files("scenarios", ".md")].concat()
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The first piece of what a page shows that the output lacks, in order.
fn missing(shown: &str, output: &str) -> Option<String> {
    let output = unwrapped(output);
    let mut rest = output.as_str();
    shown.split("...").map(unwrapped).find(|piece| rest.split_once(piece).map(|(_, after)| rest = after).is_none())
}

/// The one file that a pattern with a `*` matches, or else the word itself.
fn expanded(word: &str, folder: &Path) -> String {
    let Some((start, end)) = word.split_once('*') else { return word.into() };
    let paths = WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let names = paths.map(|path| path.strip_prefix(folder).unwrap().to_str().unwrap().replace('\\', "/"));
    let found: Vec<_> = names.filter(|name| name.starts_with(start) && name.ends_with(end)).collect();
    assert_eq!(found.len(), 1, "{word} matches {found:?}");
    found.concat()
}

/// One page's folder.
struct Reader {
    page: PathBuf,
    folder: tempfile::TempDir,
}

impl Reader {
    fn new(page: &Path) -> Self {
        let own = include_str!("data/two-jobs.ron");
        let dump = "{apiVersion: v1, kind: Namespace, metadata: {name: team, uid: '1'}}";
        let folder = folder(&[("my.ron", own), ("my-load.ron", own), ("dump.yaml", dump)]);
        for path in files("scenarios", "") {
            let copy = folder.path().join(path.strip_prefix(repo("")).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(path, copy).unwrap();
        }
        if page.ends_with("on-call.md") {
            crate::on_call::write_examples(folder.path());
        }
        Self { page: page.into(), folder }
    }

    fn play(&self) {
        let text = read(&self.page);
        let blocks = blocks(&text);
        for (at, block) in blocks.iter().enumerate() {
            let shown = blocks.get(at + 1).filter(|next| next.language == "text" && next.before.is_empty());
            match block.language {
                "sh" => self.shell(block, shown.map(|next| next.body)),
                _ => self.save(block),
            }
        }
    }

    fn save(&self, block: &Block) {
        let comment = block.body.lines().next().and_then(|line| line.strip_prefix("// ").or(line.strip_prefix("# ")));
        if let Some(name) = comment.filter(|name| name.contains('.') && !name.contains(' ')) {
            write(&self.folder.path().join(name), block.body);
        } else if block.body.starts_with("Scenario(") {
            write(&self.folder.path().join("unnamed.ron"), block.body);
            self.run(&["run", "unnamed.ron"], &[0]);
        }
    }

    fn shell(&self, block: &Block, shown: Option<&str>) {
        let lines = block.body.replace("\\\n", " ").replace("cargo run --release -- ", "reconsim ");
        let commands = lines.lines().filter_map(|line| line.split(" #").next()?.strip_prefix("reconsim "));
        let is_slow = block.before.ends_with(SLOW);
        let outputs: Vec<_> = commands.filter_map(|command| self.command(command, is_slow, shown.is_some())).collect();
        if let Some(shown) = shown.filter(|_| !outputs.is_empty()) {
            let output = outputs.concat();
            assert_eq!(missing(shown, &output), None, "{} shows what is not in:\n{output}", self.page.display());
        }
    }

    /// What the command printed, if it was run.
    fn command(&self, line: &str, is_slow: bool, is_shown: bool) -> Option<String> {
        let line = line.split(" | ").next().unwrap();
        let (line, target) = line.split_once(" > ").map_or((line, None), |(line, file)| (line, Some(file.trim())));
        let mut words: Vec<_> = line.split_whitespace().map(|word| word.trim_matches(['\'', '"'])).collect();
        if is_slow || line.contains("scenarios/load") {
            words.push("--help");
            self.run(&words, &[0]);
            return None;
        }
        if !is_shown {
            shorten(&mut words);
        }
        let words: Vec<_> = words.iter().map(|word| expanded(word, self.folder.path())).collect();
        let ran = self.run(&Vec::from_iter(words.iter().map(String::as_str)), &[0, 1, 3]);
        target.into_iter().for_each(|file| write(&self.folder.path().join(file), &ran.out));
        Some(ran.err + &ran.out)
    }

    fn run(&self, args: &[&str], statuses: &[i32]) -> Ran {
        let ran = reconsim_in(self.folder.path(), args);
        let (page, command) = (self.page.display(), args.join(" "));
        assert!(statuses.contains(&ran.code), "{page}: `{command}` exits {}:\n{}{}", ran.code, ran.out, ran.err);
        ran
    }
}

fn shorten(words: &mut Vec<&str>) {
    let mut is_bounded = false;
    for (flag, least) in EFFORTS {
        if let Some(at) = words.iter().position(|word| *word == flag) {
            (words[at + 1], is_bounded) = (least, true);
        }
    }
    if !is_bounded && ["explore", "hunt"].contains(&words[0]) {
        words.extend(["--time", "1s"]);
    }
}

/// As GitHub names the place of a heading.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_dropped = |letter: char| !letter.is_alphanumeric() && !" -_".contains(letter);
    headings.map(|heading| heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")).collect()
}

#[test]
fn every_page_can_be_followed_and_shows_real_output() {
    std::thread::scope(|scope| {
        for page in pages() {
            scope.spawn(move || Reader::new(&page).play());
        }
    });
}

#[test]
fn shown_output_may_wrap_and_elide_but_not_differ() {
    assert_eq!(missing("a\n  b\n...\nd ...", "a b c d e"), None);
    assert_eq!(missing("a c", "a b c"), Some("a c".into()));
    assert_eq!(missing("c ... a", "a b c"), Some("a".into()));
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        let prose: String = read(&page).split("```").step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !anchors(&read(&target)).iter().any(|it| it == anchor) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn rust_on_a_page_is_quoted_from_code_that_compiles() {
    let sources = [files("src", ".rs"), files("examples", ".rs")].concat();
    let sources: Vec<_> = sources.iter().map(|path| unwrapped(&read(path).replace("//!", ""))).collect();
    for page in pages() {
        for block in blocks(&read(&page)).iter().filter(|block| block.language == "rust") {
            let quoted = unwrapped(block.body);
            assert!(sources.iter().any(|source| source.contains(&quoted)), "{}: {quoted}", page.display());
        }
    }
}
