//! Tests of the search that need its insides. Those of the commands are in `tests/suite/search.rs`.

mod aftermath;
mod cloning;
mod fuzz;
mod peer;
mod reductions;
mod rejoining;

use std::{path::Path, sync::Arc};

use crate::{
    api::{Key, Namespace},
    apiserver::{Error, Read},
    judge::rules::{RuleMoment, UserInvariant},
    plan::{Extensions, Plan, Scenario},
    play::Setup,
    releases::{Component, Release, Version},
    runtime::{Ctx, Next, Program},
    scenario::{
        Settings,
        source::{Files, Source},
    },
};

fn open(path: &str) -> Arc<Plan> {
    Plan::new(&Scenario::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap(), &Settings::default())
        .unwrap()
}

fn plan(components: &[&str], steps: &str, extensions: &Extensions) -> Arc<Plan> {
    let cluster: String = components.iter().map(|name| format!("{name:?}: (version: \"1.34\"),")).collect();
    let text = format!("Scenario(name: \"small\", cluster: {{{cluster}}}, steps: [{steps}])");
    let scenario = Scenario::read(Source::new("small", &text), &Files::Held(Default::default())).unwrap();
    Plan::extended(&scenario, &Settings::default(), extensions).unwrap()
}

fn instant() -> Setup {
    Setup { instant: true, ..Setup::default() }
}

const CREATE_PARENT: &str = r#"Create("{apiVersion: v1, kind: Namespace, metadata: {name: parent}}")"#;

/// Gives `parent` a child unless its cache shows one, which a stale cache makes it do twice.
async fn adopt(cx: Ctx, key: Key) -> Result<Next, Error> {
    if key.name == "parent" && cx.list::<Namespace>().len() < 3 {
        let mut child = Namespace::default();
        child.meta.generate_name = "child-".into();
        cx.create(&child).await?;
    }
    Ok(Next::Done)
}

/// A model with a race that needs two delays: of the create until after the patch, and of the watch.
fn toy() -> Arc<Plan> {
    let mut program = Program::new(Release::new(Component::Custom, Version::default()), ());
    program.controller("adopt", adopt).reconciles::<Namespace>();
    let check = |cluster: &crate::events::Cluster| {
        (cluster.store.all(crate::api::Kind::Namespace).len() <= 3).then_some(()).ok_or("twins".into())
    };
    let rules = vec![UserInvariant::code("one-child", RuleMoment::Always, Arc::new(check))];
    let touch = r#"Patch("namespace/parent", "{metadata: {labels: {a: b}}}")"#;
    let steps = format!("{CREATE_PARENT}, Wait(\"1s\"), {touch}");
    plan(&["apiserver"], &steps, &Extensions { program: Some(Arc::new(program)), rules })
}

/// The real Job controller, with a one-Pod Job that is deleted as it starts.
fn small_job() -> Arc<Plan> {
    let pod = "{restartPolicy: Never, containers: [{name: main, image: worker}]}";
    let job =
        format!("{{apiVersion: batch/v1, kind: Job, metadata: {{name: a}}, spec: {{template: {{spec: {pod}}}}}}}");
    let steps = format!("Create({job:?}), Wait(\"10ms\"), Delete(\"job/a\")");
    plan(&["apiserver", "controller-manager"], &steps, &Extensions::default())
}
