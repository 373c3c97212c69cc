//! The reader on files as people and tools write them.

use proptest::{prop_assert, prop_assert_eq, sample::select, strategy::Strategy};
use serde_json::json;

use super::*;
use crate::{
    api::{ClusterQueue, Job, Kind, wire},
    property,
    releases::Component,
};

const JOB: &str = "\
apiVersion: batch/v1
kind: Job
metadata:
  name: a
  labels:
    kueue.x-k8s.io/queue-name: main
spec:
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: worker
        resources:
          requests:
            cpu: 500m
";

const QUEUE: &str =
    "apiVersion: kueue.x-k8s.io/v1beta1\nkind: ClusterQueue\nmetadata: {name: q, namespace: x}\nspec:\n  cohort: all\n";

fn documents(text: &str) -> Vec<Document> {
    read(text, "m.yaml", 1, &mut Vec::new()).unwrap()
}

fn objects(text: &str) -> Vec<Object> {
    documents(text).into_iter().map(|document| document.object).collect()
}

fn warnings(text: &str) -> Vec<String> {
    let mut warnings = Vec::new();
    read(text, "m.yaml", 1, &mut warnings).unwrap();
    warnings.iter().map(Warning::to_string).collect()
}

fn error(text: &str) -> String {
    read(text, "m.yaml", 1, &mut Vec::new()).unwrap_err().to_string()
}

fn indented(text: &str, by: &str) -> String {
    text.lines().map(|line| format!("{by}{line}\n")).collect()
}

fn listed(items: &[&str]) -> String {
    let items: String = items.iter().map(|item| format!("-{}", &indented(item, "  ")[1..])).collect();
    format!("apiVersion: v1\nitems:\n{items}kind: List\n")
}

fn job_json() -> Value {
    read_value(JOB, "m.yaml", 1).unwrap()
}

#[test]
fn every_way_of_writing_an_object_gives_the_same_one() {
    let (json, mut bare) = (job_json(), job_json());
    bare.as_object_mut().unwrap().retain(|key, _| key != "kind" && key != "apiVersion");
    let forms = [
        JOB.replace('\n', "\r\n"),
        format!("\u{feff}{JOB}"),
        format!("%YAML 1.1\n---\n{JOB}...\n"),
        format!("---\n# Source: empty.yaml\n\n--- # one\n\u{feff}{JOB}---\n---\nnull\n---\n{{}}\n---"),
        format!("\n{}    ", indented(JOB, "        ")),
        indented(JOB, "\t\t"),
        listed(&[JOB]),
        listed(&[&listed(&[JOB])]),
        json.to_string(),
        format!("{json:#}").replace("  ", "\t"),
        json!([json]).to_string(),
        format!(r#"{{"kind": "JobList", "apiVersion": "batch/v1", "items": [{bare}]}}"#),
        JOB.replace("500m", "0.5").replace(": 3", ": 3.0"),
        JOB.replace("500m", "5e-1").replace(": 3", ": 0x3"),
        JOB.replace("  name: a", "  name: a\n  creationTimestamp: null\n  managedFields: [{manager: m}]")
            + "status: {}",
        JOB.replace("- name: main", "- <<: {name: main, image: overridden}"),
    ];
    for form in forms {
        assert_eq!(objects(&form), objects(JOB), "{form}");
        assert_eq!(warnings(&form), [""; 0], "{form}");
    }
}

#[test]
fn json_values_may_follow_one_another() {
    let lines: Vec<_> = documents(&format!("{0}\n\n{0}\n", job_json())).iter().map(|it| it.line).collect();
    assert_eq!(lines, [1, 3]);
}

#[test]
fn a_document_knows_its_line_in_the_enclosing_file() {
    let text = indented(&format!("# two\n{JOB}---\n{}", listed(&[JOB, QUEUE])), "    ");
    let read = read(&text, "s.ron", 100, &mut Vec::new()).unwrap();
    assert_eq!(read.iter().map(|document| document.line).collect::<Vec<_>>(), [101, 121, 138]);
}

#[test]
fn only_namespaced_kinds_have_a_namespace() {
    let namespaces: Vec<_> = objects(&format!("{JOB}---\n{QUEUE}")).iter().map(|it| it.meta().namespace).collect();
    assert_eq!(namespaces, ["default", ""]);
}

#[test]
fn equal_specs_are_one_allocation() {
    let read = objects(&format!("{JOB}---\n{}---\n{}", JOB.replace("name: a", "name: b"), JOB.replace(": 3", ": 4")));
    let [a, b, c] = [0, 1, 2].map(|at| &read[at].to::<Job>().unwrap().spec);
    assert!(a.same(b));
    assert_eq!((b.parallelism, c.parallelism), (Some(3), Some(4)));
}

#[test]
fn a_file_that_is_read_in_parts_keeps_its_order_and_its_first_error() {
    let namespace = |at| format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: n{at}}}, slip: 1}}\n---\n");
    let text: String = (0..SMALLEST_PART + 10).map(namespace).collect();
    let mut said = Vec::new();
    let documents = read(&text, "m.yaml", 1, &mut said).unwrap();
    assert_eq!((documents.len(), said.len()), (SMALLEST_PART + 10, 1));
    assert!(documents.iter().enumerate().all(|(at, it)| it.line == 2 * at + 1));
    assert!(error(&(text.replace("n999}", "[]}") + "[")).starts_with("m.yaml:1999: "));
}

#[test]
fn anchors_reach_across_the_items_of_a_list() {
    let text = format!("items:\n- &first\n{}- {{<<: *first, metadata: {{name: b}}}}\n", indented(JOB, "  "));
    let read = objects(&text);
    assert!(read[1].meta().name == "b" && read[1].same_spec(&read[0]));
}

/// The values are those that kubectl 1.34.3 gives.
#[test]
fn scalars_keys_and_merges_are_read_as_kubectl_reads_them() {
    let cases = [
        ("[yes, Off, n, 'no', yEs, nUll, ~]", json!([true, false, false, "no", "yEs", "nUll", null])),
        ("[0644, 08, 0O17, -0x1f, 0b11, 1__000, +.5, 1.e3]", json!([420, 8.0, 15, -31, 3, 1000, 0.5, 1000.0])),
        (
            "[1e999, _1, ._5, 1:30, 0x, -inf, 2001-01-01]",
            json!(["1e999", "_1", "._5", "1:30", "0x", "-inf", "2001-01-01"]),
        ),
        ("[!!str 1, !!int '1', !!bool 'yes', !own 1]", json!(["1", 1, true, "1"])),
        ("{on: 1, 010: 2, 1.50: 3, 'y': 4}", json!({"true": 1, "8": 2, "1.5": 3, "y": 4})),
        ("{a: 0, <<: [{a: 1, c: 1}, {a: 2, b: 2}], c: 9, '<<': 1}", json!({"a": 1, "b": 2, "c": 9, "<<": 1})),
    ];
    for (text, value) in cases {
        assert_eq!(read_value(text, "m.yaml", 1), Ok(value));
    }
    for text in ["a: .inf", "a: !!int x", "~: 1", "[a]: 1", "<<: 1", "a: &a [*a]"] {
        assert!(read_value(text, "m.yaml", 1).is_err(), "{text}");
    }
}

#[test]
fn a_file_that_is_no_manifest_is_named() {
    let cases = [
        ("resources: [job.yaml]", "a kustomization"),
        ("{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}", "a kustomization"),
        (r#"{"kind": "Event", "apiVersion": "audit.k8s.io/v1", "verb": "create"}"#, "an audit log"),
        ("{apiVersion: v2, name: batch, version: 1.0.0}", "a Helm chart"),
        ("{apiVersion: v1, kind: Config, clusters: []}", "a kubeconfig"),
    ];
    for (text, name) in cases {
        assert!(error(text).contains(&format!("this is {name}")), "{text}");
    }
}

#[test]
fn an_error_names_the_line_of_its_field() {
    let cases = [
        ("500m", "500x", r#"17: spec.template.spec.containers[0].resources.requests.cpu: "500x" is not a quantity"#),
        (": 3", ": '3'", "8: spec.parallelism should be a whole number, without quotes"),
        (": 3", ": 3000000000", "8: spec.parallelism: invalid value: integer `3000000000`"),
        (": main\nspec", ": no\nspec", "6: metadata.labels.kueue.x-k8s.io/queue-name should be text, in quotes"),
        ("kind: Job", "kind: job", "2: kind: there is no kind job; did you mean Job?"),
        ("batch/v1", "v1", "1: apiVersion: Job is not in v1, but in batch/v1"),
        ("kind: Job\n", "", "1: kind: every object needs this field"),
        ("worker", "{{ .Values.image }}", "14: this looks like a template"),
        ("image: worker", "image: *missing", "14: "),
        ("apiVersion: ", "apiVersion:\u{a0}", "1: this line has a no-break space"),
        ("  template:", " template:", "9: "),
    ];
    for (from, to, expected) in cases {
        let error = error(&JOB.replace(from, to));
        assert!(error.starts_with(&format!("m.yaml:{expected}")), "{to}: {error}");
    }
    assert!(error(&listed(&[JOB, &JOB.replace("500m", "x")])).starts_with("m.yaml:36: "));
    assert!(error("just words").starts_with("m.yaml:1: "));
}

#[test]
fn a_slip_gets_a_warning_with_the_likely_fix() {
    let cases = [
        (JOB, "parallelism", "paralellism", ":8: job/a: spec.paralellism is not", "did you mean parallelism?"),
        (JOB, "restartPolicy", "restart_policy", ":11:", "did you mean restartPolicy?"),
        (JOB, "image: worker", "limits: {cpu: 1}", ":14:", "does it belong under resources?"),
        (JOB, "image: worker", "args:\n        - a\n        - 1", ":16:", "refuses it as it is"),
        (JOB, "queue-name", "queuename", ":6:", "did you mean kueue.x-k8s.io/queue-name?"),
        (JOB, "queue-name", "job-min-parallelism", ":6:", "is read only among the annotations"),
        (JOB, "  template:", "  parallelism: 4\n  template:", ":9:", "the last one counts, as with kubectl"),
        (QUEUE, "cohort: all", "resourceGroups: [{flavors: [{resources: [{}]}]}]", ":5:", "counts as 0"),
        (QUEUE, "v1beta1", "v1beta2", ":5:", "only in v1beta1; did you mean cohortName?"),
    ];
    for (text, from, to, start, end) in cases {
        let said = warnings(&text.replace(from, to));
        assert!(
            said.len() == 1 && said[0].starts_with(&format!("m.yaml{start}")) && said[0].ends_with(end),
            "{said:?}"
        );
    }
}

#[test]
fn a_slip_in_many_objects_is_reported_once() {
    let job = JOB.replace("labels", "lables");
    assert_eq!(warnings(&listed(&[&job, &job.replace("name: a", "name: b")])).len(), 1);
}

#[test]
fn what_is_not_modelled_is_named() {
    let object = |version: &str, kind: &str, rest: &str| format!("{{apiVersion: {version}, kind: {kind}, {rest}}}");
    let kueue = "kueue.x-k8s.io/v1beta2";
    let cases = [
        (JOB.replace("queue-name", "podset-required-topology"), "topology-aware scheduling"),
        (JOB.replace("parallelism: 3", "managedBy: kueue.x-k8s.io/multikueue"), "MultiKueue"),
        (JOB.replace("restartPolicy: Never", "resourceClaims: [{name: gpu}]"), "dynamic resource allocation"),
        (object(kueue, "ResourceFlavor", "spec: {topologyName: racks}"), "topology-aware scheduling"),
        (object("ray.io/v1", "RayJob", "metadata: {labels: {kueue.x-k8s.io/queue-name: q}}"), "gets no Workload"),
        (object("kubeflow.org/v1", "MPIJob", "spec: {}"), "MPIJob (kubeflow.org/v1) is not modelled"),
        (object("batch.volcano.sh/v1alpha1", "Job", "spec: {}"), "nothing runs for it"),
    ];
    for (text, feature) in cases {
        let mut said = Vec::new();
        read(&text, "m.yaml", 1, &mut said).unwrap();
        assert!(said.len() == 1 && !said[0].is_note() && said[0].message.contains(feature), "{said:?}");
    }
}

#[test]
fn a_kind_with_no_bearing_gets_a_note_and_keeps_its_fields() {
    let (text, mut said) = ("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: b}}", Vec::new());
    let read = read(text, "m.yaml", 1, &mut said).unwrap();
    assert!(said.len() == 1 && said[0].is_note());
    assert_eq!(wire::encode(&read[0].object, "")["data"], json!({"a": "b"}));
}

#[test]
fn each_api_version_prunes_the_spellings_of_the_other() {
    let cohort = |text: &str| objects(text)[0].to::<ClusterQueue>().unwrap().spec.cohort_name;
    let (new_field, new_version) = (QUEUE.replace("cohort", "cohortName"), QUEUE.replace("beta1", "beta2"));
    assert_eq!(
        [QUEUE, &new_field, &new_version, &new_field.replace("beta1", "beta2")].map(cohort),
        ["all", "", "", "all"]
    );
}

#[test]
fn a_version_that_the_release_does_not_serve_is_a_warning() {
    let count = |version| {
        let (kueue, mut said) =
            (Release::new(Component::Kueue, Component::Kueue.version(version).unwrap()), Vec::new());
        unserved(&documents(&format!("{JOB}---\n{}", QUEUE.replace("beta1", "beta2"))), &kueue, &mut said);
        said.len()
    };
    assert_eq!(["0.14", "0.15"].map(count), [1, 0]);
}

#[test]
fn an_exported_job_is_submitted_without_what_the_cluster_added() {
    let dump = documents(include_str!("../../tests/scenarios/kueue-api/dump.yaml"));
    let fresh = resubmit(dump, &mut Vec::new());
    let kinds: Vec<_> = fresh.iter().map(|document| document.object.kind()).collect();
    assert_eq!(kinds, [Kind::ResourceFlavor, Kind::ClusterQueue, Kind::LocalQueue, Kind::Job]);
    let job = fresh[3].object.to::<Job>().unwrap();
    assert!(job.spec.selector.is_none() && job.spec.template.meta.labels.is_empty() && job.meta.controller().is_none());
}

#[test]
fn each_limit_is_refused_by_name() {
    let levels = (1..30).map(|at| format!("a{at}: &a{at} [{}]\n", format!("*a{},", at - 1).repeat(9)));
    let laughs = format!("a0: &a0 [x]\n{}", levels.collect::<String>());
    let echoes = format!("a: &a {}\nb: [{}]", "x".repeat(50_000), "*a,".repeat(10_000));
    let stairs: String = (0..500).map(|at| format!("{}a:\n", " ".repeat(at))).collect();
    let tower: String = (1..100).map(|at| format!("a{at}: &a{at} [*a{}]\n", at - 1)).collect();
    let cases = [
        (format!("a0: &a0 x\n{tower}"), "nesting"),
        (laughs, "alias expansion"),
        (echoes, "alias expansion"),
        ("[".repeat(100_000), "nesting"),
        (stairs, "nesting"),
    ];
    for (text, limit) in cases {
        assert!(error(&text).contains(&format!("over the limit on {limit}")), "{}", error(&text));
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(limits::FILE_BYTES as u64 + 1).unwrap();
    assert!(read_file(file.path()).unwrap_err().message.contains("over the limit on file size"));
}

#[test]
fn a_file_may_be_utf_16() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let bytes: Vec<_> = format!("\u{feff}{JOB}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(&file, bytes).unwrap();
    assert_eq!(objects(&read_file(file.path()).unwrap()), objects(JOB));
}

#[test]
fn mangled_text_gives_objects_or_an_error_on_a_line_it_has() {
    const PIECES: [&str; 24] = [
        "\n",
        " ",
        "\t",
        "\r",
        "---",
        "...",
        ": ",
        "- ",
        "[",
        "]",
        "{",
        "}",
        "&a ",
        "*a",
        "<<: ",
        "\"",
        "|",
        "#",
        "é",
        "\u{feff}",
        "!!int ",
        "items: ",
        "null",
        "-9999999999999999999999",
    ];
    let seeds = [
        JOB.to_owned(),
        QUEUE.to_owned(),
        format!("{JOB}---\n{JOB}"),
        listed(&[QUEUE, JOB]),
        format!("{:#}", job_json()),
    ];
    property::check(500, select(seeds.to_vec()).prop_flat_map(|seed| property::damaged(seed, &PIECES)), |text| {
        match read(&text, "m.yaml", 1, &mut Vec::new()) {
            Err(error) => prop_assert!(error.line.unwrap() <= text.split(['\n', '\r']).count() + 1, "{error}"),
            Ok(read) => {
                for Document { object, api_version, .. } in read {
                    prop_assert_eq!(wire::decode(wire::encode(&object, &api_version)).unwrap(), object);
                }
            }
        }
        Ok(())
    });
}
