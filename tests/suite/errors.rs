//! Bad input exits 2 with its file, line and cause, and absurd input meets a named limit.

use crate::{JOB, folder, on_text, reconsim, reconsim_in, scenario};

/// Every case that does not end with this status and say all of its words.
#[track_caller]
fn assert_all(code: i32, cases: impl IntoIterator<Item = (String, Vec<String>)>) {
    let failure = |(text, words): (String, Vec<String>)| {
        let ran = on_text("run", &text, &[]);
        let said = if code == 2 { ran.err } else { ran.out };
        let is_right = ran.code == code && words.iter().all(|word| said.contains(word));
        (!is_right).then(|| format!("wanted {words:?}, got {}: {said:.400}", ran.code))
    };
    let failures: Vec<_> = cases.into_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn at(line: usize, cause: &str) -> Vec<String> {
    vec![format!("s.ron:{line}: "), cause.into()]
}

#[test]
fn a_bad_step_is_named_by_line_and_cause() {
    let cases = [
        ("Setle", "Settle"),
        (r#"Wait("soon")"#, "soon"),
        (r#"Wait("1000y")"#, "limit on simulated time"),
        (r#"Apply("absent.yaml")"#, "absent.yaml"),
        (r#"Delete("a")"#, "not an object"),
        (r#"Delete("job/aa")"#, r#"job/aa does not exist; did you mean "job/a""#),
        (r#"Delete("job/a", "Now")"#, "unknown propagation"),
        (r#"Patch("job/a", "[]")"#, "use JsonPatch"),
        (r#"JsonPatch("job/a", "{}")"#, "not a JSON patch"),
        (r#"Patch("job/a", "{spec: {parallelism: -1}}")"#, "refused with 422"),
        (r#"FinishPods("job/a", 2, Succeeded)"#, "1 running Pods, not 2"),
        (r#"Try("t", Settle)"#, "sends a request"),
        (r#"Stop("kueue")"#, "has no kueue"),
        (r#"Upgrade("apiserver", "1.99")"#, "1.99"),
        (r#"Expect("job/a", "active", "1")"#, "does not start with"),
        (r#"Until("job/a", "status.failed", "1")"#, "should be 1"),
        (r#"Hold("kueue/job frobnicate")"#, "unknown action"),
        (r#"Fail("kueue/job", Explode)"#, "LoseReply"),
        (r#"Release("kueue/job")"#, "no earlier step"),
        (r#"Snapshot("s"), Snapshot("s")"#, "also named"),
        ("AnyOrder([AnyOrder([Settle])])", "cannot hold another"),
        (r#"When({"apiserver": "1.34..", "apiserver": "..1.30"}, [])"#, "twice"),
        (r#"When({"with": "no-such-thing"}, [])"#, "unknown behaviour"),
        ("JOB", "already exists"),
    ];
    assert_all(2, cases.map(|(step, cause)| (scenario("", &format!("JOB, // first\n{step},")), at(6, cause))));
}

#[test]
fn a_hold_or_a_fault_that_meets_no_action_gives_a_warning() {
    let steps = r#"Hold("controller-manager delete"), Fail("controller-manager/job create pod", Relist), JOB, Settle"#;
    let place = folder(&[("s.ron", &scenario("", steps))]);
    let warnings = reconsim_in(place.path(), &["run", "s.ron"]).exits(3).err;
    assert!(warnings.contains(r#"Hold("controller-manager delete") matched no action"#), "{warnings}");
    assert!(warnings.contains(r#"create pod", Relist) matched no action"#), "{warnings}");
}

#[test]
fn a_bad_field_is_named_by_line_and_cause() {
    let cases = [
        ("abuot: \"\",", "about"),
        ("format: 2, future: 1,", "upgrade reconsim"),
        (r#"pods: (startup: "fast"),"#, "fast"),
        (r#"with: ["job-pod-counted-twise"],"#, "job-pod-counted-twice"),
        (r#"expect: [(violates: ["setles"])],"#, r#"did you mean "settles""#),
        (r#"state: ["absent.yaml"],"#, "absent.yaml"),
        (r#"invariants: [(name: "r", always: "jobs.")],"#, "not CEL"),
        (r#"invariants: [(name: "r", always: "true", settled: "true")],"#, "just one of"),
        (r#"invariants: [(name: "settles", always: "jobs == []")],"#, "name of its own"),
        (r#"invariants: [(name: "r", each: "job", always: "object.spec.nope")],"#, "no Job has spec.nope"),
        (
            r#"invariants: [(name: "r", each: "job", always: "object.spec.parallelism / 0 == 1")],"#,
            "cannot be evaluated",
        ),
    ];
    assert_all(2, cases.map(|(field, cause)| (scenario(field, "JOB"), at(3, cause))));
}

#[test]
fn a_bad_cluster_is_named_by_line_and_cause() {
    let cases = [
        (r#""kueue": (version: "0.99.0")"#, "whose newest is 0."),
        (r#""kueu": (version: "0.19.2")"#, "kueue"),
        (r#""apiserver": (version: "1.33")"#, r#""apiserver" is in this map twice"#),
        (r#""kueue": (version: "0.19.2", gates: {"PartialAdmision": true})"#, "PartialAdmission"),
        (r#""kueue": (version: "0.19.2", gates: {"PartialAdmission": true, "PartialAdmission": false})"#, "twice"),
        (r#""kueue": (version: "0.19.2", config: "waitForPodsReady: {timeout: [")"#, ""),
    ];
    let with = |member| scenario("", "").replace(r#""1.34")}"#, &format!("\"1.34\"),\n{member}}}"));
    assert_all(2, cases.map(|(member, cause)| (with(member), at(3, cause))));
}

#[test]
fn an_error_inside_embedded_yaml_has_the_line_of_the_scenario() {
    let cases = [("spec: {parallelism: many}", "parallelism"), ("spec: {parallelism: 1}}", ""), ("spec: *nowhere", "")];
    let create =
        |last| format!("Create(r#\"\n  apiVersion: batch/v1\n  kind: Job\n  metadata: {{name: a}}\n  {last}\n\"#)");
    assert_all(2, cases.map(|(last, cause)| (scenario("", &create(last)), at(9, cause))));
}

#[test]
fn an_error_in_a_manifest_has_that_files_line() {
    let manifest = format!("{JOB}\n---\napiVersion: batch/v1\nkind: Job\nmetadata: {{name: b}}\nspec:\n  suspend: 3\n");
    let folder = folder(&[("s.ron", &scenario("", r#"Apply("jobs.yaml")"#)), ("jobs.yaml", &manifest)]);
    let error = reconsim_in(folder.path(), &["run", "s.ron"]).exits(2).err;
    assert!(error.contains("jobs.yaml:7: ") && error.contains("suspend"), "{error}");
}

#[test]
fn a_bad_flag_says_what_is_wrong_with_it() {
    for (flag, value, cause) in [
        ("--set", "kueue=9.9", "--real"),
        ("--set", "kueue", "is not like"),
        ("--gate", "JobManagedBy=false", "name the component"),
        ("--gate", "apiserver:JobManagedBi=false", "JobManagedBy"),
        ("--with", "nothing", "unknown behaviour"),
        ("--policy", "scenarios/kueue/job.yaml", "no ValidatingAdmissionPolicy"),
    ] {
        let ran = reconsim(&["run", "scenarios/kueue/suspend-by-hand.ron", flag, value]).exits(2);
        assert!(ran.err.contains(cause) && ran.out.is_empty(), "{ran:?}");
    }
}

#[test]
fn line_endings_do_not_matter_and_an_empty_file_is_called_so() {
    for ending in ["\r\n", "\r"] {
        let text = format!("// A comment.\n{}", scenario("", "Setle")).replace('\n', ending);
        assert_all(2, [(text, at(6, "Settle"))]);
    }
    assert_all(2, [(String::new(), at(1, "nothing in this file"))]);
}

#[test]
fn deep_nesting_is_refused_by_name() {
    let nested = "When({}, [".repeat(5000) + &"])".repeat(5000);
    assert_all(2, [(scenario("", &nested), at(5, "limit on nesting"))]);
    // The scenario and its list of steps are two brackets, and each `When` is two more.
    let within =
        |levels, inner| scenario("", &format!("{}{inner}{}", "When({}, [".repeat(levels), "])".repeat(levels)));
    on_text("run", &within(31, "Settle").replacen("steps: [", r#"waive: ["steps"], steps: ["#, 1), &[]).exits(0);
    assert_all(2, [(within(31, "Wait(\"1s\")"), at(5, "64 brackets"))]);
}

#[test]
fn a_run_that_meets_a_limit_is_inconclusive_and_names_it() {
    let template = "template: {spec: {restartPolicy: Never, containers: [{name: main, image: worker}]}}";
    let jobset = |replicas, pods| {
        let jobs = format!(
            "{{name: w, replicas: {replicas}, template: {{spec: {{completionMode: NonIndexed, parallelism: {pods}, {template}}}}}}}"
        );
        format!("apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, spec: {{replicatedJobs: [{jobs}]}}")
    };
    let absurd = [
        format!("apiVersion: batch/v1, kind: Job, spec: {{parallelism: 2000000000, {template}}}"),
        jobset(2_000_000_000, 1),
        jobset(10_000, 10_000),
        format!(
            "apiVersion: kubeflow.org/v2beta1, kind: MPIJob, \
             spec: {{mpiReplicaSpecs: {{Launcher: {{{template}}}, Worker: {{replicas: 2147483647, {template}}}}}}}"
        ),
    ];
    let operators = r#"cluster: {"jobset": (version: "0.10"), "mpi-operator": (version: "0.8"), "#;
    let absurd = absurd.map(|fields| {
        // The limit on steps only keeps a failure of this test short.
        let text =
            scenario("limits: (steps: 20000),", &format!("Create(\"{{metadata: {{name: a}}, {fields}}}\"), Settle"));
        (text.replace("cluster: {", operators), vec!["limit on Pods".to_owned()])
    });
    assert_all(3, absurd);
    assert_all(3, [(scenario("limits: (steps: 5),", "JOB, Settle"), vec!["limit on steps".into()])]);
}
