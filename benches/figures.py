#!/usr/bin/env python3
"""Prints the tables of docs/performance.md. Build first, with `cargo build --release`, and use a quiet machine."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SEARCHED = ROOT / "tests/recordings/fixes/partial-admission-restored-0.19.2/scenario.ron"
REAL_BASELINE_SECONDS = 416

QUEUE = """apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {{name: team-{queue}}}
spec:
  cohortName: cohort-{cohort}
  namespaceSelector: {{}}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: default
      resources: [{{name: cpu, nominalQuota: 10}}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {{name: team-{queue}}}
spec: {{clusterQueue: team-{queue}}}
"""
JOB = """apiVersion: batch/v1
kind: Job
metadata:
  name: job-{job}
  labels:
    kueue.x-k8s.io/queue-name: team-{queue}
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: pause
        resources:
          requests:
            cpu: "1"
"""
SCENARIO = """Scenario(
    name: "many-jobs",
    cluster: {"apiserver": (version: "1.34.3"), "controller-manager": (version: "1.34.3"), "kueue": (version: "0.19.2")},
    pods: (runtime: "20s"),
    steps: [Apply("queues.yaml"), Apply("jobs.yaml"), Drain("1000h")],
)"""


@dataclass
class Measured:
    result: dict[str, Any]
    seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_bytes >> 20} MiB"


@dataclass
class Bench:
    program: Path
    folder: Path
    uses_cpu_time: bool

    def measure(self, *args: object, threads: int | None = None) -> Measured:
        """Runs the program to a verdict of `holds`. A measure of threads is always by the clock."""
        command = [str(self.program), *map(str, args), "--format", "json"]
        command += ["--threads", str(threads)] if threads else []
        with tempfile.TemporaryFile() as output:
            began = time.monotonic()
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=output, cwd=self.folder).pid, 0)
            seconds = time.monotonic() - began
            if status != 0:
                sys.exit(f"{' '.join(command)} did not hold")
            output.seek(0)
            result = json.load(output)
        if self.uses_cpu_time and not threads:
            seconds = usage.ru_utime + usage.ru_stime
        return Measured(result, seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))

    def many_jobs(self, count: int) -> Measured:
        with open(self.folder / "queues.yaml", "w") as manifest:
            manifest.write("{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: default}}\n")
            manifest.writelines("---\n" + QUEUE.format(queue=queue, cohort=queue % 4) for queue in range(20))
        with open(self.folder / "jobs.yaml", "w") as manifest:
            manifest.writelines("---\n" + JOB.format(job=job, queue=job % 20) for job in range(count))
        (self.folder / "jobs.ron").write_text(SCENARIO)
        measured = self.measure("run", "jobs.ron")
        if measured.result["churn"]["events"]["Completed"] != count:
            sys.exit(f"not all {count} Jobs completed")
        return measured


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def searches(bench: Bench) -> None:
    runs = 5000
    sampled = bench.measure("explore", SEARCHED, "--runs", runs, "--threads", 1)
    row("Sampling, one thread", f"{runs / sampled.seconds:,.0f} schedules/s")
    one, two = (bench.measure("explore", SEARCHED, "--runs", runs, threads=threads) for threads in (1, 2))
    row("Two threads against one", f"{one.seconds / two.seconds:.2f} times")
    one, two = (bench.measure("explore", SEARCHED, "--exhaustive", threads=threads) for threads in (1, 2))
    row("Exhaustive search with one delay, one thread", f"{one}, {one.result['states']:,} states")
    row("Two threads against one", f"{one.seconds / two.seconds:.2f} times")


def loads(bench: Bench, largest: int) -> list[Measured]:
    files = ("kueue-baseline.ron", "kueue-large-scale.ron")
    baseline, large = (bench.measure("run", ROOT / "scenarios/load" / file) for file in files)
    speed = REAL_BASELINE_SECONDS / baseline.seconds
    row("`kueue-baseline.ron`", f"{baseline}, which is {speed:.0f} times faster than the real {REAL_BASELINE_SECONDS} s")
    row("`kueue-large-scale.ron`", large)
    for count in filter(None, (2000, 20000, largest)):
        row(f"{count:,} Jobs", bench.many_jobs(count))
    return [baseline, large]


def queueing(measured: Measured) -> None:
    figures = measured.result["queueing"]
    classes = sorted(figures["priorities"], key=lambda it: -it["priority"])
    means = ", ".join(f"{it['last_admission']['mean']:.1f}" for it in classes)
    use = next(it["reported_use"] for it in figures["quota"] if not it["queue"])
    evictions = ", ".join(str(it["evictions"]) for it in classes)
    row(measured.result["scenario"], f"{figures['makespan']:.0f} s", f"{use:.1%}", f"{means} s", evictions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "target/release/reconsim")
    parser.add_argument("--largest", type=int, default=100000, help="Jobs in the largest run, or 0 to leave it out")
    parser.add_argument("--cpu-time", action="store_true", help="measure CPU time, which a busy machine disturbs less")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args.program.resolve(), Path(folder), args.cpu_time)
        print("| Work | Measured |\n|---|---|")
        searches(bench)
        benchmarks = loads(bench, args.largest)
    print("\n| Scenario | Duration | Quota in use | Mean time to admission | Evictions |\n|---|---|---|---|---|")
    for measured in benchmarks:
        queueing(measured)


if __name__ == "__main__":
    main()
