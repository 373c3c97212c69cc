//! Reduces a run's JSON to the facts that recordings hold, which leave out names, UIDs and times that vary.
//!
//! The test of the recordings compiles this file too, so it imports nothing of the crate.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use regex::Regex;
use serde_json::{Value, json};

const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";

pub type Facts = BTreeMap<String, Value>;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn or(value: &Value, default: Value) -> Value {
    if value.is_null() { default } else { value.clone() }
}

/// Null in place of anything empty.
fn filled(value: Value) -> Value {
    if [json!(""), json!([]), json!({}), json!(0), json!(false)].contains(&value) { Value::Null } else { value }
}

fn is_set(value: &Value) -> bool {
    !filled(value.clone()).is_null()
}

/// A quantity as a number, so that its spelling does not matter.
fn number(quantity: &Value) -> Value {
    let written = quantity.as_str().map_or_else(|| or(quantity, json!(0)).to_string(), str::to_owned);
    let digits = written.trim_end_matches(char::is_alphabetic);
    let (Ok(amount), suffix) = (digits.parse::<f64>(), &written[digits.len()..]) else { return quantity.clone() };
    let power = |letters: &str| letters.find(&suffix[..1]).map_or(0, |place| place as i32 + 1);
    let amount = match suffix {
        "" => amount,
        "m" | "u" | "n" => amount / 1000f64.powi(power("mun")),
        _ if suffix.ends_with('i') => amount * 1024f64.powi(power("KMGTPE")),
        _ => amount * 1000f64.powi(power("kMGTPE")),
    };
    if amount.fract() == 0.0 { json!(amount as i64) } else { json!(amount) }
}

/// The Pods in each domain of a topology assignment, in either of its spellings and however that is cut into slices.
fn domains(assignment: &Value) -> Value {
    let listed = items(&assignment["domains"])
        .map(|it| (Vec::from_iter(items(&it["values"]).map(text)).join("/"), it["count"].clone()));
    let sliced = items(&assignment["slices"]).flat_map(|slice| {
        (0..slice["domainCount"].as_u64().unwrap_or(0) as usize).map(move |at| {
            let value = |level: &Value| {
                let each = &level["individual"];
                [&level["universal"], &each["prefix"], &each["roots"][at], &each["suffix"]].map(text).concat()
            };
            let (path, counts) = (Vec::from_iter(items(&slice["valuesPerLevel"]).map(value)), &slice["podCounts"]);
            (path.join("/"), or(&counts["universal"], counts["individual"][at].clone()))
        })
    });
    listed.chain(sliced).collect()
}

/// The facts of one object. A null one is absent.
#[derive(Default)]
struct Sheet(Facts);

impl Sheet {
    fn of(object: &Value) -> Option<Self> {
        let (mut sheet, spec, status) = (Self::default(), &object["spec"], &object["status"]);
        match text(&object["kind"]) {
            "Job" => sheet.job(spec, status),
            "Workload" => sheet.workload(spec, status),
            "ClusterQueue" => sheet.cluster_queue(status),
            "MultiKueueCluster" => {}
            "AdmissionCheck" if spec["controllerName"] == MULTIKUEUE => {}
            "LocalQueue" => sheet.queue(status),
            "Deployment" | "StatefulSet" | "LeaderWorkerSet" => sheet.replicas(spec, status),
            "ResourceQuota" => {
                sheet.put("used", Value::from_iter(fields(&status["used"]).map(|(name, it)| (name, number(it)))))
            }
            "ProvisioningRequest" => {
                sheet.put("counts", Value::from_iter(items(&spec["podSets"]).map(|it| it["count"].clone())));
            }
            _ if spec["replicatedJobs"].is_array() => sheet.replicated_jobs(spec, status),
            _ if spec["mpiReplicaSpecs"].is_object() => sheet.replica_specs(spec),
            _ => return None,
        }
        for condition in items(&status["conditions"]) {
            let state = format!("{} {}", text(&condition["status"]), text(&condition["reason"]));
            sheet.put(format!("condition/{}", text(&condition["type"])), state.trim());
        }
        sheet.put("dispatched", (spec["managedBy"] == MULTIKUEUE).then_some(true));
        sheet.put("exists", true);
        sheet.put("deleting", is_set(&object["metadata"]["deletionTimestamp"]).then_some(true));
        Some(sheet)
    }

    fn put(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    fn counts(&mut self, from: &Value, names: &[&str]) {
        names.iter().for_each(|name| self.put(*name, or(&from[name], json!(0))));
    }

    fn pod_spec(&mut self, prefix: &str, pod: &Value) {
        let mut tolerations = Vec::from_iter(items(&pod["tolerations"]).map(|it| text(&it["key"])));
        tolerations.sort_unstable();
        let requests = |container: &Value| {
            Value::from_iter(fields(&container["resources"]["requests"]).map(|(name, it)| (name, number(it))))
        };
        self.put(format!("{prefix}/nodeSelector"), or(&pod["nodeSelector"], json!({})));
        self.put(format!("{prefix}/tolerations"), tolerations);
        self.put(format!("{prefix}/requests"), Value::from_iter(items(&pod["containers"]).map(requests)));
    }

    fn job(&mut self, spec: &Value, status: &Value) {
        self.put("suspend", spec["suspend"] == true);
        self.put("parallelism", spec["parallelism"].clone());
        self.put("completions", spec["completions"].clone());
        self.pod_spec("template", &spec["template"]["spec"]);
        self.counts(status, &["active", "ready", "terminating", "succeeded", "failed"]);
        for name in ["completedIndexes", "failedIndexes"] {
            self.put(name, filled(status[name].clone()));
        }
        for name in ["startTime", "completionTime"] {
            self.put(name, is_set(&status[name]).then_some("set"));
        }
    }

    fn replicas(&mut self, spec: &Value, status: &Value) {
        self.put("wanted", or(&spec["replicas"], json!(1)));
        self.counts(status, &["replicas", "readyReplicas", "updatedReplicas", "availableReplicas", "currentReplicas"]);
    }

    fn replicated_jobs(&mut self, spec: &Value, status: &Value) {
        self.put("suspend", spec["suspend"] == true);
        self.put("successPolicy", spec["successPolicy"]["operator"].clone());
        self.counts(status, &["restarts"]);
        for replicated in items(&spec["replicatedJobs"]) {
            let (name, job) = (text(&replicated["name"]), &replicated["template"]["spec"]);
            self.put(format!("{name}/completionMode"), job["completionMode"].clone());
            self.put(format!("{name}/restartPolicy"), job["template"]["spec"]["restartPolicy"].clone());
            self.pod_spec(name, &job["template"]["spec"]);
        }
    }

    fn replica_specs(&mut self, spec: &Value) {
        self.put("suspend", spec["runPolicy"]["suspend"] == true);
        for (role, replica) in fields(&spec["mpiReplicaSpecs"]) {
            self.put(format!("{role}/replicas"), or(&replica["replicas"], json!(1)));
            self.put(format!("{role}/nodeSelector"), or(&replica["template"]["spec"]["nodeSelector"], json!({})));
        }
    }

    fn workload(&mut self, spec: &Value, status: &Value) {
        let admission = &status["admission"];
        let assigned = |it: &Value| json!({"count": it["count"], "flavors": or(&it["flavors"], json!({}))});
        let reclaimable: i64 = items(&status["reclaimablePods"]).filter_map(|it| it["count"].as_i64()).sum();
        let checks = items(&status["admissionChecks"]).map(|it| (text(&it["name"]), it["state"].clone()));
        self.counts(spec, &["priority"]);
        self.put("active", spec["active"] != false);
        self.put("counts", Value::from_iter(items(&spec["podSets"]).map(|it| it["count"].clone())));
        self.put("clusterQueue", admission["clusterQueue"].clone());
        self.put("admitted", filled(items(&admission["podSetAssignments"]).map(assigned).collect()));
        let placed =
            Vec::from_iter(items(&admission["podSetAssignments"]).map(|it| domains(&it["topologyAssignment"])));
        self.put("topology", placed.iter().any(is_set).then_some(placed));
        self.put("unhealthyNodes", filled(items(&status["unhealthyNodes"]).map(|it| it["name"].clone()).collect()));
        self.put("reclaimable", filled(reclaimable.into()));
        self.put("requeues", status["requeueState"]["count"].clone());
        self.put("checks", filled(checks.collect()));
        let gates = items(&status["preemptionGates"]).map(|it| (text(&it["name"]), it["position"].clone()));
        self.put("preemptionGates", filled(gates.collect()));
        self.put("clusterName", status["clusterName"].clone());
        self.put("nominated", filled(json!(BTreeSet::from_iter(items(&status["nominatedClusterNames"]).map(text)))));
    }

    fn queue(&mut self, status: &Value) {
        self.counts(status, &["pendingWorkloads", "reservingWorkloads", "admittedWorkloads"]);
    }

    fn cluster_queue(&mut self, status: &Value) {
        self.queue(status);
        for flavor in items(&status["flavorsReservation"]) {
            for resource in items(&flavor["resources"]) {
                let name = format!("reserved/{}/{}", text(&flavor["name"]), text(&resource["name"]));
                self.put(name, [number(&resource["total"]), number(&resource["borrowed"])]);
            }
        }
    }
}

/// A name without its hashes and random letters, for the kinds and owners that have those.
fn steady_name(kind: &str, name: &str) -> String {
    static HASHED: LazyLock<[(&str, Regex); 3]> = LazyLock::new(|| {
        let patterns = [
            ("ReplicaSet", "^(.+)-[4-9b-df]{6,10}$"),
            ("Pod", "^(.+)-[4-9b-df]{6,10}-[a-z0-9]{5}$"),
            ("Workload", "^((?:statefulset|leaderworkerset)-.+)-[0-9a-f]{5}$"),
        ];
        patterns.map(|(kind, pattern)| (kind, Regex::new(pattern).expect("the pattern is well formed")))
    });
    HASHED.iter().find(|(own, _)| *own == kind).map_or(name.into(), |(_, pattern)| pattern.replace(name, "$1").into())
}

/// Pods go by their owner, and so does a Workload that has one.
fn subject(object: &Value) -> String {
    let meta = &object["metadata"];
    let named = |kind: &Value, name: &Value| match text(&meta["namespace"]) {
        "" | "default" => format!("{}/{}", text(kind).to_lowercase(), steady_name(text(kind), text(name))),
        namespace => format!("{}/{namespace}/{}", text(kind).to_lowercase(), steady_name(text(kind), text(name))),
    };
    let own = named(&object["kind"], &meta["name"]);
    let owner = items(&meta["ownerReferences"]).find(|it| it["controller"] == true);
    match (text(&object["kind"]), owner.map(|it| named(&it["kind"], &it["name"]))) {
        ("Pod", Some(owner)) => format!("pods-of:{owner}"),
        ("Pod", None) if is_set(&meta["generateName"]) => "pods-of:orphans".into(),
        ("Pod", None) => format!("pods-of:{own}"),
        ("Workload", Some(owner)) => format!("workload-of:{owner}"),
        // Its name begins with its Workload's, which ends in a hash.
        ("ProvisioningRequest", _) => {
            Regex::new("-[0-9a-f]{5}-").expect("the pattern is well formed").replace(&own, "-").into_owned()
        }
        // A worker's copy has no owner until its job comes, and its name ends in a hash.
        ("Workload", None) if is_set(&meta["labels"][format!("{MULTIKUEUE}-origin")]) => {
            format!("{}-*", own.rsplit_once('-').map_or(own.as_str(), |(stem, _)| stem))
        }
        _ => own,
    }
}

fn pod_state(pod: &Value) -> String {
    let marks = [
        (&pod["spec"]["schedulingGates"], " gated"),
        (&pod["metadata"]["deletionTimestamp"], " deleting"),
        (&pod["metadata"]["finalizers"], " finalizer"),
    ];
    let marks = marks.into_iter().filter(|(field, _)| is_set(field)).map(|(_, mark)| mark);
    [pod["status"]["phase"].as_str().unwrap_or("Pending")].into_iter().chain(marks).collect()
}

/// Kueue gives the hosts of a group to its Pods in any order, unless they have ranks.
fn placed_subject(pod: &Value) -> String {
    let meta = &pod["metadata"];
    let is_ranked = is_set(&meta["annotations"]["kueue.x-k8s.io/pod-group-pod-index-label"]);
    match meta["labels"]["kueue.x-k8s.io/pod-group-name"].as_str().filter(|_| !is_ranked) {
        Some(group) => format!("nodes-of:workload/{}/{group}", meta["namespace"].as_str().unwrap_or_default()),
        None => subject(pod).replacen("pods-of:", "nodes-of:", 1),
    }
}

fn snapshot(objects: &Value) -> Facts {
    let (mut facts, mut sheets) = (Facts::new(), BTreeMap::<_, Vec<_>>::new());
    for object in items(objects) {
        if object["kind"] == "Pod" {
            let mut count = |fact: String, value: &str| {
                let count = &mut facts.entry(fact).or_default()[value];
                *count = json!(count.as_u64().unwrap_or(0) + 1);
            };
            count(subject(object), &pod_state(object));
            // A cluster without Nodes binds every Pod to `node`.
            if let Some(node) = object["spec"]["nodeName"].as_str().filter(|node| *node != "node") {
                count(placed_subject(object), node);
            }
        }
        sheets.entry(subject(object)).or_default().extend(Sheet::of(object));
    }
    for (subject, mut sheets) in sheets {
        // One job can have several Workloads, which are numbered in the order of their facts.
        sheets.sort_by_cached_key(|sheet| json!(sheet.0).to_string());
        for (sheet, number) in sheets.into_iter().zip(1..) {
            let subject = if number == 1 { subject.clone() } else { format!("{subject}#{number}") };
            let present = sheet.0.into_iter().filter(|(_, value)| !value.is_null());
            facts.extend(present.map(|(name, value)| (format!("{subject} {name}"), value)));
        }
    }
    facts
}

/// What each `Try` was answered, and what each `Snapshot` held.
pub fn state(report: &Value) -> Facts {
    let kinds = "Invalid value|Forbidden|Required value|Unsupported value|Duplicate value|Too long|Too many";
    let field_error = Regex::new(&format!(r"(?:^|[ \[])((?:spec|status|metadata)[\w.\[\]/-]*: (?:{kinds}))"))
        .expect("the pattern is well formed");
    let mut facts = Facts::new();
    for (label, response) in fields(&report["responses"]) {
        facts.insert(format!("response {label}: code"), response["code"].clone());
        let errors: BTreeSet<_> =
            field_error.captures_iter(text(&response["message"])).map(|it| it[1].to_owned()).collect();
        facts.extend((!errors.is_empty()).then(|| (format!("response {label}: errors"), json!(errors))));
    }
    for (name, objects) in fields(&report["snapshots"]) {
        facts.extend(snapshot(objects).into_iter().map(|(fact, value)| (format!("{name}: {fact}"), value)));
    }
    facts
}

/// Controllers' writes and reconciles, and 1 for each Event reason, since real clients merge repeated Events.
pub fn churn(report: &Value) -> BTreeMap<String, u64> {
    let (churn, mut counts) = (&report["churn"], BTreeMap::new());
    let mut add = |name: String, count: &Value| *counts.entry(name).or_default() += count.as_u64().unwrap_or(0);
    let is_scored = |row: &&Value| {
        !["user", "kubelet"].contains(&text(&row["component"])) && row["verb"] != "get" && row["resource"] != "events"
    };
    for row in items(&churn["requests"]).filter(is_scored) {
        let target = format!("{} {}/{}", text(&row["component"]), text(&row["resource"]), text(&row["subresource"]));
        for (name, column) in [("writes", "count"), ("noop", "noop"), ("conflict", "conflict"), ("denied", "denied")] {
            add(format!("{name} {}", target.trim_end_matches('/')), &row[column]);
        }
    }
    fields(&churn["events"]).for_each(|(reason, count)| add(format!("events {reason}"), &json!(u8::from(count != 0))));
    for controller in ["controller-manager/job", "kueue/job", "kueue/workload"] {
        add(format!("reconciles {controller}"), &churn["reconciles"][controller]);
    }
    counts.retain(|_, count| *count > 0);
    counts
}
