//! The two spellings of a topology assignment: v1beta1's list of `domains`, and v1beta2's compact `slices`.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, json};

use super::{DomainAssignment, List, Str, TopologyAssignment, text};

/// The most domains of one assignment. A slice can claim any number in a few bytes.
const MOST_DOMAINS: usize = 100_000;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a mapping")]
struct Written {
    levels: List<Str>,
    domains: Vec<DomainAssignment>,
    slices: Vec<Slice>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Slice {
    domain_count: usize,
    values_per_level: Vec<Column<Str, Affixed>>,
    pod_counts: Column<i32, Vec<i32>>,
}

/// One value for all the domains of a slice, or one for each.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Column<One, Each> {
    Universal(One),
    Individual(Each),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Affixed {
    #[serde(skip_serializing_if = "String::is_empty")]
    prefix: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    suffix: String,
    roots: Vec<String>,
}

impl Slice {
    fn of(levels: usize, domains: &[DomainAssignment]) -> Self {
        let column = |level: usize| compact(&Vec::from_iter(domains.iter().map(|domain| domain.values[level])));
        let pod_counts = match Vec::from_iter(domains.iter().map(|domain| domain.count)) {
            counts if counts.iter().all(|count| *count == counts[0]) => Column::Universal(counts[0]),
            counts => Column::Individual(counts),
        };
        Self { domain_count: domains.len(), values_per_level: (0..levels).map(column).collect(), pod_counts }
    }

    fn expand(&self, into: &mut Vec<DomainAssignment>) -> Result<(), String> {
        let size = self.domain_count;
        if size > MOST_DOMAINS.saturating_sub(into.len()) {
            return Err(format!("over the limit on a topology assignment: it may have {MOST_DOMAINS} domains"));
        } else if matches!(&self.pod_counts, Column::Individual(counts) if counts.len() != size) {
            return Err("podCounts.individual must have length equal to domainCount".into());
        } else if self.values_per_level.iter().any(|it| matches!(it, Column::Individual(it) if it.roots.len() != size))
        {
            return Err("valuesPerLevel.individual, if set, must have roots of length equal to domainCount".into());
        }
        into.extend((0..size).map(|at| {
            let values = self.values_per_level.iter().map(|column| match column {
                Column::Universal(value) => *value,
                Column::Individual(Affixed { prefix, suffix, roots }) => text!("{prefix}{}{suffix}", roots[at]),
            });
            let count = match &self.pod_counts {
                Column::Universal(count) => *count,
                Column::Individual(counts) => counts[at],
            };
            DomainAssignment { values: values.collect(), count }
        }));
        Ok(())
    }
}

/// Takes out what all the values end with, and then what the rest all start with.
fn compact(values: &[Str]) -> Column<Str, Affixed> {
    let first = values[0].as_str();
    if values.iter().all(|value| *value == first) {
        return Column::Universal(values[0]);
    }
    let cuts = |text: &'static str| (0..=text.len()).filter(move |at| text.is_char_boundary(*at));
    let mut suffixes = cuts(first).map(|at| &first[at..]);
    let suffix = suffixes.find(|suffix| values.iter().all(|value| value.ends_with(suffix))).unwrap_or_default();
    let stems = Vec::from_iter(values.iter().map(|value| &value.as_str()[..value.len() - suffix.len()]));
    let mut prefixes = cuts(stems[0]).rev().map(|at| &first[..at]);
    let prefix = prefixes.find(|prefix| stems.iter().all(|stem| stem.starts_with(prefix))).unwrap_or_default();
    let roots = stems.iter().map(|stem| stem[prefix.len()..].to_owned()).collect();
    Column::Individual(Affixed { prefix: prefix.into(), suffix: suffix.into(), roots })
}

/// As v1beta2, in one slice.
impl Serialize for TopologyAssignment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let slices = Vec::from_iter(self.domains.chunks(MOST_DOMAINS).map(|it| Slice::of(self.levels.len(), it)));
        json!({"levels": self.levels, "slices": slices}).serialize(serializer)
    }
}

/// From either version.
impl<'de> Deserialize<'de> for TopologyAssignment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Written { levels, mut domains, slices } = Written::deserialize(deserializer)?;
        slices.iter().try_for_each(|slice| slice.expand(&mut domains)).map_err(de::Error::custom)?;
        if domains.iter().any(|domain| domain.values.len() != levels.len()) {
            return Err(de::Error::custom("each domain must have one value for each level"));
        }
        Ok(Self { levels, domains: domains.into() })
    }
}

/// Respells each assignment of a Workload as v1beta1 has it.
pub(super) fn list_domains(workload: &mut Value) {
    let pod_sets = workload.pointer_mut("/status/admission/podSetAssignments").and_then(Value::as_array_mut);
    for written in pod_sets.into_iter().flatten().filter_map(|pod_set| pod_set.get_mut("topologyAssignment")) {
        if let Ok(TopologyAssignment { levels, domains }) = TopologyAssignment::deserialize(&*written) {
            *written = json!({"levels": levels, "domains": domains});
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(names: &[&str]) -> TopologyAssignment {
        let domains = Vec::from_iter(names.iter().map(|name| json!({"values": [name], "count": name.len()})));
        serde_json::from_value(json!({"levels": ["host"], "domains": domains})).unwrap()
    }

    #[test]
    fn slices_take_out_the_common_ends_and_read_back_equal() {
        let values = json!([{"individual": {"prefix": "h-", "suffix": ".a", "roots": ["1", "2"]}}]);
        let slice = json!({"domainCount": 2, "valuesPerLevel": values, "podCounts": {"universal": 5}});
        assert_eq!(json!(hosts(&["h-1.a", "h-2.a"]))["slices"], json!([slice]));
        for names in [&[][..], &["a"], &["aa", "aaa"], &["ab", "abab", "b"], &["é", "è"]] {
            assert_eq!(serde_json::from_value::<TopologyAssignment>(json!(hosts(names))).unwrap(), hosts(names));
        }
    }

    #[test]
    fn a_slice_whose_lengths_disagree_or_that_is_huge_is_refused() {
        for (size, counts, cause) in
            [(2, json!({"individual": [1]}), "length"), (1 << 30, json!({"universal": 1}), "limit")]
        {
            let slice = json!({"domainCount": size, "valuesPerLevel": [{"universal": "a"}], "podCounts": counts});
            let read = serde_json::from_value::<TopologyAssignment>(json!({"levels": ["host"], "slices": [slice]}));
            assert!(read.unwrap_err().to_string().contains(cause));
        }
    }
}
