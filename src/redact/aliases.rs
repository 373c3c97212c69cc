//! Made-up words for those that names are made of.
//!
//! Controllers join names from other names, as in `NAME-worker-0`, and look objects up by the result. So each word is
//! replaced by itself, and by one of the same length, which keeps every name valid.

use std::sync::LazyLock;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use regex::{Captures, Regex};
use rustc_hash::{FxHashMap, FxHashSet};

use super::secrets::PLACEHOLDER;

/// The words that controllers put in names and labels, or look for there.
const KEPT: &str = "job jobset mpijob pod main worker launcher config ssh svc mpi operator default kube kueue system \
    node cluster critical true false never workload clusterqueue localqueue resourceflavor admissioncheck";
/// The ends of the domains under which the modelled projects name their labels, finalizers and gates.
const DOMAINS: [&str; 4] = ["kubernetes.io", "k8s.io", "kubeflow.org", "reconsim"];
/// After this many made-up words that are taken, a longer one is tried.
const TRIES: usize = 200;

static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|([\p{L}\p{N}]+)").expect("the pattern is well formed")
});
static PHRASE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""([^"]*)"|'([^'\s]*)'|\w([\w./@:-]*\w)?"#).expect("the pattern is well formed"));

pub struct Aliases {
    words: FxHashMap<String, String>,
    taken: FxHashSet<String>,
    numbers: FxHashMap<(&'static str, String), usize>,
    /// An alias follows from the order in which words are met, and not from its word, so it cannot be traced back.
    draws: ChaCha8Rng,
}

impl Default for Aliases {
    fn default() -> Self {
        let (words, taken, numbers) = Default::default();
        Self { words, taken, numbers, draws: ChaCha8Rng::seed_from_u64(0) }
    }
}

/// Such as `kueue.x-k8s.io/queue-name`.
pub fn is_well_known(text: &str) -> bool {
    text.split_once('/').is_some_and(|(domain, _)| DOMAINS.iter().any(|known| domain.ends_with(known)))
        || ["controller-uid", "job-name"].contains(&text)
}

/// Numbers, quantities and times are kept too.
fn is_kept(word: &str) -> bool {
    word == PLACEHOLDER
        || KEPT.split_whitespace().any(|kept| kept.eq_ignore_ascii_case(word))
        || word.starts_with(|it: char| it.is_ascii_digit()) && word.chars().filter(|it| it.is_alphabetic()).count() < 4
}

impl Aliases {
    /// Replaces each word, and keeps UIDs and punctuation.
    pub fn words(&mut self, text: &str) -> String {
        if is_well_known(text) {
            return text.into();
        }
        let piece = |found: &Captures| match found.get(2).map(|word| word.as_str()).filter(|word| !is_kept(word)) {
            Some(word) => self.alias(word),
            None => found[0].to_owned(),
        };
        PIECE.replace_all(text, piece).into_owned()
    }

    /// Replaces what is quoted, what is joined as names are, and the words that have been met in names.
    pub fn prose(&mut self, text: &str) -> String {
        let phrase = |found: &Captures| {
            let is_name = found.get(1).or(found.get(2)).is_some()
                || found[0].contains(['-', '/', '@']) && !DOMAINS.iter().any(|known| found[0].contains(known))
                || found[0].split(['.', ':', '_']).any(|word| self.words.contains_key(word));
            // A webhook's name tells who refused.
            if is_name && !found[0].ends_with(".kb.io\"") { self.words(&found[0]) } else { found[0].to_owned() }
        };
        PHRASE.replace_all(text, phrase).into_owned()
    }

    /// Replaces only what is quoted, as the names in an expression are.
    pub fn quotations(&mut self, text: &str) -> String {
        let phrase = |found: &Captures| match found.get(1).or(found.get(2)) {
            Some(inner) => format!("{0}{1}{0}", &found[0][..1], self.words(inner.as_str())),
            None => found[0].to_owned(),
        };
        PHRASE.replace_all(text, phrase).into_owned()
    }

    /// Such as `image-3`, for a text whose parts nothing reads.
    pub fn numbered(&mut self, noun: &'static str, text: &str) -> String {
        let next = self.numbers.len() + 1;
        format!("{noun}-{}", self.numbers.entry((noun, text.into())).or_insert(next))
    }

    fn alias(&mut self, word: &str) -> String {
        if let Some(alias) = self.words.get(word) {
            return alias.clone();
        }
        let mut tries = 0;
        let alias = loop {
            let alias = self.draw(word.chars().count() + tries / TRIES, tries % TRIES < TRIES / 2);
            if alias != word && !is_kept(&alias) && self.taken.insert(alias.clone()) {
                break alias;
            }
            tries += 1;
        };
        self.words.insert(word.into(), alias.clone());
        alias
    }

    /// A word that can be said is easier to follow, but there are few short ones.
    fn draw(&mut self, length: usize, can_be_said: bool) -> String {
        let letter = |at: usize| {
            let letters: &[u8] = match at % 2 {
                _ if !can_be_said => b"abcdefghijklmnopqrstuvwxyz",
                0 => b"bdfghjklmnprstvz",
                _ => b"aeiou",
            };
            char::from(letters[self.draws.random_range(..letters.len())])
        };
        (0..length).map(letter).collect()
    }
}
