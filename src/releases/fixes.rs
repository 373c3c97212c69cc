//! What the model makes of each bug fix in Kueue's changelogs, and which pull requests are cherry-picks of which.

use serde::Serialize;

use super::{Behaviour, Component};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FixAccount {
    Modelled,
    /// It changes no stored object and no request.
    NoEffect,
    /// It is in a part of Kueue that the model leaves out.
    LeftOut,
    /// It is in a part that is modelled, but the releases before and after it are alike there.
    NotModelled,
}

#[derive(Clone, Debug, Serialize)]
pub struct UpstreamFix {
    pub pr: u32,
    pub cherry_picks: Vec<u32>,
    /// Those whose changelog lists it.
    pub releases: Vec<&'static str>,
    pub account: FixAccount,
    /// The behaviours or feature gates that model it, or else the reason or the part.
    pub detail: &'static str,
}

fn rows(file: &'static str) -> impl Iterator<Item = &'static str> {
    file.lines().filter(|line| !line.starts_with('#'))
}

fn number(text: &str) -> u32 {
    text.parse().expect("the tables have well-formed numbers")
}

/// A pull request of Kueue's together with its cherry-picks, the original first.
pub fn kueue_pr_family(pr: u32) -> Vec<u32> {
    let mut families =
        rows(include_str!("kueue_cherry_picks.txt")).map(|row| Vec::from_iter(row.split(' ').map(number)));
    families.find(|family| family.contains(&pr)).unwrap_or_else(|| vec![pr])
}

pub fn kueue_fixes() -> impl Iterator<Item = UpstreamFix> {
    rows(include_str!("kueue_fixes.tsv")).map(|row| {
        let [pr, releases, account, detail] = Vec::from_iter(row.split('\t'))[..] else {
            panic!("{row} lacks a column")
        };
        let account = match account {
            "modelled" => FixAccount::Modelled,
            "no-effect" => FixAccount::NoEffect,
            "left-out" => FixAccount::LeftOut,
            "not-modelled" => FixAccount::NotModelled,
            other => panic!("{other} is no account of a fix"),
        };
        let cherry_picks = kueue_pr_family(number(pr)).split_off(1);
        UpstreamFix { pr: number(pr), cherry_picks, releases: releases.split(' ').collect(), account, detail }
    })
}

impl UpstreamFix {
    pub fn is_modelled_by(&self, name: &str) -> bool {
        self.account == FixAccount::Modelled && self.detail.split(' ').any(|own| own == name)
    }
}

impl Behaviour {
    /// Whether it cites a pull request of its component's, or for Kueue one of which that is a cherry-pick.
    pub fn cites(&self, pr: u32) -> bool {
        let family = if self.component == Component::Kueue { kueue_pr_family(pr) } else { vec![pr] };
        self.upstream.split(", ").filter_map(|it| it.split_once('#')).any(|(_, cited)| family.contains(&number(cited)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::releases::{Release, behaviours, gates};

    #[test]
    fn a_modelled_fix_names_switches_that_exist_and_that_the_model_reads() {
        for fix in kueue_fixes().filter(|fix| fix.account == FixAccount::Modelled) {
            for name in fix.detail.split(' ') {
                let is_gate = gates(Component::Kueue).any(|gate| gate.name == name && gate.modelled);
                assert!(is_gate || behaviours().any(|it| it.name == name), "kueue#{} names {name}", fix.pr);
            }
        }
    }

    #[test]
    fn a_fix_that_only_the_newest_patch_lists_changes_its_behaviour_there() {
        let at = |text| Release::new(Component::Kueue, Component::Kueue.version(text).unwrap());
        let (before, after) = (at("0.19.2"), at("0.19.3"));
        for fix in kueue_fixes().filter(|fix| fix.releases.contains(&"0.19.3")) {
            for it in behaviours().filter(|it| fix.is_modelled_by(it.name)) {
                assert_ne!(before.has_behaviour(it), after.has_behaviour(it), "{}", it.name);
            }
        }
    }

    #[test]
    fn a_cherry_pick_leads_to_its_original() {
        assert_eq!(kueue_pr_family(14879)[0], 14874);
        assert!(behaviours().any(|it| it.name == "reactivation-ignored-after-cause" && it.cites(14879)));
    }
}
