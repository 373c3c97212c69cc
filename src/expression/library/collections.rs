//! Lists, sets, the entries of maps, and the conditions of objects.

use std::collections::HashMap;

use cel::{Value, objects::Key};
use itertools::Itertools;

use super::{
    Answer,
    Arg::{self, List, Plain, Text},
    Library, gives, optional,
};
use crate::expression::explain;

pub const LIBRARY: Library = Library {
    // Loops of two variables are written with the last two.
    functions: &["sets.contains", "sets.equivalent", "sets.intersects", "entries_", "map_"],
    methods: &["isSorted", "sum", "min", "max", "first", "last", "indexOf", "lastIndexOf", "distinct", "hasCondition"],
    call,
};

fn call(name: &str, args: &[Arg]) -> Answer {
    let includes = |all: &[Value], some: &[Value]| some.iter().all(|item| all.contains(item));
    let place = |found: Option<usize>| gives(found.map_or(-1, |at| at as i64));
    let is_ordered = |items: &[Value]| items.iter().all(|item| item.partial_cmp(&items[0]).is_some());
    match (name, args) {
        ("isSorted", [List(items)]) if is_ordered(items) => gives(items.is_sorted()),
        ("sum", [List([])]) => gives(0),
        ("sum", [List([first, rest @ ..])]) => {
            Some(rest.iter().cloned().try_fold(first.clone(), |total, item| total + item).map_err(explain))
        }
        ("min" | "max", [List(items)]) if is_ordered(items) => {
            let best = items.iter().reduce(|best, item| if (item < best) == (name == "min") { item } else { best });
            Some(best.cloned().ok_or_else(|| format!("{name} called on empty list")))
        }
        ("first", [List(items)]) => optional(items.first()),
        ("last", [List(items)]) => optional(items.last()),
        ("indexOf", [List(items), wanted]) => place(items.iter().position(|item| wanted.is(item))),
        ("lastIndexOf", [List(items), wanted]) => place(items.iter().rposition(|item| wanted.is(item))),
        ("sets.contains", [List(all), List(some)]) => gives(includes(all, some)),
        ("sets.equivalent", [List(a), List(b)]) => gives(includes(a, b) && includes(b, a)),
        ("sets.intersects", [List(a), List(b)]) => gives(a.iter().any(|item| b.contains(item))),
        ("entries_", [List(items)]) => {
            gives(Vec::from_iter(items.iter().zip(0i64..).map(|(item, at)| vec![at.into(), item.clone()])))
        }
        ("entries_", [Plain(Value::Map(map))]) => {
            let entries = map.map.iter().sorted_by_key(|(key, _)| *key);
            gives(Vec::from_iter(entries.map(|(key, value)| vec![key.into(), value.clone()])))
        }
        ("map_", [List(entries)]) => map_of(entries),
        ("hasCondition", [Plain(object), Text(name)]) => gives(has_condition(object, name)),
        _ => None,
    }
}

fn map_of(entries: &[Value]) -> Answer {
    let mut map = HashMap::<Key, Value>::new();
    for entry in entries {
        let List([key, value]) = Arg::of(entry) else { return None };
        let key: Key = key.clone().try_into().ok()?;
        if map.insert(key.clone(), value.clone()).is_some() {
            return Some(Err(format!("insert failed: key {key} already exists")));
        }
    }
    gives(map)
}

fn field<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    if let Value::Map(fields) = value { fields.map.get(&Key::from(name)) } else { None }
}

/// Whether an object has a condition of this type whose status is `True`.
fn has_condition(object: &Value, name: &str) -> bool {
    let is = |condition: &Value, key, text: &str| field(condition, key) == Some(&text.into());
    match field(object, "status").and_then(|status| field(status, "conditions")) {
        Some(Value::List(conditions)) => conditions.iter().any(|it| is(it, "type", name) && is(it, "status", "True")),
        _ => false,
    }
}
