use serde_json::{Value, json};

use super::*;
use crate::manifest;

const JWT: &str = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhIn0.c2lnbmF0dXJl";

fn job(name: &str, password: &str) -> Value {
    let container = json!({
        "name": "trainer", "image": "registry.acme.example/vision:1",
        "args": ["--key", "passed-by-hand"], "resources": {"requests": {"cpu": "500m", "example.com/gpu": "1"}},
        "env": [{"name": "PASSWORD", "value": password}, {"name": "HOME_NAMESPACE", "value": "research"}],
    });
    let annotations = json!({
        "kubectl.kubernetes.io/last-applied-configuration": container.to_string(),
        "kapp.k14s.io/original": container.to_string(),
        "acme.example/callback": format!("https://acme.example/done?auth={JWT}"),
        "acme.example/remark": format!("log in with {password}."),
    });
    json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": name, "namespace": "research", "uid": "4b83ad49-dee3-45d8-b306-ac609dda2ab7",
            "labels": {"kueue.x-k8s.io/queue-name": "vision", "env": "prod"}, "annotations": annotations},
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
    })
}

fn redacted(redactor: &mut Redactor, mut value: Value) -> Value {
    redactor.value(&mut value);
    value
}

fn password(job: &Value) -> &Value {
    &job["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"]
}

#[test]
fn no_copy_of_a_secret_is_left_and_all_that_controllers_read_is() {
    let job = redacted(&mut Redactor::default(), job("train", "hunter2-x"));
    for secret in ["hunter2-x", "passed-by-hand", JWT, "last-applied"] {
        assert!(!job.to_string().contains(secret), "{secret} is in {job}");
    }
    assert_eq!(job["metadata"]["labels"], json!({"kueue.x-k8s.io/queue-name": "vision", "env": "prod"}));
    assert_eq!(job["spec"]["template"]["spec"]["containers"][0]["env"][0]["name"], "PASSWORD");
}

#[test]
fn values_stay_equal_or_different_and_a_second_pass_changes_nothing() {
    let redactor = &mut Redactor::default();
    let [a, b, c] = [job("a", "one"), job("b", "one"), job("c", "two")].map(|job| redacted(redactor, job));
    assert!(password(&a) == password(&b) && password(&a) != password(&c));
    assert_eq!(redacted(&mut Redactor::default(), c.clone()), c);
}

#[test]
fn a_value_that_the_scenario_spells_out_is_kept() {
    let redactor = &mut Redactor::sparing(r#"Expect("job/a", "...", "fast")"#);
    assert_eq!(password(&redacted(redactor, job("a", "fast"))), "fast");
    assert_ne!(password(&redacted(redactor, job("a", "fas"))), "fas");
}

#[test]
fn a_refusal_loses_the_template_that_it_prints_and_the_values_that_it_quotes() {
    let redactor = &mut Redactor::default();
    let hidden = format!("denied in research: {} is weak", password(&redacted(redactor, job("a", "two words"))));
    assert!(!hidden.contains("two words"));
    for (said, kept) in [
        (
            r#"spec.template: Invalid value: core.PodTemplateSpec{Env:[]core.EnvVar{{Value:"x"}}}: immutable"#,
            "spec.template: Invalid value: core.PodTemplateSpec{...}: immutable",
        ),
        (r#"Invalid value: {"env":[{"name":"A","value":"cut sho"#, "Invalid value: {...}"),
        (r#"denied in research: "two words" is weak"#, hidden.as_str()),
    ] {
        assert_eq!(redactor.message(said), kept);
    }
}

#[test]
fn a_json_patch_is_read_by_its_paths() {
    let patch = json!([
        {"op": "replace", "path": "/spec/template/spec/containers/0/env/0/value", "value": "hunter2"},
        {"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": {"name": "A", "value": "hunter3"}},
        {"op": "add", "path": "/metadata/labels/env", "value": "prod"},
    ]);
    let patch = redacted(&mut Redactor::default(), patch).to_string();
    assert!(!patch.contains("hunter") && patch.contains("prod"), "{patch}");
}

#[test]
fn a_message_loses_a_secret_that_only_a_later_object_holds() {
    let event = json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "message": "tried swordfish"});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"a": "c3dvcmRmaXNo"}});
    let mut documents = manifest::read(&format!("{event}\n{secret}"), "dump", 1, &mut Vec::new()).unwrap();
    assert!(Redactor::default().dump(&mut documents).unwrap());
    let text = text_of(&documents);
    assert!(!text.contains("swordfish") && !text.contains("c3dvcmRmaXNo"), "{text}");
    let again = manifest::read(&text, "dump", 1, &mut Vec::new()).unwrap();
    assert!(again.iter().map(|it| &it.object).eq(documents.iter().map(|it| &it.object)));
}

#[test]
fn anonymous_objects_have_none_of_their_names_and_still_refer_to_each_other() {
    let redactor = &mut Redactor::new(true);
    let job = redacted(redactor, job("resnet-big", "x"));
    for name in ["resnet", "research", "vision", "acme", "trainer", "PASSWORD"] {
        assert!(!job.to_string().contains(name), "{name} is in {job}");
    }
    let (name, spec) = (job["metadata"]["name"].as_str().unwrap(), &job["spec"]["template"]["spec"]);
    assert_eq!(redactor.name("job-resnet-big-worker-0"), format!("job-{name}-worker-0"));
    assert_eq!(job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"], redactor.name("vision"));
    assert_eq!(
        redactor.message("LocalQueue vision doesn't exist"),
        format!("LocalQueue {} doesn't exist", redactor.name("vision"))
    );
    assert_eq!((name.len(), &spec["restartPolicy"]), ("resnet-big".len(), &json!("Never")));
    assert_eq!(spec["containers"][0]["resources"]["requests"], json!({"cpu": "500m", "example.com/gpu": "1"}));
    assert_eq!(job["metadata"]["uid"], "4b83ad49-dee3-45d8-b306-ac609dda2ab7");
}

#[test]
fn different_words_never_share_an_alias_even_when_short_ones_run_out() {
    let mut redactor = Redactor::new(true);
    let words = ('a'..='z').chain('A'..='Z').map(String::from);
    assert_eq!(std::collections::BTreeSet::from_iter(words.map(|word| redactor.name(&word))).len(), 52);
}
