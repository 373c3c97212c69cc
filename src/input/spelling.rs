//! Hints for mistyped words.

/// "; did you mean ..." with the candidate most like a mistyped word, or nothing.
pub fn suggestion<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> String {
    let scored = candidates.into_iter().map(|it| (strsim::jaro_winkler(word, it.as_ref()), it));
    let best = scored.filter(|(score, _)| *score > 0.82).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, it)| format!("; did you mean {:?}?", it.as_ref())).unwrap_or_default()
}
