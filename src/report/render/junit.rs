//! Results as JUnit XML, which CI systems show as tests.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Block, printable, terminal::Terminal};
use crate::play::Verdict;

/// One run, search or cell of a matrix.
pub struct Case {
    name: String,
    /// What is wrong, in a line.
    problem: Option<(NonSuccessKind, String)>,
    detail: String,
}

impl Case {
    /// A case with no `problem` passes. An inconclusive one is an error, since nothing was shown to be wrong.
    pub fn new(name: &str, verdict: Verdict, problem: Option<String>, detail: &[Block]) -> Self {
        let kind = if verdict == Verdict::Inconclusive { NonSuccessKind::Error } else { NonSuccessKind::Failure };
        let problem = problem.map(|message| (kind, printable(&message)));
        Self { name: printable(name), problem, detail: Terminal::default().render(detail) }
    }

    /// A case that could not be run.
    pub fn broken(name: &str, error: &str) -> Self {
        Self::new(name, Verdict::Inconclusive, Some(error.into()), &[Block::paragraph(error)])
    }
}

/// It has no times, so the same results give the same bytes.
pub fn render(cases: Vec<Case>) -> String {
    let mut suite = TestSuite::new("reconsim");
    for Case { name, problem, detail } in cases {
        let mut case = TestCase::new(name, TestCaseStatus::success());
        case.set_classname("reconsim");
        if let Some((kind, message)) = problem {
            case.status = TestCaseStatus::non_success(kind);
            case.status.set_message(message).set_description(detail);
        } else {
            case.set_system_out(detail);
        }
        suite.add_test_case(case);
    }
    let mut report = Report::new("reconsim");
    report.add_test_suite(suite);
    report.to_string().expect("writing to a string cannot fail")
}
