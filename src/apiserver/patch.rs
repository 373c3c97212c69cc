//! JSON patches as the API server applies them, which is more lenient than RFC 6902, and within its limits.

use json_patch::{Patch, PatchOperation as Operation};
use serde_json::Value;

use super::{Error, Reason};

const MOST_OPERATIONS: usize = 10_000;
/// The limit on a request's body, and on what the `copy` operations of one patch may add.
const MOST_BYTES: usize = 3 << 20;
/// Our own limit. Go reads JSON that is deeper than a thread's stack here allows.
const NESTING: usize = 128;

/// The API server gives the same words whichever operation failed.
const REJECTED: &str = "the server rejected our request due to an error in our request";

pub fn apply(document: &mut Value, patch: &Patch) -> Result<(), Error> {
    let too_large = |why| Err(Error::new(Reason::TooLarge, format!("Request entity too large: {why}")));
    if patch.to_string().len() > MOST_BYTES {
        return too_large(format!("limit is {MOST_BYTES}"));
    }
    if patch.len() > MOST_OPERATIONS {
        let count = patch.len();
        return too_large(format!("The allowed maximum operations in a JSON patch is {MOST_OPERATIONS}, got {count}"));
    }
    let mut patcher = Patcher { document, copied: 0, exceeded: None };
    patch.iter().try_for_each(|operation| patcher.apply(operation)).ok_or_else(|| {
        let limit = patcher.exceeded.map(|limit| format!(" (over the limit on {limit})"));
        Error::new(Reason::Invalid, format!("{REJECTED}{}", limit.unwrap_or_default()))
    })
}

struct Patcher<'a> {
    document: &'a mut Value,
    copied: usize,
    exceeded: Option<String>,
}

/// A place in a list of this length. A negative one counts from the end.
fn index(token: &str, length: usize) -> Option<usize> {
    let index: isize = token.parse().ok()?;
    (if index < 0 { length } else { 0 }).checked_add_signed(index).filter(|index| *index < length)
}

fn child<'v>(value: &'v mut Value, token: &str) -> Option<&'v mut Value> {
    match value {
        Value::Array(items) => index(token, items.len()).map(|at| &mut items[at]),
        other => other.get_mut(token),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl Patcher<'_> {
    fn apply(&mut self, operation: &Operation) -> Option<()> {
        let path = operation.path().as_str();
        match operation {
            Operation::Add(add) => self.add(path, add.value.clone()),
            Operation::Remove(_) => self.remove(path).map(drop),
            Operation::Replace(replace) => {
                self.check_depth(path, &replace.value)?;
                self.place(path).map(|place| *place = replace.value.clone())
            }
            Operation::Move(moving) => {
                let value = self.remove(moving.from.as_str())?;
                self.add(path, value)
            }
            Operation::Copy(copy) => {
                let value = self.place(copy.from.as_str())?.clone();
                self.copied += value.to_string().len();
                self.require(self.copied <= MOST_BYTES, || format!("copies: a patch may copy {MOST_BYTES} bytes"))?;
                self.add(path, value)
            }
            Operation::Test(test) => (*self.place(path)? == test.value).then_some(()),
        }
    }

    fn require(&mut self, is_within: bool, limit: impl FnOnce() -> String) -> Option<()> {
        self.exceeded = (!is_within).then(limit);
        is_within.then_some(())
    }

    fn check_depth(&mut self, path: &str, value: &Value) -> Option<()> {
        let is_within = path.matches('/').count() + depth(value) <= NESTING;
        self.require(is_within, || format!("nesting: a patched object may be {NESTING} levels deep"))
    }

    /// What a path's last token is in, and that token.
    fn parent(&mut self, path: &str) -> Option<(&mut Value, String)> {
        let mut tokens = path.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~"));
        let last = tokens.clone().last()?;
        let mut above = tokens.by_ref().take(path.matches('/').count() - 1);
        Some((above.try_fold(&mut *self.document, |value, token| child(value, &token))?, last))
    }

    /// An absent field of an object is there, as null, which decoding drops again.
    fn place(&mut self, path: &str) -> Option<&mut Value> {
        if path.is_empty() {
            return Some(self.document);
        }
        match self.parent(path)? {
            (Value::Object(fields), name) => Some(fields.entry(name).or_insert(Value::Null)),
            (list, token) => child(list, &token),
        }
    }

    fn add(&mut self, path: &str, value: Value) -> Option<()> {
        self.check_depth(path, &value)?;
        match self.parent(path)? {
            (Value::Object(fields), name) => drop(fields.insert(name, value)),
            (Value::Array(items), token) if token == "-" => items.push(value),
            (Value::Array(items), token) => items.insert(index(&token, items.len() + 1)?, value),
            _ => return None,
        }
        Some(())
    }

    fn remove(&mut self, path: &str) -> Option<Value> {
        match self.parent(path)? {
            (Value::Object(fields), name) => fields.remove(&name),
            (Value::Array(items), token) => Some(items.remove(index(&token, items.len())?)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patched(operations: Value) -> Result<Value, Error> {
        let mut document = json!({"list": ["a", "b"], "a/b": {}});
        apply(&mut document, &serde_json::from_value(operations).unwrap()).map(|()| document)
    }

    /// The outcomes are those of kube-apiserver 1.34.3.
    #[test]
    fn an_absent_field_is_null_and_a_negative_index_counts_from_the_end() {
        let cases = [
            ("replace", "/a~1b/x", json!("c"), Some("ab")),
            ("test", "/x", Value::Null, Some("ab")),
            ("test", "/x", json!(0), None),
            ("test", "/x/y", Value::Null, None),
            ("test", "/list/-1", json!("b"), Some("ab")),
            ("test", "/list/5", Value::Null, None),
            ("remove", "/x", Value::Null, None),
            ("remove", "/list/-1", Value::Null, Some("a")),
            ("remove", "/list/-3", Value::Null, None),
            ("add", "/list/-1", json!("c"), Some("abc")),
            ("add", "/list/-3", json!("c"), Some("cab")),
            ("add", "/list/3", json!("c"), None),
            ("add", "/x/y", json!("c"), None),
            ("add", "", json!({}), None),
            ("replace", "/list/-1", json!("c"), Some("ac")),
            ("replace", "/list/-", json!("c"), None),
            ("copy", "/y", json!("/x"), Some("ab")),
            ("move", "/y", json!("/x"), None),
            ("move", "/list/-", json!("/list/0"), Some("ba")),
        ];
        for (op, path, value, list) in cases {
            let result = patched(json!([{"op": op, "path": path, "value": value, "from": value}])).ok();
            let found = result.map(|it| it["list"].to_string().replace(['[', ']', '"', ','], ""));
            assert_eq!(found.as_deref(), list, "{op} {path}");
        }
    }

    #[test]
    fn each_limit_is_refused_by_name() {
        let copies = (0..40).map(|at| json!({"op": "copy", "from": "/a~1b", "path": format!("/a~1b/k{at}")}));
        let deeper = (0..10).map(|at| json!({"op": "copy", "from": "/a~1b", "path": "/a~1b".repeat(1 + (1 << at))}));
        let many = std::iter::repeat_n(json!({"op": "test", "path": "/x", "value": null}), MOST_OPERATIONS + 1);
        let cases =
            [(copies.collect(), 422, "copies"), (deeper.collect(), 422, "nesting"), (many.collect(), 413, "10000")];
        for (operations, code, limit) in cases {
            let error = patched(operations).unwrap_err();
            assert!(error.code() == code && error.message.contains(limit), "{error}");
        }
    }
}
