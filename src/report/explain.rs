//! Why the jobs of a dump wait, and what would become of new ones.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::{
    known::ShippedFinding,
    render::{Block, Document, Report, Tone, junit::Case, plural},
    run::Subject,
};
use crate::{
    api::{Key, Str},
    explain::{Cause, JobState},
    play::Verdict,
    scenario::format::is_default,
    triage::{Dump, MOST_TRIED, Placed, Remedy, Stuck, Submitted},
};

/// Without `--full`, this many jobs and gaps are shown.
const MOST_JOBS: usize = MOST_TRIED;
const MOST_GAPS: usize = 10;

#[derive(Serialize)]
pub struct ExplainReport {
    format: u32,
    cluster: BTreeMap<String, String>,
    settings: Vec<String>,
    /// The dump or the model lacks something on which an answer depends.
    pub inconclusive: bool,
    /// How many of the jobs that were looked at are running, and how many have ended or ask for nothing.
    running: usize,
    over: usize,
    waiting: Vec<Explained>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    submitted: Vec<Forecast>,
    assumptions: Vec<String>,
    gaps: Vec<String>,
    #[serde(skip)]
    setting: String,
}

#[derive(Serialize)]
struct Explained {
    object: String,
    message: String,
    cause: &'static str,
    /// The job of a Workload that is listed in its place.
    #[serde(skip_serializing_if = "is_default")]
    owner: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    kueue_says: Str,
    starts_in_model: bool,
    /// Absent if none were tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    remedies: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    findings: Vec<ShippedFinding>,
}

#[derive(Serialize)]
struct Forecast {
    object: String,
    /// `starts`, `waits`, `refused` or `ends`.
    outcome: &'static str,
    message: String,
    admitted: bool,
    #[serde(skip_serializing_if = "is_default")]
    cluster_queue: Option<Str>,
    /// By pod set and resource.
    #[serde(skip_serializing_if = "is_default")]
    flavors: BTreeMap<Str, BTreeMap<Str, Str>>,
    #[serde(skip_serializing_if = "is_default")]
    borrows_from: Option<Str>,
    preempts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedies: Option<Vec<String>>,
}

fn cost(victims: &[Key]) -> String {
    if victims.is_empty() { String::new() } else { format!(", at the cost of {}", victims.iter().join(", ")) }
}

fn remedies(remedies: Option<Vec<Remedy>>) -> Option<Vec<String>> {
    let words = |it: Remedy| format!("starts if {}{}", it.conditions.join(", and "), cost(&it.victims));
    remedies.map(|all| all.into_iter().map(words).collect())
}

fn remedy_lines(remedies: Option<&Vec<String>>) -> Vec<String> {
    match remedies {
        Some(all) if all.is_empty() => vec!["No change that was tried in the model starts it.".into()],
        all => all.into_iter().flatten().map(|remedy| format!("It {remedy}.")).collect(),
    }
}

/// A message as a sentence.
fn sentence(message: &str) -> String {
    let is_name = message.split(' ').next().is_some_and(|word| word.contains('/') || word.contains(char::is_uppercase));
    let (first, rest) = message.split_at(message.chars().next().filter(|_| !is_name).map_or(0, char::len_utf8));
    format!("{}{rest}{}", first.to_uppercase(), if message.ends_with(['?', '.']) { "" } else { "." })
}

impl Explained {
    fn new(dump: &Dump, stuck: Stuck, findings: Vec<ShippedFinding>) -> Self {
        let forecast = stuck
            .starts_in_model
            .as_ref()
            .map(|victims| format!("; the model would admit and start it{}", cost(victims)));
        let cause =
            if matches!(stuck.cause, Cause::NotAdmitted(_)) { Cause::NotAdmitted(Str::EMPTY) } else { stuck.cause };
        Self {
            object: stuck.job.to_string(),
            message: cause.to_string() + forecast.as_deref().unwrap_or_default(),
            cause: cause.name(),
            owner: dump.owners.get(&stuck.job).map(Key::to_string),
            kueue_says: stuck.said,
            starts_in_model: forecast.is_some(),
            remedies: remedies(stuck.remedies),
            findings,
        }
    }

    fn document<'a>(&self, has_gaps: bool) -> Document<'a> {
        let mut lines = remedy_lines(self.remedies.as_ref());
        if self.starts_in_model {
            let gaps = if has_gaps { "something that the model leaves out holds it back, " } else { "" };
            lines.push(format!(
                "The model's controllers start afresh. So the dump was taken in mid-step, {gaps}an assumption below is \
                 wrong, or a controller is down or has lost track of the job. In the last case a restart would start it."
            ));
        }
        lines.extend(self.findings.iter().map(|it| format!("It fits {}", it.describe())));
        lines.extend((!self.kueue_says.is_empty()).then(|| format!("Kueue says: {}", self.kueue_says)));
        let name = self.owner.iter().fold(self.object.clone(), |name, owner| format!("{name}, of {owner}"));
        let head = [Block::Heading(Tone::Warning.on(name)), Block::paragraph(sentence(&self.message))];
        head.into_iter().chain((!lines.is_empty()).then_some(Block::List(lines))).collect()
    }
}

fn place(Placed { queue, pod_sets, borrows_from }: &Placed) -> String {
    let flavors = pod_sets.iter().flat_map(|set| set.flavors.values()).unique().join(" and ");
    let partial = pod_sets.iter().filter(|set| set.admitted < set.count);
    let details = [(!flavors.is_empty()).then(|| format!(" on the flavor {flavors}"))]
        .into_iter()
        .chain(partial.map(|set| Some(format!(", with {} of the {} Pods of {}", set.admitted, set.count, set.name))))
        .chain([borrows_from.map(|cohort| format!(", borrowing from the cohort {cohort}"))]);
    format!("clusterqueue/{queue}{}", String::from_iter(details.flatten()))
}

impl Forecast {
    fn new(Submitted { job, state, placed, victims, remedies: tried }: Submitted) -> Self {
        let cost = if victims.is_empty() { ", and preempts nothing".into() } else { cost(&victims) };
        let (outcome, message) = match (&state, placed.as_ref().map(place)) {
            (Err(error), _) => ("refused", format!("it would be refused with {}: {error}", error.code())),
            (Ok(JobState::Running), Some(place)) => ("starts", format!("it would be admitted to {place}{cost}")),
            (Ok(JobState::Running), None) => ("starts", "it would start without going through any queue".into()),
            (Ok(JobState::Waiting(cause)), Some(place)) => {
                ("waits", format!("it would get quota in {place}{cost}, and then wait: {cause}"))
            }
            (Ok(JobState::Waiting(cause)), None) => ("waits", format!("it would not be admitted: {cause}")),
            (Ok(JobState::Over), _) => ("ends", "it would end at once, or asks for no Pods".into()),
        };
        Self {
            object: job.to_string(),
            outcome,
            message,
            admitted: outcome == "starts" && placed.is_some(),
            cluster_queue: placed.as_ref().map(|it| it.queue),
            borrows_from: placed.as_ref().and_then(|it| it.borrows_from),
            flavors: placed.into_iter().flat_map(|it| it.pod_sets).map(|set| (set.name, set.flavors)).collect(),
            preempts: victims.iter().map(Key::to_string).collect(),
            remedies: remedies(tried),
        }
    }

    fn document<'a>(&self) -> Document<'a> {
        let tone = if self.outcome == "starts" { Tone::Good } else { Tone::Warning };
        let lines = remedy_lines(self.remedies.as_ref());
        let head = [
            Block::Heading(tone.on(format!("{}, if submitted", self.object))),
            Block::paragraph(sentence(&self.message)),
        ];
        head.into_iter().chain((!lines.is_empty()).then_some(Block::List(lines))).collect()
    }
}

impl ExplainReport {
    /// `states` are those of all the jobs that were looked at.
    pub fn new(
        dump: &Dump,
        states: &[JobState],
        stuck: Vec<(Stuck, Vec<ShippedFinding>)>,
        submitted: Vec<Submitted>,
        is_at_rest: bool,
    ) -> Self {
        let (subject, mut gaps) = (Subject::new(&dump.plan), dump.gaps.clone());
        gaps.extend((!is_at_rest).then(|| {
            "the model's controllers do not come to rest, as in a loop; `reconsim init --from` and `run` show why"
                .into()
        }));
        let is_undumped = |cause: &Cause| matches!(cause, Cause::NotDumped(_));
        let is_open = |it: &Stuck| is_undumped(&it.cause) || !gaps.is_empty() && it.traits.is_some();
        let inconclusive = match &submitted[..] {
            [] => stuck.iter().any(|(it, _)| is_open(it)),
            all => {
                !gaps.is_empty()
                    || all.iter().any(|it| matches!(&it.state, Ok(JobState::Waiting(it)) if is_undumped(it)))
            }
        };
        Self {
            setting: subject.setting(),
            format: subject.format,
            cluster: subject.cluster,
            settings: subject.settings,
            inconclusive: inconclusive || !is_at_rest,
            running: states.iter().filter(|it| matches!(it, JobState::Running)).count(),
            over: states.iter().filter(|it| matches!(it, JobState::Over)).count(),
            waiting: stuck.into_iter().map(|(stuck, findings)| Explained::new(dump, stuck, findings)).collect(),
            submitted: submitted.into_iter().map(Forecast::new).collect(),
            assumptions: dump.assumptions.clone(),
            gaps,
        }
    }

    fn title<'a>(&self) -> Block<'a> {
        let counts = [(self.running, "running"), (self.over, "ended or idle")].into_iter().filter(|it| it.0 > 0);
        let others = String::from_iter(counts.map(|(count, state)| format!(", {count} {state}")));
        let tone = if self.waiting.is_empty() && !self.inconclusive { Tone::Good } else { Tone::Warning };
        let doubt = if self.inconclusive { "; inconclusive" } else { "" };
        let verdict = tone.on(format!("{} waiting{others}{doubt}", plural(self.waiting.len(), "job")));
        Block::Title { name: "dump".into(), verdict, detail: self.setting.clone() }
    }
}

impl Report for ExplainReport {
    fn document(&self, is_full: bool) -> Document<'_> {
        let mut document = vec![self.title()];
        document.extend(self.submitted.iter().flat_map(Forecast::document));
        let shown = match (is_full, self.submitted.is_empty()) {
            (true, _) => usize::MAX,
            (false, true) => MOST_JOBS,
            (false, false) => 0,
        };
        // Those with something to say beyond their cause are shown first.
        let jobs = self
            .waiting
            .iter()
            .sorted_by_key(|it| it.cause == "no-quota" && it.remedies.is_none() && !it.starts_in_model);
        document.extend(jobs.take(shown).flat_map(|it| it.document(!self.gaps.is_empty())));
        let most = if is_full { usize::MAX } else { MOST_GAPS };
        for (heading, lines) in [("Not modelled", &self.gaps), ("Assumed", &self.assumptions)] {
            let rest = lines
                .len()
                .checked_sub(most)
                .filter(|rest| *rest > 0)
                .map(|rest| format!("And {rest} more, which --full shows."));
            let list = Block::List(lines.iter().take(most).cloned().chain(rest).collect());
            document.extend([Block::heading(heading), list].into_iter().filter(|_| !lines.is_empty()));
        }
        let hidden = self.waiting.len().saturating_sub(shown);
        document.extend((hidden > 0).then(|| {
            Block::Footnote(format!(
                "--full also shows {}. Name one to have its remedies tried.",
                plural(hidden, "waiting job")
            ))
        }));
        document
    }

    fn cases(&self) -> Vec<Case> {
        let verdict = if self.inconclusive { Verdict::Inconclusive } else { Verdict::Violated };
        let waiting = self.waiting.iter().filter(|_| self.submitted.is_empty());
        let waiting = waiting.map(|it| Case::new(&it.object, verdict, Some(it.message.clone()), &it.document(false)));
        let submitted = self.submitted.iter().map(|it| {
            let problem = (it.outcome != "starts" || self.inconclusive).then(|| it.message.clone());
            Case::new(&it.object, verdict, problem, &it.document())
        });
        waiting.chain(submitted).collect()
    }
}
