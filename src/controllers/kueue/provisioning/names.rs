//! The names of ProvisioningRequests and their PodTemplates. A request's name is the only record of its attempt.

use crate::{
    api::{ProvisioningRequest, Str},
    releases::{KueueCore, Release},
};

const LONGEST_NAME: usize = 253;
const HASH_DIGITS: usize = 5;
/// A dash, and the digits of the largest attempt.
const ATTEMPT_ROOM: usize = 11;

/// `limitObjectName`: a name that leaves no room for a hash within `longest` is cut short, and gets one.
fn limit_object_name(name: String, longest: usize) -> String {
    let kept = longest - HASH_DIGITS - 1;
    let Some(start) = name.get(..kept).filter(|_| name.len() > kept) else { return name };
    format!("{start}-{}", &sha1_smol::Sha1::from(&name).digest().to_string()[..HASH_DIGITS])
}

pub fn pod_template_name(request: Str, pod_set: Str) -> Str {
    limit_object_name(format!("ppt-{request}-{pod_set}"), LONGEST_NAME).into()
}

/// The names of the requests of one Workload and check.
pub struct RequestNames {
    /// All that comes before the attempt, unless a name has to be cut short as a whole.
    prefix: String,
    is_cut_as_whole: bool,
}

impl RequestNames {
    pub fn new(workload: Str, check: Str, release: &Release) -> Self {
        let (stem, is_cut_as_whole) = (format!("{workload}-{check}"), !release.has(KueueCore::LongRequestNamesMatched));
        let stem = if is_cut_as_whole { stem } else { limit_object_name(stem, LONGEST_NAME - ATTEMPT_ROOM) };
        Self { prefix: stem + "-", is_cut_as_whole }
    }

    pub fn name(&self, attempt: i32) -> Str {
        let name = format!("{}{attempt}", self.prefix);
        if self.is_cut_as_whole { limit_object_name(name, LONGEST_NAME) } else { name }.into()
    }

    /// `matchesWorkloadAndCheck` and `getAttempt`.
    pub fn attempt_of(&self, request: &ProvisioningRequest) -> Option<i32> {
        let digits = request.meta.name.strip_prefix(&self.prefix)?;
        digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))
    }
}
