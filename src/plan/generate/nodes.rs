//! The `Nodes` step: a site of blocks, racks and hosts, from one Node.

use crate::{
    api::{Condition, HOSTNAME, Node, Quantity, Str, Time, text},
    apiserver::formats,
    manifest::Document,
};

const MOST_NODES: u64 = 100_000;
const MOST_LEVELS: usize = 15;
/// The kubelet's default.
const PODS_PER_NODE: i64 = 110;

/// `levels` has, highest first, each level's label and how many of its domains lie in one of the level above.
///
/// Host 3 of rack 2 of block 1 is named `NAME-1-2-3`, and its rack is `rack-1-2` if that label ends in `rack`. Numbers
/// are padded with zeros, so that names sort as they count.
pub fn site(template: &[Document], levels: &[(String, u64)], hosts: u64) -> Result<Vec<Document>, String> {
    let (document, node) = match template {
        [only] => only.object.to::<Node>().map(|node| (only, completed(node))),
        _ => None,
    }
    .ok_or("the template of Nodes is one Node")?;
    let counts = Vec::from_iter(levels.iter().map(|(_, count)| *count).chain([hosts]));
    check(levels, &counts)?;
    let mut made = vec![(String::new(), node.clone())];
    for (at, count) in counts.into_iter().enumerate() {
        let width = count.to_string().len();
        let numbered =
            |(path, node): (String, Node)| (1..=count).map(move |n| (format!("{path}-{n:0width$}"), node.clone()));
        made = made.into_iter().flat_map(numbered).collect();
        let label = levels.get(at).map_or(HOSTNAME, |(label, _)| label);
        let stem = if label == HOSTNAME { &node.meta.name } else { label.rsplit('/').next().unwrap_or(label) };
        made.iter_mut().for_each(|(path, node)| node.meta.labels.insert(label, text!("{stem}{path}")));
    }
    let named = |(_, mut node): (String, Node)| {
        node.meta.name = node.meta.labels.value(HOSTNAME);
        Document { object: node.into(), ..document.clone() }
    };
    Ok(made.into_iter().map(named).collect())
}

fn check(levels: &[(String, u64)], counts: &[u64]) -> Result<(), String> {
    let total = counts.iter().fold(1, |total: u64, count| total.saturating_mul(*count));
    if total == 0 {
        return Err("Nodes needs counts above 0".into());
    } else if total > MOST_NODES || levels.len() > MOST_LEVELS {
        return Err(format!(
            "over the limit on generated Nodes: a step may make {MOST_NODES}, in {MOST_LEVELS} levels"
        ));
    }
    for (at, (label, _)) in levels.iter().enumerate() {
        if let Some(fault) = formats::qualified_name(label).first() {
            return Err(format!("the level {label:?} is not a label's key: {fault}"));
        } else if label == HOSTNAME {
            return Err(format!("{HOSTNAME} is always the last level; give its count as `hosts`"));
        } else if levels[..at].iter().any(|(earlier, _)| earlier == label) {
            return Err(format!("the level {label:?} is listed twice"));
        }
    }
    Ok(())
}

/// The template with a name, and with what a kubelet would report and nobody cares to write.
fn completed(template: &Node) -> Node {
    let mut node = template.clone();
    if node.meta.name.is_empty() {
        node.meta.name = Str::from("node");
    }
    let status = &mut node.status;
    if status.allocatable.is_empty() {
        status.allocatable = status.capacity.clone();
    }
    if !status.allocatable.contains("pods") {
        status.allocatable.insert("pods", Quantity::of("pods", PODS_PER_NODE));
    }
    if status.conditions.find("Ready").is_none() {
        status.conditions.push(Condition::new("Ready", true, "KubeletReady", "", Time::START.stamp()));
    }
    node
}
