//! Sets of completion indexes, kept as runs so that their size does not follow `completions`: `orderedIntervals`.

use std::{fmt, ops::Range};

/// Ascending runs that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Intervals(Vec<Range<i32>>);

impl Intervals {
    /// Reads a list such as `0,1,3-5`, skipping what is malformed or not below `completions`.
    pub fn parse(list: &str, completions: i32) -> Self {
        let run = |fragment: &str| {
            let (first, last) = fragment.split_once('-').unwrap_or((fragment, fragment));
            Some(first.parse().ok()?..last.parse::<i32>().ok()?.saturating_add(1).min(completions))
        };
        Self::of(list.split(',').filter_map(run).collect())
    }

    fn of(mut runs: Vec<Range<i32>>) -> Self {
        runs.retain(|run| !run.is_empty());
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(runs)
    }

    /// Each index must be below `completions`.
    pub fn with(&self, indexes: impl Iterator<Item = i32>) -> Self {
        Self::of(self.0.iter().cloned().chain(indexes.map(|index| index..index + 1)).collect())
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::of([&self.0[..], &other.0].concat())
    }

    pub fn count(&self) -> i32 {
        self.0.iter().map(|run| run.end - run.start).sum()
    }

    pub fn contains(&self, index: i32) -> bool {
        self.0.get(self.0.partition_point(|run| run.end <= index)).is_some_and(|run| run.contains(&index))
    }

    /// The indexes below `completions` that are not in the set, lowest first.
    pub fn missing(&self, completions: i32) -> impl Iterator<Item = i32> {
        let starts = [0].into_iter().chain(self.0.iter().map(|run| run.end));
        starts.zip(self.0.iter().map(|run| run.start).chain([completions])).flat_map(|(start, end)| start..end)
    }
}

/// Only a run of three or more is written with a dash.
impl fmt::Display for Intervals {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (at, run) in self.0.iter().enumerate() {
            write!(f, "{}{}", if at == 0 { "" } else { "," }, run.start)?;
            match run.len() {
                1 => {}
                2 => write!(f, ",{}", run.end - 1)?,
                _ => write!(f, "-{}", run.end - 1)?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_join_and_only_three_or_more_take_a_dash() {
        assert_eq!(Intervals::parse("0,3,5", 9).with([4, 1, 8].into_iter()).to_string(), "0,1,3-5,8");
    }

    #[test]
    fn scaling_down_discards_high_indexes() {
        assert_eq!(Intervals::parse("0,2-6,8", 4).to_string(), "0,2,3");
    }

    #[test]
    fn huge_sets_are_not_enumerated() {
        let set = Intervals::parse("1-2147483645,x,2147483647", i32::MAX);
        assert_eq!(set.count(), i32::MAX - 2);
        assert_eq!(Vec::from_iter(set.missing(i32::MAX)), [0, i32::MAX - 1]);
        assert!(set.contains(7) && !set.contains(0));
    }
}
