//! Recognises a finding as one of those under scenarios/findings, by playing the likely ones and comparing causes.

use std::{path::PathBuf, sync::Arc};

use regex::Regex;

use super::{inputs, shipped};
use crate::{
    explore::{FindingCause, Schedule, Stop, Witness, follow},
    plan::Plan,
    report::known::ShippedFinding,
    scenario::{Settings, settings, source::Source},
};

/// The shipped findings that have the same cause as one that a schedule shows.
pub fn recognise(plan: &Arc<Plan>, schedule: &Schedule, cause: &FindingCause, stop: Stop) -> Vec<ShippedFinding> {
    // An old or planted bug can do the same harm by the same write, but it goes with the releases of the shipped one.
    // Most shipped ones have the same releases, so this rules them out together.
    let mut tried = Vec::<(Settings, bool)>::new();
    let mut outlives = |shipped: &Plan| {
        let Some(settings) = releases_of(plan, shipped) else { return false };
        tried.iter().find(|(known, _)| *known == settings).map(|(_, shows)| *shows).unwrap_or_else(|| {
            let shows =
                Plan::new(&plan.scenario, &settings).is_ok_and(|moved| has_cause(&moved, schedule, cause, stop));
            tried.push((settings, shows));
            shows
        })
    };
    let is_match = |name: &&str| {
        let mut shipped = [witness, scenario].into_iter().filter_map(|open| open(name));
        shipped.any(|(plan, schedule)| outlives(&plan) && has_cause(&plan, &schedule, cause, stop))
    };
    candidates(cause).into_iter().filter(is_match).filter_map(describe).collect()
}

/// The schedule is a shrunk one.
fn has_cause(plan: &Arc<Plan>, schedule: &Schedule, cause: &FindingCause, stop: Stop) -> bool {
    let violations = follow(plan, schedule, &mut stop.watcher()).outcome.violations;
    let alike = violations.iter().filter(|it| it.invariant == cause.invariant && it.signature.ends_with(&cause.check));
    alike.map(|it| FindingCause::of(plan, it, schedule, stop)).any(|own| own.covers(cause) || cause.covers(&own))
}

/// The findings to which signatures.txt traces the symptom.
fn candidates(cause: &FindingCause) -> Vec<&'static str> {
    let signature = format!("{}: {}", cause.invariant, cause.check);
    let fits = |glob: &str| {
        // A pattern takes longer to compile than a schedule to play.
        glob.split('*').all(|part| signature.contains(part))
            && Regex::new(&format!("^{}$", regex::escape(glob).replace(r"\*", ".*")))
                .is_ok_and(|it| it.is_match(&signature))
    };
    let rows =
        shipped::text("findings/signatures.txt").unwrap_or_default().lines().filter_map(|it| it.split_once(" => "));
    let rows = rows.filter(|(glob, _)| glob.starts_with('*') || glob.starts_with(&cause.invariant));
    let mut names = Vec::from_iter(rows.filter(|(glob, _)| fits(glob)).flat_map(|(_, names)| names.split_whitespace()));
    names.sort_unstable();
    names.dedup();
    names
}

fn path(name: &str) -> PathBuf {
    format!("builtin:findings/{name}").into()
}

fn witness(name: &str) -> Option<(Arc<Plan>, Schedule)> {
    let text = shipped::text(&format!("findings/{name}.witness.ron"))?;
    let source = Source::new(&format!("{}.witness", path(name).display()), text);
    let witness = Witness::read(&source).ok()?;
    Some((witness.plan(&source.path, &Settings::default()).ok()?, witness.schedule()))
}

pub fn scenario(name: &str) -> Option<(Arc<Plan>, Schedule)> {
    Some((Plan::new(&inputs::scenario(&path(name)).ok()?, &Settings::default()).ok()?, Schedule::default()))
}

/// A plan with the versions and the behaviours that another has.
pub fn on_releases_of(plan: &Plan, other: &Plan) -> Option<Arc<Plan>> {
    Plan::new(&plan.scenario, &releases_of(plan, other)?).ok()
}

fn releases_of(plan: &Plan, other: &Plan) -> Option<Settings> {
    let (mut settings, file) = (plan.settings.clone(), &plan.scenario.file);
    let shared = other.versions().filter(|(component, _)| plan.versions().any(|(own, _)| own == *component));
    settings.set.extend(shared.map(|(component, version)| (component.to_string(), version)));
    for name in file.with.iter().chain(&file.without).chain(plan.settings.behaviours.keys()) {
        let behaviour = settings::behaviour(name).ok()?;
        let mut releases = other.programs.iter().map(|program| &program.release);
        let release = releases.find(|release| release.component == behaviour.component);
        settings.behaviours.extend(release.map(|release| (name.clone(), release.has_behaviour(behaviour))));
    }
    Some(settings)
}

/// Reads a finding's row of the README, and the links in the last section of its page.
pub fn describe(name: &str) -> Option<ShippedFinding> {
    let link = format!("]({name}.md) |");
    let mut rows = shipped::text("findings/README.md")?.lines().filter_map(|row| row.strip_prefix("| ["));
    let (title, cells) = rows.find_map(|row| row.split_once(&link))?;
    let upstream = cells.trim_end().trim_end_matches('|').rsplit('|').next()?.trim();
    let (_, section) = shipped::text(&format!("findings/{name}.md"))?.split_once("## Upstream")?;
    let targets = section.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    // A page that found no report may still cite what is related.
    let links = targets.filter(|target| target.starts_with("https://") && upstream != "none found").map(Into::into);
    let scenario = path(name).display().to_string();
    Some(ShippedFinding { scenario, title: title.into(), upstream: upstream.into(), links: links.collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_traced_finding_has_its_row_and_a_link_if_upstream_knows_it() {
        let rows = shipped::text("findings/signatures.txt").unwrap().lines().filter_map(|it| it.split_once(" => "));
        for name in rows.flat_map(|(_, names)| names.split_whitespace()) {
            let described = describe(name).unwrap_or_else(|| panic!("{name} lacks its row or its Upstream section"));
            assert!(described.upstream != "known" || !described.links.is_empty(), "{name}");
        }
    }
}
