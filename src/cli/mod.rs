//! The command line: arguments, files, threads and progress. It has no model logic.

mod audit;
mod bug;
mod catalog;
mod check;
mod compare;
mod conform;
mod experiment;
mod explain;
mod explore;
mod files;
mod gates;
mod hunt;
mod init;
mod inputs;
mod interrupt;
mod known;
mod matrix;
mod merge;
mod observe;
mod options;
mod output;
mod perfetto;
mod real;
mod recognise;
mod replay;
mod resemble;
mod run;
mod shipped;
mod trials;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::{input::InputError, play::Verdict};

#[derive(Parser)]
#[command(name = "reconsim", version, about, max_term_width = 110)]
#[command(after_help = "Exit status: 0 as the scenario expects, 1 not as it expects, 2 bad input, 3 inconclusive.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Explore(explore::Args),
    Replay(replay::Args),
    Conform(conform::Args),
    Matrix(matrix::Args),
    Hunt(hunt::Args),
    Explain(explain::Args),
    Audit(audit::Args),
    Merge(merge::Args),
    Compare(compare::Args),
    Perfetto(perfetto::Args),
    Init(init::Args),
    Check(check::Args),
    List(shipped::ListArgs),
    Show(shipped::ShowArgs),
    #[command(alias = "behaviors")]
    Behaviours(catalog::BehavioursArgs),
    Releases(catalog::ReleasesArgs),
    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(reconsim completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// How a command ended. Of several, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Expected,
    Inconclusive,
    Unexpected,
    BadInput,
}

impl Status {
    fn of(verdict: Verdict, as_expected: bool) -> Self {
        match (verdict, as_expected) {
            (_, true) => Self::Expected,
            (Verdict::Inconclusive, false) => Self::Inconclusive,
            (_, false) => Self::Unexpected,
        }
    }
}

/// Bad input or usage, as the user is told of it.
#[derive(Clone, Debug)]
pub struct Failure(String);

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Self(error.to_string())
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self(message)
    }
}

fn completions(shell: clap_complete::Shell) -> Result<Status, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "reconsim", &mut script);
    output::print(&String::from_utf8_lossy(&script)).map(|()| Status::Expected)
}

/// Runs the `reconsim` program on the process's arguments.
pub fn main() -> ExitCode {
    interrupt::install();
    let result = match Cli::parse().command {
        Command::Run(args) => run::main(&args),
        Command::Explore(args) => explore::main(&args),
        Command::Replay(args) => replay::main(&args),
        Command::Conform(args) => conform::main(&args),
        Command::Compare(args) => compare::main(&args),
        Command::Perfetto(args) => perfetto::main(&args),
        Command::Matrix(args) => matrix::main(&args),
        Command::Hunt(args) => hunt::main(&args),
        Command::Explain(args) => explain::main(&args),
        Command::Audit(args) => audit::main(&args),
        Command::Init(args) => init::main(&args),
        Command::Check(args) => check::main(&args),
        Command::List(args) => shipped::list(&args),
        Command::Show(args) => shipped::show(&args),
        Command::Completions { shell } => completions(shell),
        Command::Merge(args) => merge::main(&args),
        Command::Behaviours(args) => catalog::behaviours(&args),
        Command::Releases(args) => catalog::releases(&args),
    };
    let status = result.unwrap_or_else(|Failure(message)| {
        output::complain("error", message);
        Status::BadInput
    });
    ExitCode::from(match status {
        _ if files::has_lost_output() => 2,
        Status::Expected => 0,
        Status::Unexpected => 1,
        Status::BadInput => 2,
        Status::Inconclusive => 3,
    })
}
