//! The strict reading of a list of completion indexes, such as `0,2-4`: `validateIndexesFormat`.

use std::ops::RangeInclusive;

type Run = RangeInclusive<i32>;

pub fn parse(list: &str, completions: i32) -> Result<Vec<Run>, String> {
    let mut runs: Vec<Run> = Vec::new();
    for fragment in list.split(',').filter(|_| !list.is_empty()) {
        let run = parse_run(fragment, completions)?;
        if let Some(previous) = runs.last() {
            ascending(*previous.end(), *run.start())?;
        }
        runs.push(run);
    }
    Ok(runs)
}

/// The lowest index that two lists share. A malformed list shares none.
pub fn overlap(a: &str, b: &str, completions: i32) -> Option<i32> {
    let (a, b) = (parse(a, completions).ok()?, parse(b, completions).ok()?);
    a.iter().find_map(|run| {
        let other = b.get(b.partition_point(|other| other.end() < run.start()))?;
        (other.start() <= run.end()).then(|| *run.start().max(other.start()))
    })
}

fn parse_run(fragment: &str, completions: i32) -> Result<Run, String> {
    let index = |text: &str| match text.parse::<i64>() {
        Err(_) => Err(format!("cannot convert string to integer for index: {text:?}")),
        Ok(index) if index >= completions.into() => Err(format!("too large index: {text:?}")),
        Ok(index) => Ok(index as i32),
    };
    match fragment.split_once('-') {
        None => index(fragment).map(|only| only..=only),
        Some((_, last)) if last.contains('-') => Err(format!(
            "the fragment {fragment:?} violates the requirement that an index interval can have at most two parts \
             separated by '-'"
        )),
        Some((first, last)) => {
            let (first, last) = (index(first)?, index(last)?);
            ascending(first, last).map(|()| first..=last)
        }
    }
}

fn ascending(previous: i32, current: i32) -> Result<(), String> {
    if previous < current {
        Ok(())
    } else {
        Err(format!("non-increasing order, previous: {previous}, current: {current}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_must_ascend_and_stay_below_completions() {
        assert_eq!(parse("0,2-4", 5), Ok(vec![0..=0, 2..=4]));
        for list in ["5", "1,0", "2-2", "0-2,2", "1-2-3", "-1", "1,", "x", "99999999999"] {
            assert!(parse(list, 5).is_err(), "{list}");
        }
    }

    #[test]
    fn an_overlap_is_reported_at_its_lowest_index() {
        assert_eq!(overlap("0,3-6", "1,2,5-8", 9), Some(5));
        assert_eq!(overlap("0,3-6", "1,2,7", 9), None);
    }
}
