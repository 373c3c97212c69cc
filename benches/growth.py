#!/usr/bin/env python3
"""Measures how time and memory grow with the work, each case at one size and at ten times that.

usage: benches/growth.py target/release/reconsim [CASE...]

Exits 1 if ten times the work takes more than twenty times the time or the memory, beyond the growth in requests.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from figures import Bench, Measured, row

GROWTH = 10
ALLOWED = 2

FLAVOR = "{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: default}}"
POD = "{restartPolicy: Never, containers: [{name: main, image: pause, resources: {requests: {cpu: %s}}}]}"

Case = tuple[str, dict[str, list[str]]]


def scenario(steps: str, runtime: str = "never", config: str = "{}", operators: str = "") -> str:
    kubernetes = '"apiserver": (version: "1.34"), "controller-manager": (version: "1.34")'
    cluster = f'{kubernetes}, "kueue": (version: "0.19", config: r#"{config}"#), {operators}'
    return f'Scenario(name: "growth", cluster: {{{cluster}}}, pods: (runtime: "{runtime}"), steps: [{steps}])'


def queue(name: str, cpus: int, more: str = "") -> list[str]:
    head = f"apiVersion: kueue.x-k8s.io/v1beta2, metadata: {{name: {name}}}"
    groups = f"[{{coveredResources: [cpu], flavors: [{{name: default, resources: [{{name: cpu, nominalQuota: {cpus}}}]}}]}}]"
    return [
        f"{{{head}, kind: ClusterQueue, spec: {{namespaceSelector: {{}}, resourceGroups: {groups}, {more}}}}}",
        f"{{{head}, kind: LocalQueue, spec: {{clusterQueue: {name}}}}}",
    ]


def job(name: str, queue_name: str = "main", cpu: str = "1", more: str = "") -> str:
    labels = f"{{kueue.x-k8s.io/queue-name: {queue_name}}}"
    spec = f"{{template: {{spec: {POD % cpu}}}, {more}}}"
    return f"{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}, labels: {labels}}}, spec: {spec}}}"


DRAIN = 'Apply("queues.yaml"), Settle, Apply("jobs.yaml"), Drain("9000h")'


def completions(size: int) -> Case:
    jobs = [job("a", more=f"completions: {size}")]
    return scenario(DRAIN, "2s"), {"queues": [FLAVOR, *queue("main", 1)], "jobs": jobs}


def wide_job(size: int) -> Case:
    jobs = [job("a", more=f"completions: {size}, parallelism: {size}")]
    return scenario(DRAIN, "20s"), {"queues": [FLAVOR, *queue("main", size)], "jobs": jobs}


def jobset(size: int) -> Case:
    template = f"{{spec: {{parallelism: 1, completions: 1, template: {{spec: {POD % 1}}}}}}}"
    spec = f"{{replicatedJobs: [{{name: w, replicas: {size}, template: {template}}}]}}"
    jobs = [f"{{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {{name: s}}, spec: {spec}}}"]
    return scenario(DRAIN, "1h", operators='"jobset": (version: "0.12")'), {"queues": [FLAVOR], "jobs": jobs}


def victims(size: int) -> Case:
    small = f'Load(classes: [(name: "a", template: "jobs.yaml", count: {size})])'
    large = f'(name: "b", template: "jobs.yaml", count: 1, priority: Fixed(100), requests: {{"cpu": Fixed({size})}})'
    steps = f'Apply("queues.yaml"), {small}, Wait("2h"), Load(classes: [{large}]), Wait("2h")'
    queues = queue("main", size, "preemption: {withinClusterQueue: LowerPriority}")
    return scenario(steps), {"queues": [FLAVOR, *queues], "jobs": [job("a")]}


def shapes(size: int) -> Case:
    jobs = [job(f"a-{at}", cpu=f"{5001 + at}m") for at in range(size)]
    return scenario(DRAIN, "20s"), {"queues": [FLAVOR, *queue("main", 10)], "jobs": jobs}


def pod_group(size: int) -> Case:
    labels = "{kueue.x-k8s.io/queue-name: main, kueue.x-k8s.io/pod-group-name: group}"
    marks = f'labels: {labels}, annotations: {{kueue.x-k8s.io/pod-group-total-count: "{size}"}}'
    pods = [f"{{apiVersion: v1, kind: Pod, metadata: {{name: p-{at}, {marks}}}, spec: {POD % 1}}}" for at in range(size)]
    return scenario(DRAIN, "20s"), {"queues": [FLAVOR, *queue("main", size)], "jobs": pods}


def cohort_tree(size: int) -> Case:
    """A chain of cohorts, each with one queue, whose two Jobs are one more than it has quota for."""
    queues, jobs = [FLAVOR], []
    for at in range(size):
        spec = f"{{parentName: c-{at - 1}}}" if at else "{}"
        queues.append(f"{{apiVersion: kueue.x-k8s.io/v1beta2, kind: Cohort, metadata: {{name: c-{at}}}, spec: {spec}}}")
        queues += queue(f"q-{at}", 1, f"cohortName: c-{at}, preemption: {{reclaimWithinCohort: Any}}")
        jobs += [job(f"{name}-{at}", f"q-{at}") for name in "ab"]
    return scenario(DRAIN, "1h"), {"queues": queues, "jobs": jobs}


CASES: dict[str, tuple[str, Callable[[int], Case], int]] = {
    "completions": ("Completions of one Job, one at a time", completions, 2000),
    "wide-job": ("Pods of one Job, all at once", wide_job, 500),
    "jobset": ("Jobs of one JobSet", jobset, 200),
    "victims": ("Victims of one preemptor", victims, 600),
    "shapes": ("Waiting Jobs, each of another size", shapes, 40),
    "pod-group": ("Pods of one group", pod_group, 200),
    "cohort-tree": ("Levels of a cohort tree", cohort_tree, 20),
}


def write(folder: Path, case: Case) -> None:
    text, manifests = case
    (folder / "growth.ron").write_text(text)
    for name, documents in manifests.items():
        (folder / f"{name}.yaml").write_text("\n---\n".join(documents))


def measure(bench: Bench, case: Case) -> Measured:
    write(bench.folder, case)
    return bench.measure("run", "growth.ron")


def sent(measured: Measured) -> int:
    """An Event is a request too."""
    return int(measured.result["requests"] + sum(measured.result["churn"]["events"].values()))


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(CASES):
        sys.exit(f"{__doc__}\nThe cases are {', '.join(CASES)}.")
    print("| Work | Sizes | Requests | Time | Memory | At the larger size |\n|---|---|--:|--:|--:|---|")
    too_steep = []
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(sys.argv[1]).resolve(), Path(folder), uses_cpu_time=True)
        for name in sys.argv[2:] or CASES:
            title, case, size = CASES[name]
            small, large = measure(bench, case(size)), measure(bench, case(GROWTH * size))
            requests = sent(large) / sent(small)
            costs = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
            row(title, f"{size:,} and {GROWTH * size:,}", *(f"{it:.0f}×" for it in (requests, *costs)), large)
            if max(costs) > ALLOWED * max(GROWTH, requests):
                too_steep.append(name)
    if too_steep:
        sys.exit(f"these grow too steeply: {', '.join(too_steep)}")


if __name__ == "__main__":
    main()
