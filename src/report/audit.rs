//! The result of reading an audit log: that of a run, less what a log cannot show.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    measure::Measured,
    queueing,
    render::{Block, Document, Report, Table, junit::Case, plural},
    run::RunReport,
    story::StoryLine,
    tables,
};
use crate::{
    api::Kind,
    audit::{Census, POLICY_RULE},
    events::Evidence,
    judge::Unjudged,
    play::{Review, Reviewed, Verdict},
    scenario::budget::Metric,
};

#[derive(Serialize)]
pub struct AuditReport {
    #[serde(flatten)]
    pub run: RunReport,
    log: LogSummary,
}

#[derive(Serialize)]
struct LogSummary {
    /// Of any stage, verb and resource.
    entries: u64,
    unreadable: u64,
    /// When the first and the last request that are counted took effect.
    began: Option<String>,
    ended: Option<String>,
    /// The component that each user who wrote a modelled kind was taken for.
    users: BTreeMap<String, String>,
    /// The rule that the audit policy would need for more to be judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    policy_rule: Option<&'static str>,
}

/// What a log lacks for counting a metric, if anything.
fn lack(metric: Metric, census: &Census, evidence: &[Evidence]) -> Option<Evidence> {
    let needed = match metric {
        Metric::Requests | Metric::Conflicts | Metric::Denials | Metric::WorkRequests => return None,
        Metric::Writes | Metric::EmptyWrites => return (!census.unanswered.is_empty()).then_some(Evidence::Objects),
        Metric::Evictions => Evidence::Workloads,
        Metric::PodsKilled | Metric::PodSecondsLost => Evidence::Pods,
        _ => Evidence::Memory,
    };
    (!evidence.contains(&needed)).then_some(needed)
}

/// Why the log cannot show that the invariants hold, or cannot show it of Pods.
fn shortcoming(census: &Census, evidence: &[Evidence], hole: Option<&str>) -> Option<String> {
    let is_judged = |kind: &&Kind| kind.is_work() || kind.is_custom();
    let kinds = Vec::from_iter(census.unanswered.iter().filter(is_judged).map(|kind| kind.plural())).join(", ");
    let level = if census.bodiless.iter().any(|kind| is_judged(&kind)) { "Metadata" } else { "Request" };
    let lacking = match hole {
        _ if census.kinds.is_empty() => "the log has no write of a job, a Pod, a Workload or a queue".into(),
        _ if !kinds.is_empty() => format!(
            "the log has writes of {kinds} at the level {level}, so updates and patches of those are counted as neither \
             effective nor empty"
        ),
        Some(hole) => {
            return Some(format!("some writes are missing from the log, so few invariants are judged: {hole}"));
        }
        None if !evidence.contains(&Evidence::Objects) => {
            "the log has Kueue's writes of jobs, and none of Workloads".into()
        }
        None if census.kinds.contains_key(&Kind::Pod) && !evidence.contains(&Evidence::Pods) => {
            "the log does not have both the creation of Pods and their statuses".into()
        }
        None => return None,
    };
    Some(format!("{lacking}. To judge more, begin the audit policy with this rule: {POLICY_RULE}"))
}

impl AuditReport {
    /// There is a story for each finding of the judge.
    pub fn new(review: &Review, reviewed: Reviewed, measured: Measured, stories: Vec<Vec<StoryLine>>) -> Self {
        let (Reviewed { outcome, found, hole, mut redactor }, census) = (reviewed, &review.log.census);
        let mut run = RunReport::new(review.plan, &outcome, measured);
        for (shown, violation) in run.violations.iter_mut().zip(&outcome.violations) {
            shown.story = found.iter().position(|it| it == violation).map(|at| stories[at].clone()).unwrap_or_default();
        }
        let shortcoming = shortcoming(census, outcome.evidence, hole.as_deref());
        let policy_rule = Some(POLICY_RULE).filter(|rule| shortcoming.as_ref().is_some_and(|it| it.ends_with(rule)));
        run.caveats.warnings.extend(shortcoming);
        if run.verdict == Verdict::Holds && !outcome.evidence.contains(&Evidence::Objects) {
            (run.verdict, run.as_expected) = (Verdict::Inconclusive, false);
        }
        run.spend(review.plan);
        let lack = |metric| lack(metric, census, outcome.evidence);
        for spent in run.budgets.extract_if(.., |spent| lack(spent.metric).is_some()) {
            let part = format!("{}: {}", spent.row, spent.metric.name());
            run.not_judged.push(Unjudged {
                invariant: "budget".into(),
                part,
                lacks: Vec::from_iter(lack(spent.metric)),
            });
            if run.verdict == Verdict::Holds {
                (run.verdict, run.as_expected) = (Verdict::Inconclusive, false);
            }
        }
        let (began, ended) = review.log.span().map(|(a, b)| (a.stamp().to_string(), b.stamp().to_string())).unzip();
        let users = census.users.iter().map(|(user, component)| (redactor.user(user), component.to_string())).collect();
        Self {
            run,
            log: LogSummary {
                entries: census.entries,
                unreadable: census.unreadable,
                began,
                ended,
                users,
                policy_rule,
            },
        }
    }

    /// The many checks that no log allows, in a line for each thing that it lacks.
    fn unjudged<'a>(&self) -> Document<'a> {
        let mut by_lack = BTreeMap::<Evidence, Vec<String>>::new();
        for Unjudged { invariant, part, lacks } in &self.run.not_judged {
            let name = match invariant.as_str() {
                _ if part.is_empty() => invariant.clone(),
                "budget" => format!("the budget on {part}"),
                _ => format!("{invariant} in part"),
            };
            let names = by_lack.entry(lacks[0]).or_default();
            names.extend((!names.contains(&name)).then_some(name));
        }
        let lines =
            by_lack.iter().map(|(lack, names)| format!("It does not show {}: {}", lack.describe(), names.join(", ")));
        vec![Block::heading("Not judged from this log"), Block::List(lines.collect())]
    }
}

impl Report for AuditReport {
    fn document(&self, is_full: bool) -> Document<'_> {
        let Self { run, log } = self;
        let mut document = run.findings_beside(is_full, self.unjudged());
        document.extend(tables::churn(&run.churn, &run.series, "", is_full));
        document.extend(queueing::document(&run.queueing, &run.series, "", is_full));
        let users = log.users.iter().filter(|_| is_full).map(|(user, component)| [user.into(), component.into()]);
        document.extend(Table::new(["user", "taken for"], users).section("Users", 200));
        let span =
            log.began.as_ref().zip(log.ended.as_ref()).map(|(began, ended)| format!(", from {began} to {ended}"));
        let (requests, hint) =
            (plural(run.requests, "request"), if is_full { "" } else { " --full shows every table." });
        let counted = format!(
            "Counted {requests} among the {} entries of the log{}.{hint}",
            log.entries,
            span.unwrap_or_default()
        );
        document.push(Block::Footnote(counted));
        document
    }

    fn page(&self) -> Document<'_> {
        let mut document = self.document(true);
        let footnote = document.pop();
        document.extend(queueing::queues(&self.run.series).into_iter().chain(footnote));
        document
    }

    fn cases(&self) -> Vec<Case> {
        self.run.cases()
    }
}
