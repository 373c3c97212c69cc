//! What holds of the parsers of versions and ranges on any text.

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

use super::{Component, Range};

#[test]
fn every_release_reads_back_from_its_name() {
    for component in Component::VERSIONED {
        for version in component.releases() {
            assert_eq!(component.version(&version.to_string()), Ok(version));
        }
    }
}

#[test]
fn a_range_holds_the_releases_between_its_bounds() {
    let (random, releases) = (&mut ChaCha8Rng::seed_from_u64(1), Component::Kueue.releases());
    for _ in 0..300 {
        let [a, b, c] = [(); 3].map(|()| *releases.choose(random).unwrap());
        let parse = |text: String| text.parse::<Range>().unwrap();
        let (open, closed) = (parse(format!("{a}..{b}, {c}")), parse(format!("..={a},{}.{}", b.major, b.minor)));
        for &at in &releases {
            assert_eq!(open.contains(at), (a..b).contains(&at) || at == c);
            assert_eq!(closed.contains(at), at <= a || at.minor == b.minor);
        }
    }
}

#[test]
fn any_text_is_a_version_or_an_error_that_quotes_it() {
    const PIECES: [&str; 14] = ["0", "1", "14", "0.", "1.", "34", "65535", "99999", ".", "..", "=", ",", "v", "é"];
    let (random, mut accepted) = (&mut ChaCha8Rng::seed_from_u64(2), 0);
    for _ in 0..3000 {
        let text: String = (0..random.random_range(1..5)).map(|_| *PIECES.choose(random).unwrap()).collect();
        match Component::Kueue.version(&text) {
            Ok(version) => accepted += usize::from(text.parse::<Range>().unwrap().contains(version)),
            Err(error) => assert!(error.contains(&format!("{text:?}"))),
        }
        assert!(text.parse::<Range>().err().is_none_or(|error| error.contains(&format!("{text:?}"))));
    }
    assert!(accepted > 0);
}
