//! Standby replicas and worker clusters: what is refused, and what is inconclusive.

use crate::{Ran, folder, reconsim_in};

const PAUSE: &str = r#"Create("{apiVersion: v1, kind: Namespace, metadata: {name: a}}"), Settle"#;

fn run(kueue: &str, workers: &str, steps: &str) -> Ran {
    let cluster = format!(r#"{{"apiserver": (version: "1.34"), "kueue": ({kueue})}}"#);
    let text = format!("Scenario(name: \"a\", cluster: {cluster},\nworkers: {{{workers}}},\nsteps: [{steps}])");
    reconsim_in(folder(&[("a.ron", &text)]).path(), &["run", "a.ron"])
}

#[test]
fn a_mistake_in_replicas_or_workers_is_named_with_its_line() {
    let (plain, worker) = (r#"version: "0.19.2""#, r#""w1": {}"#);
    for (kueue, workers, steps, line, cause) in [
        (r#"version: "0.19.2", replicas: 0"#, "", PAUSE, 1, "1 to 3 replicas, not 0"),
        (
            r#"version: "0.19.2", replicas: 2, config: "leaderElection: {leaderElect: false}""#,
            "",
            PAUSE,
            1,
            "leaderElect",
        ),
        (plain, "", r#"Failover("kueue")"#, 3, "no standby"),
        (plain, r#""W 1": {}"#, PAUSE, 2, "cannot name a worker"),
        (plain, r#""w1": {"apiserver": (version: "1.34")}"#, PAUSE, 2, "needs \"kueue\""),
        (plain, "", r#"Disconnect("w1")"#, 3, "there are no `workers`"),
        (plain, worker, r#"Delete("w2:job/a")"#, 3, "unknown worker cluster \"w2\""),
        (plain, worker, r#"Hold("kueue watch w2:workload")"#, 3, "unknown worker cluster \"w2\""),
        (plain, worker, r#"In("w1", [In("w1", [Settle])])"#, 3, "cannot hold another"),
    ] {
        let error = run(kueue, workers, steps).exits(2).err;
        assert!(error.contains(&format!("a.ron:{line}: ")) && error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn what_is_not_modelled_of_them_is_inconclusive() {
    let older_worker = r#""w1": {"apiserver": (version: "1.34"), "kueue": (version: "0.18")}"#;
    let [paused, hung] = [r#"Pause("kueue")"#, r#"Pause("w1:apiserver")"#].map(|step| format!("{PAUSE}, {step}"));
    for (kueue, workers, steps, verdict) in [
        (r#"version: "0.17.0", replicas: 2"#, "", PAUSE, "holds"),
        (r#"version: "0.16", replicas: 2"#, "", PAUSE, "inconclusive"),
        (r#"version: "0.19.2", replicas: 2"#, "", &paused, "inconclusive"),
        (r#"version: "0.19.0""#, r#""w1": {}"#, PAUSE, "holds"),
        (r#"version: "0.18""#, r#""w1": {}"#, PAUSE, "inconclusive"),
        (r#"version: "0.19.2""#, older_worker, PAUSE, "inconclusive"),
        (r#"version: "0.19.2""#, r#""w1": {}"#, &hung, "inconclusive"),
    ] {
        let out = run(kueue, workers, steps).out;
        assert!(out.starts_with(&format!("a: {verdict}")), "{kueue} {workers} {steps}: {out}");
    }
}
