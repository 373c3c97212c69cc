//! Version numbers and ranges of them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A release number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version {
    pub major: u16,
    pub minor: u16,
    pub patch: u16,
}

impl Version {
    /// The patch number of a Kubernetes branch with all its backports.
    pub const BRANCH: u16 = u16::MAX;
    /// JobSet's untagged v1alpha1 commit, which sorts before 0.2.0.
    pub const JOBSET_ALPHA: Self = Self::new(0, 1, Self::BRANCH);
    const JOBSET_ALPHA_NAME: &str = "93bd85c7";

    pub const fn new(major: u16, minor: u16, patch: u16) -> Self {
        Self { major, minor, patch }
    }

    /// Reads `1.34.3` or `1.34`, with or without a `v`. A missing patch number becomes `patch`.
    pub(super) fn parse(text: &str, patch: u16) -> Option<Self> {
        if text == Self::JOBSET_ALPHA_NAME {
            return Some(Self::JOBSET_ALPHA);
        }
        let numbers = text.strip_prefix('v').unwrap_or(text).split('.').map(|number| number.parse().ok());
        match numbers.collect::<Option<Vec<u16>>>()?[..] {
            [major, minor] => Some(Self::new(major, minor, patch)),
            [major, minor, patch] => Some(Self::new(major, minor, patch)),
            _ => None,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::JOBSET_ALPHA => f.write_str(Self::JOBSET_ALPHA_NAME),
            Self { major, minor, patch: Self::BRANCH } => write!(f, "{major}.{minor}"),
            Self { major, minor, patch } => write!(f, "{major}.{minor}.{patch}"),
        }
    }
}

/// A set of versions, written as a list of Rust ranges: `..0.8.2`, `0.12..=0.13.6, 0.14.0..0.14.2`, `1.35`, `..`.
///
/// `1.35` alone, or after `..=`, is that whole branch.
#[derive(Clone, Debug, Default)]
pub struct Range(Vec<(Version, std::ops::Bound<Version>)>);

impl Range {
    pub fn contains(&self, version: Version) -> bool {
        use std::ops::{Bound::Included, RangeBounds};
        self.0.iter().any(|&(first, end)| (Included(first), end).contains(&version))
    }

    /// The versions at which membership may change.
    pub(super) fn bounds(&self) -> impl Iterator<Item = Version> {
        use std::ops::Bound::{Excluded, Included, Unbounded};
        self.0.iter().flat_map(|&(first, end)| match end {
            Included(last) | Excluded(last) => [first, last],
            Unbounded => [first, first],
        })
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use std::ops::Bound::{Excluded, Included, Unbounded};
        let span = |part: &str| {
            let (first, end) = match part.split_once("..") {
                None => (part, Included(Version::parse(part, Version::BRANCH)?)),
                Some((first, "")) => (first, Unbounded),
                Some((first, end)) => match end.strip_prefix('=') {
                    Some(last) => (first, Included(Version::parse(last, Version::BRANCH)?)),
                    None => (first, Excluded(Version::parse(end, 0)?)),
                },
            };
            Some((if first.is_empty() { Version::default() } else { Version::parse(first, 0)? }, end))
        };
        let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
        let spans = parts.map(span).collect::<Option<_>>();
        spans.map(Self).ok_or_else(|| format!("{text:?} is not a range of releases such as \"0.12..0.13.7, 0.14.1\""))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prop_assert, prop_assert_eq};

    use super::*;
    use crate::property;

    #[test]
    fn any_text_is_refused_or_is_the_union_of_its_spans() {
        const PIECES: [&str; 13] = ["0.12", "1.35", "0.14.1", "v", ".", "..", "..=", ",", " ", "9", "65535", "-", "é"];
        property::check(3_000, property::text_of(&PIECES, 7), |text| {
            let spans = Vec::from_iter(text.split(',').map(str::parse::<Range>));
            let Ok(range) = text.parse::<Range>() else {
                prop_assert!(spans.iter().any(Result::is_err));
                return Ok(());
            };
            for version in range.bounds() {
                prop_assert_eq!(range.contains(version), spans.iter().flatten().any(|it| it.contains(version)));
                prop_assert_eq!(Version::parse(&version.to_string(), Version::BRANCH), Some(version));
            }
            Ok(())
        });
    }
}
