//! Finds the JSON objects in a stream, whatever stands between them, and however it was cut.
//!
//! That covers one object to a line, with or without a prefix, arrays, and objects that are indented over many lines.

use std::io::{self, BufRead};

/// etcd stores no object of more than 1.5 MiB, so only the answer to a list can be larger than this.
pub const LARGEST: usize = 32 << 20;
/// The fields in which exports and `EventList` hold their entries. Such a list can be as long as the file.
const LISTS: [&str; 6] = ["\"items\"", "\"events\"", "\"logEvents\"", "\"entries\"", "\"results\"", "\"records\""];

pub enum Found<'a> {
    Object(&'a [u8]),
    /// It stops half way.
    Cut,
    TooLarge,
}

#[derive(Default)]
struct Scanner {
    text: Vec<u8>,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    is_at_margin: bool,
    is_too_large: bool,
    /// Lines before the present one, and before that on which the object began.
    line: usize,
    first_line: usize,
}

/// Calls `visit` with each object and the line on which it begins. An object that a failed read cuts short is `Cut`.
pub fn scan(mut input: impl BufRead, mut visit: impl FnMut(Found, usize) -> io::Result<()>) -> io::Result<()> {
    let mut scanner = Scanner::default();
    let end = loop {
        let bytes = match input.fill_buf() {
            Ok([]) => break Ok(()),
            Ok(bytes) => bytes,
            Err(error) => break Err(error),
        };
        let (length, mut rest) = (bytes.len(), bytes);
        while !rest.is_empty() {
            rest = &rest[scanner.advance(rest, &mut visit)?..];
        }
        input.consume(length);
    };
    if scanner.depth > 0 {
        visit(Found::Cut, scanner.first_line + 1)?;
    }
    end
}

impl Scanner {
    /// Takes in at least one byte, and returns how many.
    fn advance(&mut self, bytes: &[u8], visit: &mut impl FnMut(Found, usize) -> io::Result<()>) -> io::Result<usize> {
        if self.is_in_string && !self.is_escaped {
            let plain = bytes.iter().position(|byte| matches!(byte, b'"' | b'\\' | b'\n')).unwrap_or(bytes.len());
            if plain > 0 {
                self.keep(&bytes[..plain]);
                return Ok(plain);
            }
        }
        let byte = bytes[0];
        // No string has a line break in it, and only a closing bracket is not indented within an object.
        let begins_anew = self.is_at_margin && !byte.is_ascii_whitespace() && !b"}]\"".contains(&byte);
        if self.depth > 0 && (begins_anew || self.is_in_string && byte == b'\n') {
            visit(Found::Cut, self.first_line + 1)?;
            self.forget();
        }
        self.is_at_margin = byte == b'\n';
        self.line += usize::from(byte == b'\n');
        if self.depth == 0 {
            if byte != b'{' {
                return Ok(1);
            }
            self.first_line = self.line;
        }
        self.keep(&[byte]);
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' if self.is_in_string => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            b'[' if self.depth == 1 && self.opens_list() => self.forget(),
            b'{' => self.depth += 1,
            b'}' if self.depth > 1 => self.depth -= 1,
            b'}' => {
                visit(
                    if self.is_too_large { Found::TooLarge } else { Found::Object(&self.text) },
                    self.first_line + 1,
                )?;
                self.forget();
            }
            _ => {}
        }
        Ok(1)
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.is_too_large |= self.text.len() + bytes.len() > LARGEST;
        if !self.is_too_large {
            self.text.extend_from_slice(bytes);
        }
    }

    fn opens_list(&self) -> bool {
        let field = self.text[..self.text.len() - 1].trim_ascii_end().strip_suffix(b":").unwrap_or_default();
        LISTS.iter().any(|name| field.trim_ascii_end().ends_with(name.as_bytes()))
    }

    fn forget(&mut self) {
        self.text.clear();
        (self.depth, self.is_in_string, self.is_escaped, self.is_too_large) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> String {
        let mut all = Vec::new();
        // A buffer of one byte cuts every token.
        let visit = |found: Found, line| {
            let text = if let Found::Object(bytes) = found { String::from_utf8_lossy(bytes) } else { "cut".into() };
            all.push(format!("{line}:{}", text.replace(char::is_whitespace, "")));
            Ok(())
        };
        scan(io::BufReader::with_capacity(1, text.as_bytes()), visit).unwrap();
        all.join(" ")
    }

    #[test]
    fn objects_are_found_however_they_are_laid_out() {
        for (text, expected) in [
            ("{\"a\":\"}\\\"\"}\r\n\n12:00 {\"b\":{}}{}", "1:{\"a\":\"}\\\"\"} 3:{\"b\":{}} 3:{}"),
            ("[\n  {\n    \"a\": [1]\n  },\n  {}\n]", "2:{\"a\":[1]} 5:{}"),
            (
                "{\"kind\": \"EventList\", \"items\" : [{\"a\":{\"items\":[]}}], \"next\": \"x\"}",
                "1:{\"a\":{\"items\":[]}}",
            ),
        ] {
            assert_eq!(found(text), expected);
        }
    }

    #[test]
    fn half_a_line_takes_no_whole_one_with_it() {
        let line = r#"{"a":{"b":"x{\"y"},"c":1}"#;
        for cut in 1..line.len() {
            for half in [&line[..cut], &line[cut..]] {
                assert!(found(&format!("{half}\n{line}\n{half}")).contains(&format!("2:{line}")), "{half}");
            }
        }
    }
}
