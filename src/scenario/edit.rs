//! The names by which `--set`, `--vary` and a scenario's `set` reach into its objects, configurations and loads.

use std::{ops::RangeInclusive, str::FromStr};

use crate::{
    api::{Object, Typed},
    manifest,
    releases::Component,
};

const INTENSITIES: RangeInclusive<f64> = 1e-6..=1e6;
/// The steps find an object by these, so an edit of one would make it another object.
const IDENTITY: [&[&str]; 4] = [&["apiVersion"], &["kind"], &["metadata", "name"], &["metadata", "namespace"]];

/// What an edit changes.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// `clusterqueue/team-*:spec.queueingStrategy`
    Field(ObjectPattern, Vec<String>),
    /// `kueue.config.clientConnection.qps`
    Config(Component, Vec<String>),
    /// `load.intensity`, or `load.training.intensity` for one class.
    Intensity(Option<String>),
}

/// `kind/name` in any namespace, or `kind/namespace/name`. A name may end in `*`.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectPattern {
    pub text: String,
    kind: String,
    namespace: Option<String>,
    name: String,
}

impl FromStr for ObjectPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [kind, name] => (kind, None, name),
            [kind, namespace, name] => (kind, Some(namespace.into()), name),
            _ => ("", None, ""),
        };
        if kind.is_empty() || name.is_empty() {
            return Err(format!("{text:?} is not like clusterqueue/main, clusterqueue/* or job/team/train-*"));
        }
        Ok(Self { text: text.into(), kind: kind.into(), namespace, name: name.into() })
    }
}

impl ObjectPattern {
    pub fn matches(&self, object: &Object) -> bool {
        let fits =
            |pattern: &str, own: &str| pattern.strip_suffix('*').map_or(own == pattern, |it| own.starts_with(it));
        let meta = object.meta();
        object.kind().name().eq_ignore_ascii_case(&self.kind)
            && self.namespace.as_ref().is_none_or(|namespace| fits(namespace, &meta.namespace))
            && fits(&self.name, if meta.name.is_empty() { &meta.generate_name } else { &meta.name })
    }
}

fn path(text: &str) -> Result<Vec<String>, String> {
    if !String::from_iter(text.matches(['[', ']'])).replace("[]", "").is_empty() {
        return Err(format!("the brackets of {text:?} do not match"));
    }
    let parts = Vec::from_iter(manifest::path_parts(text).map(String::from));
    if parts.len() > manifest::DEEPEST {
        return Err(format!("over the limit on nesting: a path may have {} parts", manifest::DEEPEST));
    }
    Ok(parts)
}

impl Place {
    /// Whether a name is meant for a place. Those of components, gates and behaviours have no dot and no slash.
    pub fn is_named(name: &str) -> bool {
        name.contains(['.', '/'])
    }

    /// Greater for the narrower of two places: first by the objects that they match, and then by their depth.
    pub fn specificity(&self) -> impl Ord + use<> {
        match self {
            Self::Field(ObjectPattern { name, namespace, .. }, path) => (
                !name.ends_with('*'),
                name.len(),
                namespace.as_ref().map(|it| (!it.ends_with('*'), it.len())),
                path.len(),
            ),
            Self::Config(_, path) => (false, 0, None, path.len()),
            Self::Intensity(_) => (false, 0, None, 0),
        }
    }
}

impl FromStr for Place {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if let Some((objects, field)) = name.split_once(':').filter(|(objects, _)| objects.contains('/')) {
            return match path(field)? {
                parts if parts.is_empty() => Err(format!("name a field after the colon, as in {objects}:spec")),
                parts if IDENTITY.iter().any(|it| parts == *it) => Err(format!("{field} says which object it is")),
                parts => Ok(Self::Field(objects.parse()?, parts)),
            };
        }
        let parts = path(name)?;
        match &Vec::from_iter(parts.iter().map(String::as_str))[..] {
            ["load", "intensity"] => Ok(Self::Intensity(None)),
            ["load", class, "intensity"] => Ok(Self::Intensity(Some((*class).into()))),
            [component, "config", ..] => Ok(Self::Config(component.parse()?, parts[2..].into())),
            _ => Err(format!(
                "{name:?} is not like clusterqueue/*:spec.queueingStrategy, kueue.config.clientConnection.qps, \
                 load.intensity or load.CLASS.intensity"
            )),
        }
    }
}

/// The factor by which a load's jobs arrive more often.
pub fn intensity(text: &str) -> Result<f64, String> {
    let factor = text.parse().ok().filter(|factor| INTENSITIES.contains(factor));
    factor.ok_or_else(|| format!("an intensity is a factor from 0.000001 to 1000000, such as 1.5, and not {text:?}"))
}

/// Checks what can be checked of an edit without a scenario.
pub fn check(name: &str, value: &str) -> Result<(), String> {
    match name.parse()? {
        Place::Intensity(_) => intensity(value).map(drop),
        _ if value.is_empty() => Err("the value is missing; null removes a field, and \"\" is the empty text".into()),
        _ => Ok(()),
    }
}

/// The name, if it has one, and the rest of a value such as `strict={queueingStrategy: StrictFIFO}`.
pub fn named(value: &str) -> (Option<&str>, &str) {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || " +-_.".contains(it));
    let split = value.split_once('=').filter(|(name, mapping)| is_name(name) && mapping.starts_with('{'));
    split.map_or((None, value), |(name, mapping)| (Some(name), mapping))
}

/// Splits a list of values at its commas, other than those inside brackets, braces or quotes.
pub fn values(list: &str) -> Vec<&str> {
    let (mut depth, mut quote) = (0_usize, None);
    let is_separator = move |character| {
        match (quote, character) {
            (Some(open), _) => quote = (character != open).then_some(open),
            (None, '"' | '\'') => quote = Some(character),
            (None, '[' | '{') => depth += 1,
            (None, ']' | '}') => depth = depth.saturating_sub(1),
            (None, _) => return character == ',' && depth == 0,
        }
        false
    };
    list.split(is_separator).map(str::trim).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_comma_outside_brackets_and_quotes_separates_values() {
        assert_eq!(values("a, {b: [1, 2], c: '},'},\"d,e\",null"), ["a", "{b: [1, 2], c: '},'}", "\"d,e\"", "null"]);
    }

    #[test]
    fn a_key_in_brackets_keeps_its_dots_and_slashes() {
        let Ok(Place::Field(_, path)) = "job/a.b:metadata.labels[x.io/y]".parse() else { panic!() };
        assert_eq!(path, ["metadata", "labels", "x.io/y"]);
        let place = "kueue.config.controller.groupKindConcurrency[Job.batch]".parse();
        assert!(matches!(place, Ok(Place::Config(Component::Kueue, path)) if path[2] == "Job.batch"));
    }
}
