//! The `Queues` step: named or numbered copies of some objects that refer to one another.

use rustc_hash::FxHashSet;

use super::MOST_QUEUE_OBJECTS;
use crate::{
    api::{Kind, Object, Str, Typed, text},
    manifest::Document,
};

/// Leaves room for a template's name in the 63 characters of a label.
const LONGEST_SUFFIX: usize = 36;

/// Each tenant's name as the end of an object's name. Those that would be alike are numbered.
pub fn suffixes(tenants: &[String]) -> Vec<String> {
    let mut taken = FxHashSet::default();
    let suffix = |tenant: &String| {
        let words = tenant.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut stem = Vec::from_iter(words).join("-").to_lowercase();
        stem.truncate(LONGEST_SUFFIX);
        let stem = if stem.is_empty() { "tenant" } else { stem.trim_end_matches('-') };
        let numbered = (taken.len() + 1..).map(|number| format!("{stem}-{number}"));
        [stem.to_owned(), format!("{stem}-2")]
            .into_iter()
            .chain(numbered)
            .find(|name| taken.insert(name.clone()))
            .unwrap_or_default()
    };
    tenants.iter().map(suffix).collect()
}

/// Copy `n` has a dash and `suffix(n)` after each name, and its references within the template follow. Cohorts
/// take equal runs of copies, and are numbered. Objects that queues share, such as flavors, are made once.
pub fn copies(
    template: &[Document],
    count: u64,
    suffix: impl Fn(u64) -> String,
    cohorts: Option<u64>,
) -> Result<Vec<Document>, String> {
    let named = |kind| template.iter().filter(move |it| it.object.kind() == kind).map(|it| it.object.meta().name);
    if count.saturating_mul(template.len() as u64) > MOST_QUEUE_OBJECTS {
        return Err(format!("over the limit on generated queues: a step may make {MOST_QUEUE_OBJECTS} objects"));
    }
    if count == 0 || named(Kind::ClusterQueue).chain(named(Kind::LocalQueue)).next().is_none() {
        return Err("Queues needs a count above 0, and a template with a ClusterQueue or a LocalQueue".into());
    }
    if cohorts.is_some_and(|cohorts| !(1..=count).contains(&cohorts)) {
        return Err(format!("{count} queues make from 1 to {count} cohorts"));
    }
    let (mut documents, mut last_cohort) = (Vec::new(), None);
    for number in 1..=count {
        let cohort = cohorts.map(|cohorts| (number - 1) * cohorts / count + 1);
        let own =
            |kind, name: Str| if named(kind).any(|it| it == name) { text!("{name}-{}", suffix(number)) } else { name };
        let grouped = |name: Str| match cohort {
            Some(cohort) => text!("{}-{cohort}", if name.is_empty() { "cohort" } else { &name }),
            None => name,
        };
        for document in template {
            let (mut object, key) = (document.object.clone(), document.object.key());
            let namespace = own(Kind::Namespace, key.namespace);
            let name = match key.kind {
                Kind::Namespace | Kind::ClusterQueue | Kind::LocalQueue => own(key.kind, key.name),
                Kind::Cohort if number == 1 || cohort != last_cohort => grouped(key.name),
                _ if number == 1 || namespace != key.namespace => key.name,
                _ => continue,
            };
            (object.meta_mut().namespace, object.meta_mut().name) = (namespace, name);
            match &mut object {
                Object::ClusterQueue(queue) => queue.spec.cohort_name = grouped(queue.spec.cohort_name),
                Object::LocalQueue(it) => it.spec.cluster_queue = own(Kind::ClusterQueue, it.spec.cluster_queue),
                _ => {}
            }
            documents.push(Document { object, ..document.clone() });
        }
        last_cohort = cohort;
    }
    Ok(documents)
}
