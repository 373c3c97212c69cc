//! A finding under the headings of upstream's template for bug reports.

use super::{
    render::{Block, Document},
    run::{Found, Subject},
    search::quoted,
};
use crate::{
    explore::{Forced, Unforced},
    judge,
    plan::{EXPECTATION, Plan},
    releases::Component,
};

/// All that a reader needs besides the finding itself, so that the text can be filed as it is.
#[derive(Clone, Debug)]
pub struct BugReport {
    expected: String,
    /// The scenario that forces the order, or else the witness.
    file: String,
    text: String,
    commands: Vec<String>,
    remarks: Vec<String>,
    environment: Vec<String>,
}

impl BugReport {
    /// `stem` names the file that the reader is to save.
    pub fn new(plan: &Plan, invariant: &str, stem: &str, forced: Result<Forced, Unforced>, witness: String) -> Self {
        let expected = match judge::promise(invariant) {
            Some(promise) => promise.into(),
            None if invariant == EXPECTATION => "What the scenario's steps expect comes true.".into(),
            None => format!("The scenario's own rule {invariant} holds."),
        };
        let subject = Subject::new(plan);
        let versions = subject.cluster.iter().map(|(component, version)| format!("{component} {version}"));
        let environment = Vec::from_iter(versions.chain(subject.switches().map(Into::into)));
        let origin = format!("This was seen in the model of reconsim {}, not on a cluster.", env!("CARGO_PKG_VERSION"));
        match forced {
            Ok(forced) => {
                let file = format!("{stem}.ron");
                let run = format!("reconsim run {}", quoted(&file));
                let commands = vec![run.clone(), format!("{run} --real{}", binaries(plan))];
                let remarks =
                    [origin].into_iter().chain(forced.caution().map(|it| format!("Note that {it}."))).collect();
                Self { expected, file, text: forced.scenario.source.text.clone(), commands, remarks, environment }
            }
            Err(unforced) => {
                let file = format!("{stem}.witness.ron");
                let remarks = vec![origin, format!("It cannot be repeated on real binaries, since {unforced}.")];
                Self {
                    expected,
                    commands: vec![format!("reconsim replay {}", quoted(&file))],
                    file,
                    text: witness,
                    remarks,
                    environment,
                }
            }
        }
    }

    pub fn document<'a>(&'a self, found: &'a Found) -> Document<'a> {
        let mut document = vec![Block::Label("What happened"), Block::paragraph(&found.message)];
        document.extend((!found.story.is_empty()).then_some(Block::Story(&found.story)));
        document.extend([
            Block::Label("What you expected to happen"),
            Block::paragraph(&self.expected),
            Block::Label("How to reproduce it"),
            Block::paragraph(format!("Save this as {}. It has the steps and every manifest.", self.file)),
            Block::Listing(&self.text),
        ]);
        document.extend(self.commands.iter().cloned().map(Block::Command));
        document.extend([Block::Label("Anything else we need to know?"), Block::paragraph(self.remarks.join(" "))]);
        document.extend([Block::Label("Environment"), Block::List(self.environment.clone())]);
        document
    }
}

/// The flags that say where the programs are, with placeholders.
fn binaries(plan: &Plan) -> String {
    let own = plan.versions().filter(|(it, _)| !matches!(it, Component::ApiServer | Component::ControllerManager));
    own.fold(" --assets DIR".into(), |flags, (it, _)| format!("{flags} --binary {it}=PATH --checkout {it}=DIR"))
}
