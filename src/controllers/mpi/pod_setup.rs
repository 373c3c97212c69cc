//! What the operator adds to a Pod so that MPI can reach it: DNS settings, SSH keys, the hostfile and the environment.

use serde_json::{Value, json};

use crate::{
    api::{MPIJob, PodSpec, Rest},
    releases::{MpiBehaviour as B, Release},
};

const CONFIG_MOUNT_PATH: &str = "/etc/mpi";
const HOSTFILE: &str = "/etc/mpi/hostfile";
const SSH_ARGUMENTS: &str = "-o ConnectionAttempts=10";

pub fn set_up_worker(pod: &mut PodSpec, job: &MPIJob, release: &Release) {
    if release.has(B::WorkerSearchDomain) {
        let mut config = pod.rest.get("dnsConfig").filter(|it| it.is_object()).cloned().unwrap_or_else(|| json!({}));
        let domain = format!("{}.{}.svc.cluster.local", job.meta.name, job.meta.namespace);
        config["searches"] = extended(config.get("searches"), [domain.into()]);
        pod.rest.insert("dnsConfig", config);
    }
    let Some(main) = pod.containers.first_mut() else { return };
    let is_given = |field| main.rest.get(field).and_then(Value::as_array).is_some_and(|words| !words.is_empty());
    if !is_given("command") && !is_given("args") {
        main.rest.insert("command", json!(["/usr/sbin/sshd", "-De"]));
    }
    append(&mut main.rest, "env", [variable("K_MPI_JOB_ROLE", "worker")]);
    set_up_ssh(pod, job);
}

pub fn set_up_launcher(pod: &mut PodSpec, job: &MPIJob) {
    let Some(main) = pod.containers.first_mut() else { return };
    append(&mut main.rest, "env", launcher_environment(job));
    set_up_ssh(pod, job);
    let file = |name: &str, mode: u32| json!({"key": name, "path": name, "mode": mode});
    let items = [file("hostfile", 0o444), file("discover_hosts.sh", 0o555)];
    let source = json!({"name": format!("{}-config", job.meta.name), "items": items});
    mount(pod, "mpi-job-config", CONFIG_MOUNT_PATH, ("configMap", source));
}

fn launcher_environment(job: &MPIJob) -> Vec<Value> {
    let slots = job.spec.slots_per_worker.unwrap_or(1).to_string();
    let own: &[(&str, &str)] = match job.spec.mpi_implementation.as_str() {
        "Intel" => &[
            ("I_MPI_HYDRA_HOST_FILE", HOSTFILE),
            ("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", SSH_ARGUMENTS),
            ("I_MPI_PERHOST", &slots),
        ],
        "MPICH" => &[("HYDRA_HOST_FILE", HOSTFILE), ("HYDRA_LAUNCH_EXTRA_ARGS", SSH_ARGUMENTS)],
        _ => &[
            ("OMPI_MCA_orte_keep_fqdn_hostnames", "true"),
            ("OMPI_MCA_orte_default_hostfile", HOSTFILE),
            ("OMPI_MCA_plm_rsh_args", SSH_ARGUMENTS),
            ("OMPI_MCA_orte_set_default_slots", &slots),
        ],
    };
    let mut variables = vec![variable("K_MPI_JOB_ROLE", "launcher")];
    variables.extend(own.iter().map(|(name, value)| variable(name, value)));
    // Empty values hide the GPUs from a launcher that does none of the work.
    if job.spec.run_launcher_as_worker != Some(true) {
        variables.extend(["NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES"].map(|name| json!({"name": name})));
    }
    variables
}

/// `setupSSHOnPod`, and the DNS policy that lets a Pod on the host's network find its peers.
fn set_up_ssh(pod: &mut PodSpec, job: &MPIJob) {
    if pod.rest.get("hostNetwork") == Some(&Value::Bool(true)) {
        pod.dns_policy = "ClusterFirstWithHostNet".into();
    }
    let files = [("ssh-privatekey", "id_rsa"), ("ssh-publickey", "id_rsa.pub"), ("ssh-publickey", "authorized_keys")];
    let items = files.map(|(key, path)| json!({"key": key, "path": path}));
    let mut source = json!({"secretName": format!("{}-ssh", job.meta.name), "items": items});
    if job.spec.ssh_auth_mount_path == "/root/.ssh" {
        source["defaultMode"] = 0o600.into();
    }
    mount(pod, "ssh-auth", &job.spec.ssh_auth_mount_path, ("secret", source));
}

/// Adds a volume, and mounts it in the first container.
fn mount(pod: &mut PodSpec, name: &str, path: &str, (kind, source): (&str, Value)) {
    append(&mut pod.rest, "volumes", [json!({"name": name, kind: source})]);
    if let Some(main) = pod.containers.first_mut() {
        append(&mut main.rest, "volumeMounts", [json!({"name": name, "mountPath": path})]);
    }
}

fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

fn append(fields: &mut Rest, name: &str, items: impl IntoIterator<Item = Value>) {
    fields.insert(name, extended(fields.get(name), items));
}

fn extended(list: Option<&Value>, items: impl IntoIterator<Item = Value>) -> Value {
    list.and_then(Value::as_array).into_iter().flatten().cloned().chain(items).collect()
}
