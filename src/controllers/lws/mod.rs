//! The LeaderWorkerSet operator. A StatefulSet holds the leaders, and each leader owns a StatefulSet of its workers.

mod groups;
mod objects;
mod reconcile;
mod rollout;
mod status;
mod webhooks;

use serde_json::Value;

use crate::{
    api::{Key, Kind, LWS_NAME, LeaderWorkerSet, Meta, Object, Pod, StatefulSet, Typed},
    controllers::ConfigWarnings,
    input::Weight,
    releases::Release,
    runtime::{Backoff, Builder, Cache, Client, Program, Sharing, WatchEvent},
};

const API_VERSION: &str = "leaderworkerset.x-k8s.io/v1";
const CLIENT: Client = Client { name: "lws", qps: 500.0, burst: 500, sharing: Sharing::PerKind };

pub fn program(release: Release, config: Option<&Value>, warnings: &mut ConfigWarnings) -> Program {
    warnings.extend(config.map(|_| (Weight::Gap("config".into()), "the config of lws is not modelled".to_owned())));
    let mut program = Program::new(release, ());
    program.stores(Kind::LeaderWorkerSet, API_VERSION);
    configure(program.controller("leaderworkerset", reconcile::reconcile))
        .reconciles::<LeaderWorkerSet>()
        .reads(Kind::ControllerRevision)
        .reads(Kind::Other("Service".into()))
        .watch_if(is_labelled::<StatefulSet>, |local, event| local.enqueue_request(set_of(&event.object().meta)));
    configure(program.controller("pod", groups::reconcile))
        .watch_if(is_labelled::<Pod>, |local, event| local.enqueue_request(event.object().key()))
        .watch_kind(Kind::StatefulSet, is_labelled::<Object>, |local, event| {
            let leader = event.object().meta().controller_key().filter(|owner| owner.kind == Kind::Pod);
            leader.into_iter().for_each(|leader| local.enqueue_request(leader));
        });
    webhooks::install(&mut program);
    program
}

fn configure(builder: Builder) -> Builder {
    builder.client(CLIENT).priority_queue(true).backoff(Backoff { bucket: None, ..Backoff::CONTROLLER })
}

fn is_labelled<T: Typed>(_: &Cache, event: WatchEvent<T>) -> bool {
    event.object().meta().labels.contains(LWS_NAME)
}

/// The LeaderWorkerSet that a Pod or a StatefulSet is part of.
fn set_of(member: &Meta) -> Key {
    Key::new(Kind::LeaderWorkerSet, member.namespace, member.labels.value(LWS_NAME))
}
