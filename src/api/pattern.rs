//! Regular expressions as Go reads them.

use regex::{Regex, RegexBuilder};

/// Compiles a pattern in Go's syntax, which has `\Q..\E` and literal braces, and whose `\d`, `\s`, `\w` and `\b`
/// know only ASCII.
pub fn go_regex(pattern: &str) -> Result<Regex, regex::Error> {
    let (mut translated, mut rest, mut is_in_class) = (String::new(), pattern, false);
    while let Some(first) = rest.chars().next() {
        let (piece, length) = match (first, is_in_class) {
            ('\\', _) => escape(rest),
            ('[', true) if rest.starts_with("[:") && rest.contains(":]") => through(rest, ":]"),
            // Go has no nested classes, and no operations on them.
            ('[' | '&' | '~', true) => (format!("\\{first}"), 1),
            ('[', false) => {
                is_in_class = true;
                // A bracket that comes first in a class stands for itself.
                let opening = ["[^]", "[]"].into_iter().find(|opening| rest.starts_with(opening)).unwrap_or("[");
                (opening.into(), opening.len())
            }
            (']', true) => {
                is_in_class = false;
                ("]".into(), 1)
            }
            ('{', false) if !is_repetition(rest) => (r"\{".into(), 1),
            _ => (first.into(), first.len_utf8()),
        };
        translated.push_str(&piece);
        rest = &rest[length..];
    }
    RegexBuilder::new(&translated).octal(true).build()
}

/// The translation of the escape that a text begins with, and its length there.
fn escape(text: &str) -> (String, usize) {
    let Some(letter) = text[1..].chars().next() else { return (text.into(), 1) };
    let translated = match letter {
        'Q' => {
            let (quoted, length) = through(text, r"\E");
            return (regex::escape(quoted[2..].strip_suffix(r"\E").unwrap_or(&quoted[2..])), length);
        }
        'p' | 'P' | 'x' if text[2..].starts_with('{') => return through(text, "}"),
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        's' => r"[\t\n\f\r ]".into(),
        'S' => r"[^\t\n\f\r ]".into(),
        'w' => "[0-9A-Za-z_]".into(),
        'W' => "[^0-9A-Za-z_]".into(),
        'b' | 'B' => format!("(?-u:\\{letter})"),
        '<' | '>' => letter.into(),
        _ => format!("\\{letter}"),
    };
    (translated, 1 + letter.len_utf8())
}

/// A text up to and with the first `end`, or all of it, and the length of that.
fn through(text: &str, end: &str) -> (String, usize) {
    let length = text.find(end).map_or(text.len(), |at| at + end.len());
    (text[..length].into(), length)
}

/// Whether a text begins with `{n}`, `{n,}` or `{n,m}`.
fn is_repetition(text: &str) -> bool {
    let Some((bounds, _)) = text[1..].split_once('}') else { return false };
    let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
    !least.is_empty() && least.bytes().chain(most.bytes()).all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_means_what_it_does_in_go() {
        let cases = [
            (r"^\Qa.b (c)\E+$", "a.b (c))", "axb c"),
            (r"\Q[x", "a[x", "x"),
            (r"^\d\w$", "1a", "١é"),
            (r"^[\d\s]+$", "1 2", "1\u{a0}2"),
            (r"^{a}x{2}y{,3}$", "{a}xxy{,3}", "axxy"),
            (r"^[[a&&b]$", "&", "c"),
            (r"^[]x][[:upper:]]\p{Greek}$", "]Aλ", "]aλ"),
            (r"\bcode\b \<1\>", "écode <1>", "decode <1>"),
        ];
        for (pattern, matching, other) in cases {
            let regex = go_regex(pattern).unwrap();
            assert!(regex.is_match(matching) && !regex.is_match(other), "{pattern}");
        }
        assert!(["(", "a\\", "(?=a)", "[a"].iter().all(|pattern| go_regex(pattern).is_err()));
    }
}
