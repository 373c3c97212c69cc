//! Defaults and refusals of the Configuration, release by release.

use serde_json::json;

use super::*;
use crate::releases::Component;

fn resolve(version: &str, fragment: Value) -> Result<(KueueConfig, ConfigWarnings), String> {
    let release = Release::new(Component::Kueue, Component::Kueue.version(version).unwrap());
    configure(&release, Some(&fragment), &[Kind::JobSet])
}

fn config(version: &str, fragment: Value) -> KueueConfig {
    resolve(version, fragment).unwrap().0
}

#[test]
fn pods_ready_has_the_defaults_of_its_release_and_api_version() {
    let cases = [
        ("0.18", Value::Null, None),
        ("0.19", Value::Null, Some((1800, false, Some(1800)))),
        ("0.8", json!({"enable": true}), Some((300, true, None))),
        ("0.14", json!({"timeout": "1m"}), None),
        ("0.15", json!({"timeout": "1m"}), Some((60, false, None))),
        ("0.16", json!({"timeout": "1m30s"}), Some((90, false, Some(90)))),
        ("0.19", json!({"recoveryTimeout": "0s"}), Some((1800, false, None))),
        ("0.19", json!({"enable": true}), Some((300, true, Some(300)))),
        ("0.19", json!({"enable": false}), None),
    ];
    for (version, block, expected) in cases {
        let resolved = config(version, json!({"waitForPodsReady": block})).wait_for_pods_ready.map(|wait| {
            (wait.timeout.as_secs(), wait.block_admission, wait.recovery_timeout.map(|timeout| timeout.as_secs()))
        });
        assert_eq!(resolved, expected, "{version} {block}");
    }
}

#[test]
fn workers_and_rate_limits_default_to_the_shipped_manifest() {
    let figures =
        |config: KueueConfig| (config.qps, config.burst, config.workers(Kind::Workload), config.workers(Kind::Job));
    assert_eq!(figures(config("0.18", json!({}))), (50.0, 100, 5, 5));
    assert_eq!(figures(config("0.19", json!({}))), (300.0, 500, 10, 5));
    let own = json!({"clientConnection": {"qps": 7}, "controller": {"groupKindConcurrency": {"Job.batch": 2}}});
    assert_eq!(figures(config("0.18", own)), (7.0, 30, 1, 2));
}

#[test]
fn frameworks_default_to_jobs_and_the_operators_that_run() {
    assert_eq!(config("0.19", json!({})).integrations.frameworks, [Kind::Job, Kind::JobSet]);
    let own = config("0.19", json!({"integrations": {"frameworks": ["pod", "ray.io/rayjob"]}})).integrations;
    assert!(own.frameworks == [Kind::Pod] && own.other_owners == ["RayJob"]);
}

#[test]
fn a_field_that_has_no_effect_gets_a_warning() {
    let cases = [
        ("0.14", json!({"fairSharing": {}}), "needs `enable: true`"),
        ("0.9", json!({"resources": {"transformations": [{"input": "cpu"}]}}), "resources.transformations is ignored"),
        (
            "0.19",
            json!({"multiKueue": {"clusterProfile": {}}, "health": {"healthProbeBindAddress": ":8081"}}),
            "MultiKueue",
        ),
    ];
    for (version, fragment, expected) in cases {
        let (resolved, warnings) = resolve(version, fragment).unwrap();
        assert!(warnings.len() == 1 && warnings[0].1.contains(expected), "{warnings:?}");
        assert_eq!(resolved, config(version, Value::Null));
    }
}

#[test]
fn what_stops_kueue_from_starting_is_an_error() {
    let cases = [
        (json!({"waitForPodReady": {}}), "did you mean waitForPodsReady?"),
        (json!({"waitForPodsReady": {}}), "waitForPodsReady.timeout: Required value"),
        (json!({"waitForPodsReady": {"timeout": "5M"}}), "waitForPodsReady.timeout: \"5M\" is not a duration"),
        (json!({"waitForPodsReady": {"timeout": "-1s"}}), "waitForPodsReady.timeout: \"-1s\" is not a duration"),
        (json!({"fairSharing": {}}), "fairSharing.preemptionStrategies: Required value"),
        (json!({"integrations": {"frameworks": ["job"]}}), "integrations.frameworks[0]: Unsupported value"),
        (json!({"managedJobsNamespaceSelector": {}}), "should not match the \"kube-system\" namespace"),
    ];
    for (fragment, expected) in cases {
        let error = resolve("0.18", fragment).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
