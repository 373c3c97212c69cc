//! Where objects hold secrets, and the placeholders that take their place.

use std::{borrow::Cow, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::{Captures, Regex};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Map, Value};

use crate::{
    api::{Object, digest},
    manifest,
};

pub const PLACEHOLDER: &str = "redacted";
/// The entry of Kueue's ConfigMap that the model reads.
pub const KUEUE_CONFIGURATION: &str = "controller_manager_config.yaml";
/// The entries that the MPI operator writes, and compares with what it would write.
pub const HOST_LISTS: [&str; 2] = ["hostfile", "discover_hosts.sh"];

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Lists of names with values, or mappings from one to the other.
const VARIABLES: [&str; 4] = ["env", "envVars", "extraEnv", "httpHeaders"];
/// What a container runs. Nothing in the model reads it, and it is where tokens are passed by hand.
const COMMANDS: [&str; 5] = ["command", "args", "arguments", "entrypoint", "runtimeEnvYAML"];
/// A shorter word of a message equals a secret only by chance, unless it is quoted.
const SHORTEST_REPEATED: usize = 6;
const SHORTEST_TOKEN: usize = 12;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is well formed")
}

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?-u)eyJ[\w-]{8,}\.[\w-]{4,}\.[\w-]*|\b(gh[pousr]_|github_pat_|glpat-|hf_|xox[abprs]-|ya29\.|sk-proj-|sk-ant-)[\w-]{16,}",
        r"|\bsk-[A-Za-z0-9]{20,}|\b(AKIA|ASIA)[0-9A-Z]{16}|[Bb]earer +[\w.~+/=-]{8,}|[\w.%-]+:[\w.%~!$*+=-]+@",
        r"|(?i:token|password|secret|signature|api_?key)=[\w.%~+/=-]+|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=:,-]*",
    ))
});
static SECRET_FIELD: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i-u)(token|passw(or)?d|secret|credentials?|(api|access|private|secret)[-_]?key)$"));
/// An object, or a part of one, that is printed whole, as JSON or as Go does.
static PRINTED: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?i)\b(env|args|command|data|stringData|annotations)\\*"?:"#));
static DIFF: LazyLock<Regex> = LazyLock::new(|| regex(r"\n(@@ |[-+\s]*&?(core|v1)\.\w+\{)"));
/// Validation quotes the value of the field that it refuses.
static QUOTED_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"(\b(?:env|args|command|data|stringData|httpHeaders)\[[^\]]*\][\w.]*: \w+ value: )"(?:[^"\\]|\\.)*""#)
});
static WORD: LazyLock<Regex> = LazyLock::new(|| regex(r#""([^"]*)"|'([^']*)'|[^\s"',;()\[\]{}]*[^\s"',;()\[\]{}.:]"#));

#[derive(Default)]
pub struct Secrets {
    /// By digest. A placeholder has a number, since a hash of a short secret could be reversed by trial.
    numbers: FxHashMap<u128, usize>,
    /// Digests of names and UIDs, which are no secret even where a variable repeats them.
    public: FxHashSet<u128>,
    spared: String,
}

fn is_placeholder(text: &str) -> bool {
    let number = text.strip_prefix(PLACEHOLDER).and_then(|rest| rest.strip_prefix('-'));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Whether a text has another as a whole word or phrase.
fn spells_out(text: &str, phrase: &str) -> bool {
    let is_edge = |next: Option<char>| next.is_none_or(|it| !it.is_alphanumeric());
    let mut places = text.match_indices(phrase).map(|(at, _)| (&text[..at], &text[at + phrase.len()..]));
    places.any(|(before, after)| is_edge(before.chars().next_back()) && is_edge(after.chars().next()))
}

impl Secrets {
    pub fn sparing(text: &str) -> Self {
        Self { spared: text.into(), ..Self::default() }
    }

    /// Spares a large file that has none of these fields from being gone through.
    pub fn may_be_in(&self, text: &str) -> bool {
        static FIELD: LazyLock<Regex> = LazyLock::new(|| {
            let words =
                "token|passw|secret|credential|(api|access|private)[-_]?key|configmap|last-applied|\\bterminated";
            regex(&format!(r#"(?i-u){words}|\b({}|{}|data)[\\"']* *:"#, VARIABLES.join("|"), COMMANDS.join("|")))
        });
        !self.numbers.is_empty() || FIELD.is_match(text) || TOKEN.is_match(text)
    }

    /// An admission policy may test for a value, or read a ConfigMap's entry.
    pub fn read_policy(&mut self, object: &Object) {
        if let Object::Other(other) = object
            && other.spec.kind == "ValidatingAdmissionPolicy"
        {
            self.spared.extend(other.spec.fields.get("spec").map(Value::to_string));
        }
    }

    pub fn object(&mut self, object: &mut Value) {
        for name in ["name", "namespace", "uid"].iter().filter_map(|field| object["metadata"][field].as_str()) {
            self.public.insert(digest(&name));
        }
        let [is_secret, is_config_map] = ["Secret", "ConfigMap"].map(|kind| object["kind"] == kind);
        for field in ["data", "stringData", "binaryData"].into_iter().filter(|_| is_secret || is_config_map) {
            let is_encoded = field == "binaryData" || is_secret && field == "data";
            for (key, value) in object.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
                if is_config_map && key == KUEUE_CONFIGURATION {
                    self.configuration(value);
                }
                let is_read = key == KUEUE_CONFIGURATION
                    || HOST_LISTS.contains(&key.as_str())
                    || self.spared.contains("params") && spells_out(&self.spared, key);
                if let (Value::String(text), false) = (value, is_config_map && is_read) {
                    *text = if is_encoded { self.encoded(key, text) } else { self.placeholder(text) };
                }
            }
        }
        self.walk("", object, Pass::Values);
        self.walk("", object, Pass::Messages);
    }

    pub fn field(&mut self, name: &str, value: &mut Value) {
        self.walk(name, value, Pass::Values);
    }

    fn placeholder(&mut self, text: &str) -> String {
        if text.is_empty() || is_placeholder(text) || spells_out(&self.spared, text) {
            return text.into();
        }
        let next = self.numbers.len() + 1;
        format!("{PLACEHOLDER}-{}", self.numbers.entry(digest(&text)).or_insert(next))
    }

    /// Kueue's Configuration can have the commands and variables with which it logs in to other clusters.
    fn configuration(&mut self, text: &mut Value) {
        let Some(mut read) = text.as_str().and_then(|it| manifest::read_value(it, "", 1).ok()) else { return };
        let original = read.clone();
        self.walk("", &mut read, Pass::Values);
        if read != original {
            *text = read.to_string().into();
        }
    }

    /// The result is base64, and for a registry's login also JSON, as the API server demands.
    fn encoded(&mut self, key: &str, text: &str) -> String {
        let plain = BASE64_STANDARD.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let stand_in = self.placeholder(plain.as_deref().unwrap_or(text));
        if !is_placeholder(plain.as_deref().unwrap_or_default()) {
            self.placeholder(text);
        }
        BASE64_STANDARD.encode(if key.starts_with(".docker") { "{}" } else { &stand_in })
    }

    /// Every text in a value, but for the names of variables and what they refer to.
    fn conceal(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.placeholder(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.conceal(item)),
            Value::Object(fields) => {
                let secret = fields.iter_mut().filter(|(key, _)| !["name", "valueFrom"].contains(&key.as_str()));
                secret.for_each(|(_, field)| self.conceal(field));
            }
            _ => {}
        }
    }

    fn walk(&mut self, key: &str, value: &mut Value, pass: Pass) {
        match value {
            Value::Object(fields) if key == "annotations" => self.annotations(fields, pass),
            // A label named `env` is no variable, and what selects by it must go on matching.
            Value::Object(labels) if ["labels", "matchLabels", "nodeSelector", "nodeLabels"].contains(&key) => {
                labels.values_mut().for_each(|label| self.walk("", label, pass));
            }
            Value::Object(_) | Value::Array(_) if VARIABLES.contains(&key) => self.conceal(value),
            Value::String(_) | Value::Array(_) if COMMANDS.contains(&key) => self.conceal(value),
            Value::Object(fields) => {
                self.operation(fields, pass);
                // A container's last words may be the end of its log.
                fields.get_mut("message").filter(|_| key == "terminated").into_iter().for_each(|it| self.conceal(it));
                fields.iter_mut().for_each(|(key, field)| self.walk(key, field, pass));
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(key, item, pass)),
            Value::String(text) => match pass {
                Pass::Messages if key == "message" || key == "note" => *text = self.message(text),
                Pass::Messages => {}
                // A key with a domain names a resource, whose value is an amount.
                Pass::Values if !key.contains('/') && SECRET_FIELD.is_match(key) => *text = self.placeholder(text),
                Pass::Values => self.tokens(text),
            },
            _ => {}
        }
    }

    /// An operation of a JSON patch says in its path what its value is.
    fn operation(&mut self, fields: &mut Map<String, Value>, pass: Pass) {
        let path = fields.get("op").and(fields.get("path")).and_then(Value::as_str).map(str::to_owned);
        let Some((path, value)) = path.zip(fields.get_mut("value")) else { return };
        let (above, last) = path.rsplit_once('/').unwrap_or_default();
        let is_secret = |part| VARIABLES.contains(&part) || COMMANDS.contains(&part);
        if above.ends_with("/annotations") {
            self.annotation(&last.replace("~1", "/"), value, pass);
        } else if !above.ends_with("/labels") && last != "name" && path.split('/').any(is_secret) {
            self.conceal(value);
        } else {
            self.walk(last, value, pass);
        }
    }

    fn annotations(&mut self, annotations: &mut Map<String, Value>, pass: Pass) {
        annotations.remove(LAST_APPLIED);
        annotations.iter_mut().for_each(|(key, value)| self.annotation(key, value, pass));
    }

    /// Other tools than kubectl also keep a copy of the manifest in an annotation.
    fn annotation(&mut self, key: &str, value: &mut Value, pass: Pass) {
        let Value::String(text) = value else { return };
        let is_controllers = ["kueue.x-k8s.io/", "batch.kubernetes.io/", "jobset.sigs.k8s.io/", "reconsim/"];
        match pass {
            _ if is_controllers.iter().any(|prefix| key.starts_with(prefix)) => {}
            Pass::Values if key == LAST_APPLIED || SECRET_FIELD.is_match(key) || PRINTED.is_match(text) => {
                *text = self.placeholder(text);
            }
            Pass::Values => {}
            Pass::Messages => *text = self.message(text),
        }
    }

    fn tokens(&mut self, text: &mut String) {
        // An image's tag and digest look like a user and a password.
        if text.len() >= SHORTEST_TOKEN && !text.contains("@sha256:") && TOKEN.is_match(text) {
            *text = TOKEN.replace_all(text, |found: &Captures| self.placeholder(&found[0])).into_owned();
        }
    }

    /// A refusal may print a whole Pod template, or quote one of its values.
    pub fn message(&mut self, text: &str) -> String {
        let mut text = text.to_owned();
        // A diff shows the lines around a change, with nothing to say what they are part of.
        if let Some(start) = DIFF.find(&text).map(|found| found.start()) {
            text.replace_range(start.., " ...");
        }
        if let Cow::Owned(concealed) = QUOTED_VALUE.replace_all(&text, "$1\"...\"") {
            text = concealed;
        }
        if let Some(start) = text.find('{').filter(|start| PRINTED.is_match(&text[*start..])) {
            let end = text.rfind('}').filter(|end| *end > start && !PRINTED.is_match(&text[*end..]));
            text.replace_range(start..end.map_or(text.len(), |end| end + 1), "{...}");
        }
        self.tokens(&mut text);
        if self.numbers.is_empty() { text } else { self.without_repeats(&text) }
    }

    fn without_repeats(&self, text: &str) -> String {
        let known = |text: &str| {
            let number = self.numbers.get(&digest(&text)).filter(|_| !self.public.contains(&digest(&text)));
            number.map(|number| format!("{PLACEHOLDER}-{number}"))
        };
        let word = |found: &Captures| match (found.get(1).or(found.get(2)), &found[0]) {
            (Some(inner), whole) => {
                let (quote, inner) = (&whole[..1], inner.as_str());
                format!("{quote}{}{quote}", known(inner).unwrap_or_else(|| self.without_repeats(inner)))
            }
            (None, word) => {
                let starts = [0].into_iter().chain(word.match_indices(['=', ':']).map(|(at, _)| at + 1));
                let mut starts = starts.filter(|start| word.len() - start >= SHORTEST_REPEATED);
                let hidden = starts.find_map(|start| Some(word[..start].to_owned() + &known(&word[start..])?));
                hidden.unwrap_or_else(|| word.to_owned())
            }
        };
        WORD.replace_all(text, word).into_owned()
    }
}

/// Messages come second, so that the values which they may repeat are known.
#[derive(Clone, Copy)]
enum Pass {
    Values,
    Messages,
}
