//! Runs property tests with a fixed seed. `RECONSIM_FUZZ` multiplies the number of their cases.

use proptest::{
    collection::vec,
    prelude::any,
    sample::{Index, select},
    strategy::Strategy,
    test_runner::{Config, RngAlgorithm, TestCaseResult, TestRng, TestRunner},
};

/// Panics with the simplest input on which the test fails.
#[track_caller]
pub fn check<S: Strategy>(cases: u32, inputs: S, test: impl Fn(S::Value) -> TestCaseResult) {
    let factor = std::env::var("RECONSIM_FUZZ").map_or(1, |factor| factor.parse().expect("a whole number"));
    let config = Config { cases: cases * factor, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::XorShift));
    if let Err(failure) = runner.run(&inputs, test) {
        panic!("{failure}");
    }
}

/// Texts made of up to `most` of these pieces.
pub fn text_of(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    vec(select(pieces), 1..=most).prop_map(|pieces| pieces.concat())
}

/// A text with a few short stretches replaced by these pieces.
pub fn damaged(text: String, pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    vec((any::<Index>(), 0..6usize, select(pieces)), 1..4).prop_map(move |damage| {
        let mut text = Vec::from_iter(text.chars());
        for (place, length, piece) in damage {
            let start = place.index(text.len());
            text.splice(start..text.len().min(start + length), piece.chars());
        }
        String::from_iter(text)
    })
}
