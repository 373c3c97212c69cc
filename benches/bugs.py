#!/usr/bin/env python3
"""Measures how soon `explore` finds each known bug, and checks that its fix closes it.

usage: benches/bugs.py target/release/reconsim > reports/bugs.md

Exits 1 if a seed misses a bug, a witness does not replay, the invariants still break without the behaviour, or a file
of known causes hides it.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SEEDS = 20
RUNS = 10_000
KNOWN_RUNS = 1_000
FOLDER = Path(__file__).resolve().parent.parent / "scenarios" / "bugs"
ROWS = [line.split() for line in (FOLDER / "invariants.txt").read_text().splitlines()[1:]]
FAULTS = {bug: faults for bug, faults, *_ in ROWS}
INVARIANTS = {bug: invariants for bug, _, *invariants in ROWS}
# Without its bug, a delay can still break the same invariants in each of these scenarios, through these other faults.
OTHER_FAULTS = {
    "statefulset-keeps-old-count": "late-resize-finishes-workload and unseen-statefulset-keeps-pods-gated",
    "statefulset-relabels-ungated-pods": "admitted-statefulset-cannot-move",
    "percent-surge-read-as-zero": "surge-group-loses-its-workload",
    "provisioning-asks-for-no-pods": "provisioning-error-outlives-cause",
    "provisioning-retry-count-stuck": "provisioning-write-unlocked",
}

Finding = dict[str, Any]


def findings(bug: str, *arguments: object) -> tuple[list[Finding], float]:
    """Runs the program, and returns the findings that show the bug and the CPU seconds that it took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.argv[1], *map(str, arguments), "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode == 2:
        sys.exit(done.stderr)
    listed = [it for it in json.loads(done.stdout)["violations"] if it["invariant"] in INVARIANTS[bug]]
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return [it for it in listed if not it.get("accepted")], seconds


def explore(bug: str, out: str, runs: int, *more: object) -> tuple[list[Finding], float]:
    faults = FAULTS[bug]
    return findings(bug, "explore", FOLDER / f"{bug}.ron", "--runs", runs, "--faults", faults, "--out", out, *more)


def find(bug: str, out: str, seed: int) -> tuple[int, float, Finding]:
    """The schedules up to the first that shows the bug, the time of a search of just those, and its finding."""
    for runs in (1, 30, 300, 2000, RUNS):
        if found := explore(bug, out, runs, "--seed", seed)[0]:
            schedules = min(it["first"] for it in found) + 1
            (finding, *_), seconds = explore(bug, out, schedules, "--seed", seed, "--threads", 1)
            if not findings(bug, "replay", finding["witness"])[0]:
                sys.exit(f"{bug}: the witness of seed {seed} does not replay")
            return schedules, seconds, finding
    sys.exit(f"{bug}: not found with seed {seed}")


def is_hidden(bug: str, out: str, schedules: int) -> bool:
    """Whether the causes that a search knows without a bug excuse it in this many schedules of the first seed."""
    known = Path(out) / f"{bug}.json"
    explore(bug, out, KNOWN_RUNS, "--without", bug, "--save-known", known)
    return not explore(bug, out, schedules, "--known", known)[0]


def row(bug: str, out: str) -> str:
    schedules, seconds, found = zip(*(find(bug, out, seed) for seed in range(SEEDS)))
    left = [it for it in explore(bug, out, RUNS, "--without", bug)[0] if not it.get("matches")]
    if left := [it for it in left if bug not in OTHER_FAULTS or it["needs"] == "nothing"]:
        sys.exit(f"{bug}: without it, {left[0]['invariant']} still breaks: {left[0]['message']}")
    if is_hidden(bug, out, schedules[0]):
        sys.exit(f"{bug}: the causes that are known without it hide it")
    cells = [
        bug,
        statistics.mode(it["invariant"] for it in found),
        statistics.mode(it["needs"] for it in found),
        f"{statistics.median(schedules):g}",
        str(max(schedules)),
        f"{statistics.median(seconds):.2f}",
        f"{statistics.median(len(it['decisions']) for it in found):g}",
        f"{statistics.median(len(it.get('story', [])) for it in found):g}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(f"""# Finding the known bugs

Written by `benches/bugs.py`. Each row is `reconsim explore scenarios/bugs/NAME.ron` over {SEEDS} seeds, with `--faults 1`
for those that need a fault. Figures are medians, except for the worst seed. Time is CPU seconds
on one core for the whole command, with start-up and shrinking, on the machine of [the performance page](../docs/performance.md).
Every witness replayed, and with `--without NAME` none of the bug's invariants broke in {RUNS:,} schedules, apart from
findings that the scenario accepts or that match a [kept one](../scenarios/findings/README.md), and those below the table. No bug was hidden by the
[known causes](../docs/known-findings.md) of {KNOWN_RUNS:,} schedules without it.

| Bug | Invariant | Needs | Schedules | Worst seed | Seconds | Departures | Story lines |
|---|---|---|--:|--:|--:|--:|--:|""")
    with tempfile.TemporaryDirectory() as out:
        for bug in INVARIANTS:
            print(row(bug, out), flush=True)
    print("\nThese show on the ordinary schedule, which holds without them. With delays, another fault then breaks the same invariant:\n")
    for bug, others in OTHER_FAULTS.items():
        print(f"- {bug}: {others}")


if __name__ == "__main__":
    main()
