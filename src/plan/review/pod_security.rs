//! Pods that a namespace's Pod Security level might refuse, since the model does not apply it.

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::{
    api::{Kind, Str, Typed, wire},
    apiserver::Body,
    input::Warning,
    manifest::{self, Document},
    plan::{
        Plan,
        script::{Ask, Op},
    },
};

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

/// The fields that the level `baseline` limits. A Pod with none of them passes it.
const LIMITED: &str = "privileged hostNetwork hostPID hostIPC hostPath hostPort hostProcess add procMount sysctls \
    seLinuxOptions appArmorProfile";

/// The namespaces that enforce a level at some time, and whether that is `restricted`.
fn levels(plan: &Plan) -> FxHashMap<Str, bool> {
    let namespaces =
        plan.scenario.state.iter().chain(plan.submitted()).filter(|it| it.object.kind() == Kind::Namespace);
    let written = namespaces.map(|it| (it.object.meta().name, it.object.meta().labels.value(ENFORCE).as_str()));
    let patched = plan.lines.iter().filter_map(|line| {
        let Op::Ask(Ask::Change(target, _, Body::MergePatch(patch)), _) = &line.op else { return None };
        let name = target.plain_key().filter(|key| key.kind == Kind::Namespace)?.name;
        Some((name, patch["metadata"]["labels"][ENFORCE].as_str()?))
    });
    let mut levels = FxHashMap::default();
    for (name, level) in written.chain(patched).filter(|(_, level)| ["baseline", "restricted"].contains(level)) {
        *levels.entry(name).or_default() |= level == "restricted";
    }
    levels
}

fn is_limited(name: &str, value: &Value) -> bool {
    LIMITED.split_whitespace().any(|it| it == name) && !manifest::is_unset(value)
        || name == "type" && value == "Unconfined"
}

/// The first job or Pod that is submitted to such a namespace, unless it surely passes.
pub fn review(plan: &Plan) -> Vec<Warning> {
    let mut levels = levels(plan);
    let warning = |Document { object, api_version, file, line }: &Document| {
        let namespace = object.meta().namespace;
        let is_restricted = *levels.get(&namespace).filter(|_| object.kind().is_job() || object.kind() == Kind::Pod)?;
        (is_restricted || manifest::mentions(&wire::encode(object, api_version)["spec"], &is_limited)).then_some(())?;
        levels.remove(&namespace);
        let message = format!(
            "{}: its namespace enforces Pod Security, which is not modelled and may refuse its Pods",
            object.key()
        );
        Some(Warning::new(file, Some(*line), message).leaving_gap(ENFORCE))
    };
    plan.submitted().filter_map(warning).collect()
}
