//! Lists of completion indexes, such as `0,1,3-5`.

fn ranges(list: &str) -> impl Iterator<Item = (i64, i64)> {
    list.split(',').filter_map(|part| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some((first.parse::<i32>().ok()?.into(), last.parse::<i32>().ok()?.into()))
    })
}

pub fn count(list: &str) -> i64 {
    ranges(list).map(|(first, last)| (last - first + 1).max(0)).sum()
}

/// How many indexes two lists share.
pub fn overlap(one: &str, other: &str) -> i64 {
    let shared = |(first, last): (i64, i64)| ranges(other).map(move |(from, to)| last.min(to) - first.max(from) + 1);
    ranges(one).flat_map(shared).filter(|length| *length > 0).sum()
}

pub fn contains(list: &str, index: i64) -> bool {
    ranges(list).any(|(first, last)| (first..=last).contains(&index))
}
