//! Tests of published traces' layouts. Each file here has a published header and rows of our own.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::json;

use crate::{
    api::{Job, Kind, QUEUE_NAME, Typed},
    plan::{Scenario, script::Op},
    scenario::source::{Files, Source},
};

const JOB: &str = include_str!("../../../../scenarios/load/job.yaml");
const QUEUE: &str = include_str!("../../../../scenarios/load/queue.yaml");

/// Each job as `seconds queue pods runtime requests`, and the ClusterQueues, of a trace whose tenants get queues.
fn replayed(files: &[(&str, &str)], options: &str) -> Result<(Vec<String>, String), String> {
    let trace = format!("(file: {:?}, {options})", files[0].0);
    let steps = format!("Queues(template: \"q\", trace: {trace}), Load(classes: [(template: \"j\", trace: {trace})])");
    let files =
        BTreeMap::from_iter([("j", JOB), ("q", QUEUE)].iter().chain(files).map(|(a, b)| ((*a).into(), (*b).into())));
    let source = Source::new("s.ron", &format!("Scenario(name: \"t\", cluster: {{}}, steps: [{steps}])"));
    let scenario = Scenario::read(source, &Files::Held(files)).map_err(|error| error.to_string())?;
    let Op::Load(load) = &scenario.lines[1].op else { panic!("not a Load") };
    let arrivals = load.arrivals(0);
    let jobs = arrivals.iter().filter_map(|(at, object)| {
        let job: &Job = object.to()?;
        let template = &job.spec.template;
        let requests = template.spec.containers[0].resources.requests.iter().map(|(_, it)| it).join("+");
        let (queue, runtime) = (job.meta.labels.value(QUEUE_NAME), template.meta.annotations.value("reconsim/runtime"));
        Some(format!("{} {queue} {} {runtime} {requests}", at.as_secs(), job.spec.pod_count()))
    });
    let queues =
        scenario.lines[0].op.documents().iter().map(|it| it.object.key()).filter(|key| key.kind == Kind::ClusterQueue);
    Ok((jobs.collect(), queues.map(|key| key.name).join(" ")))
}

fn jobs(file: &str, text: &str, options: &str) -> Vec<String> {
    replayed(&[(file, text)], options).unwrap().0
}

const HELIOS: &str = "job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,duration,queue
1,uA,vcB2,16,64,2,COMPLETED,2020-04-01 10:00:00,2020-04-01 10:05:00,2020-04-01 10:06:00,60,300
2,uB,vcb2,12,10,8,FAILED,2020-04-01 10:00:10,2020-04-01 10:00:10,2020-04-01 10:00:40,30,0
3,uB,vcB10,0,4,1,COMPLETED,2020-04-01 10:00:20,2020-04-01 10:00:20,2020-04-01 10:00:25,5,0
4,uB,vcGone,0,0,0,CANCELLED,2020-04-01 10:00:30,2020-04-01 10:00:30,2020-04-01 10:00:30,0,0
";

#[test]
fn helios_gives_totals_that_stay_whole_and_a_queue_for_each_virtual_cluster() {
    let (all, queues) = replayed(&[("log.csv", HELIOS)], "").unwrap();
    assert_eq!(all, ["0 team-vcb2 2 1m 32+8", "10 team-vcb2-2 6 30s 1667m+2", "20 team-vcb10 1 5s 4"]);
    assert_eq!(queues, "team-vcb2 team-vcb10 team-vcb2-2");
    assert_eq!(jobs("log.csv", HELIOS, r#"columns: {"tenant": "user", "cpu": ""}"#)[0], "0 team-ua 2 1m 1+8");
}

#[test]
fn a_class_that_chooses_its_own_amounts_gets_nothing_from_a_layout() {
    assert_eq!(jobs("log.csv", HELIOS, r#"columns: {"nvidia.com/gpu": "gpu_num"}"#)[0], "0 team-vcb2 1 1m 1+16");
}

#[test]
fn alibabas_traces_give_whole_devices_and_only_the_jobs_with_a_known_runtime() {
    let tasks = "a,worker,2.0,Terminated,100.0,160.0,600.0,1.5,50.0,T4\nb,ps,1.0,Running,110.0,,50.0,2.0,,\n\
                 c,ps,1.0,Failed,120.0,125.0,50.0,2.0,,\nd,ps,1.0,Waiting,,,50.0,2.0,,\n";
    let expected = ["0 team-worker 2 1m 6+1536Mi+1", "20 team-ps 1 5s 500m+2Gi"];
    assert_eq!(jobs("pai_task_table.csv", tasks, r#"columns: {"tenant": "task_name"}"#), expected);

    let sample = "job_id,num_inst,submit_time,num_cpu,num_gpu,gpu_type,duration,user\n0,5.0,7,6.0,0.25,T4,40.0,d4d5\n";
    assert_eq!(jobs("pai_job_no_estimate_100K.csv", sample, ""), ["0 team-d4d5 5 40s 6+1"]);

    let pods =
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time
p0,4000,2048,1,220,,BE,Running,1000,1100,1040\np1,8000,1024,2,1000,,LS,Pending,1010,1020,\n";
    assert_eq!(jobs("pods.csv", pods, r#"columns: {"tenant": "qos"}"#), ["0 team-be 1 1m 4+2Gi+1"]);

    let (timeless, options) =
        ("name,cpu_milli,num_gpu,gpu_milli\np0,500,1,220\n", r#"columns: {"tenant": "name", "submit": ""}"#);
    assert_eq!(jobs("pods.csv", timeless, options), ["0 team-p0 1  500m+1"]);

    let instances = "instance_sn,role,app_name,cpu_request,cpu_limit,gpu_request,gpu_limit,memory_request,memory_limit,\
        creation_time,scheduled_time,deletion_time\ni0,HN,app_0,12,12,1,1,120.0,120.0,,,500\ni1,CN,app_1,8,8,0,0,40.0,40.0,7.0,9.0,19.0\n";
    assert_eq!(jobs("dlrm.csv", instances, ""), ["0 team-app-1 1 10s 8+40Gi"]);

    let spot = "job_name,organization,gpu_model,cpu_request,gpu_request,worker_num,submit_time,duration,job_type\n1,13,A10,20,0.5,3,0,90,HP\n";
    assert_eq!(jobs("job_info_df.csv", spot, ""), ["0 team-13 3 1m 30s 20+1"]);
}

#[test]
fn sacct_gives_jobs_without_their_steps() {
    let listed = "JobID|Account|Submit|Start|End|Elapsed|AllocTRES|TotalCPU|Priority|State
7|physics|2026-03-02T09:00:00|2026-03-02T09:10:00|2026-03-03T09:10:30|1-00:00:30|billing=8,cpu=8,gres/gpu:a100=4,gres/gpu=4,mem=64G,node=2|10:00.1|4294|COMPLETED
7.batch|physics|2026-03-02T09:10:00|2026-03-02T09:10:00|2026-03-03T09:10:30|1-00:00:30|cpu=4,mem=32G,node=1|10:00.1||COMPLETED
8|biology|2026-03-02T09:00:05|None|2026-03-02T09:01:00|00:00:00||00:00:00|17|CANCELLED by 5
9_1|biology|2026-03-02T09:00:09|2026-03-02T09:00:09|Unknown|00:02:00|cpu=1,mem=500M,node=1|00:00:00|17|RUNNING
";
    assert_eq!(jobs("sacct.txt", listed, ""), ["0 team-physics 2 1day 30s 4+32Gi+2", "9 team-biology 1 2m 1+500Mi"]);
    let columns = "JobID|User|Submit|Start|End|NNodes|NCPUS|ReqMem\n1|ann|2026-03-02T09:00:00|2026-03-02T09:00:10|2026-03-02T09:00:30|2|8|1Gc\n";
    assert_eq!(jobs("sacct.txt", columns, ""), ["0 team-ann 2 20s 4+4Gi"]);
    let padded = "JobID   Submit   NNodes\n------- -------- ------\n1       0        2\n";
    assert!(replayed(&[("sacct.txt", padded)], "").unwrap_err().contains("--parsable2"));
}

#[test]
fn any_file_can_have_totals_an_end_and_tenants() {
    let text = "Submit,End time,Pods,Total GPUs,Total memory (GiB),Team\n0,50,4,8,2,R&D / Vision\n5,6,,3,1,\n";
    assert_eq!(jobs("t.csv", text, ""), ["0 team-r-d-vision 4 50s 1+512Mi+2", "5 team-unknown 1 1s 1+1Gi+3"]);
    let error = replayed(&[("t.csv", "submit,runtime\n0,1\n")], "").unwrap_err();
    assert!(error.starts_with("t.csv:1: none of the columns") && error.contains("\"tenant\""), "{error}");
}

#[test]
fn the_log_of_kueue_optimizer_gives_each_submitted_job_once() {
    let pod = json!({"containers": [{"resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "9", "google.com/tpu": "4"}}}]});
    let event = |kind: &str, name: &str, second: u32, event: &str, object| {
        let payload = json!({"objectKind": kind, "name": name, "namespace": "lab", "localQueueName": "main",
            "creationTime": format!("2026-01-01T00:00:0{second}Z"), "object": object});
        json!({"eventType": event, "payload": payload}).to_string()
    };
    let timed =
        json!({"metadata": {"annotations": {"kueue-optimizer.gke.io/pod-execution-time-seconds": "10s"}}, "spec": pod});
    let set = json!({"spec": {"replicatedJobs": [{"replicas": 2, "template": {"spec": {"parallelism": 3, "template": timed}}}]}});
    let job = |meta| json!({"metadata": meta, "spec": {"parallelism": 2, "template": {"spec": pod}}});
    let log = [
        event("JobSet", "a", 1, "New", set.clone()),
        event("Job", "a-0", 1, "New", job(json!({"ownerReferences": [{"kind": "JobSet"}]}))),
        event("JobSet", "a", 1, "Update", set),
        event("Job", "b", 4, "New", job(json!({}))),
        event("Job", "unfinished", 5, "New", job(json!({}))),
    ];
    let ran = |event, seconds| json!({"eventType": event, "payload": {"ownerKind": "Job", "namespace": "lab", "ownerName": "b", "executionDurationSeconds": seconds}});
    let (log, ran) = (log.join("\n"), format!("{}\n{}\n", ran("FullExecution", 42), ran("PartialExecution", 7)));
    let (all, _) = replayed(&[("x/workflows.json", &log), ("x/execution-time.json", &ran)], "").unwrap();
    assert_eq!(all, ["0 team-lab-main 6 10s 2+4", "3 team-lab-main 2 42s 2+4"]);
    for (text, says) in [
        (format!("{log}\n{{\"eventT"), ":6: this is not one JSON event"),
        (ran, ":1: the eventType \"FullExecution\" is none of New, Update, Deleted"),
        (log.replace("\"replicas\":2", "\"replicas\":\"n/a\""), ":1: replicas is \"n/a\", which is not a count"),
        (log.replace("\"main\"", "\"\""), ": the trace has no jobs"),
    ] {
        let error = replayed(&[("workflows.json", &text)], "").unwrap_err();
        assert!(error.starts_with(&format!("workflows.json{says}")), "{error}");
    }
}
