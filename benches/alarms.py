#!/usr/bin/env python3
"""Searches the newest releases for anything that no kept finding explains.

usage: benches/alarms.py target/release/reconsim FOLDER > reports/alarms.md

It explores every recording and shipped scenario, and then hunts. Witnesses and hunted scenarios go to FOLDER.
Exits 1 if a signature turns up that scenarios/findings/signatures.txt does not list.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

SCHEDULES = 1_000
ROOT = Path(__file__).resolve().parent.parent
FINDINGS = ROOT / "scenarios" / "findings"
NEWEST = {"apiserver": "1.37", "controller-manager": "1.37", "kueue": "0.20", "jobset": "0.13", "mpi-operator": "0.8"}
# Kubernetes 1.34 is hunted too, since it is what most clusters run and it stops Jobs differently.
HUNTS = [
    "--runs 24000 --seed 1",
    "--runs 8000 --seed 2 --schedules 4 --faults 1",
    "--runs 8000 --seed 3 --schedules 4 --faults 1 --set apiserver=1.34",
]


@dataclass
class Tally:
    """How many scenarios showed each signature, and a file that shows it."""

    counts: Counter[str] = field(default_factory=Counter)
    files: dict[str, str] = field(default_factory=dict)
    scenarios: int = 0
    schedules: int = 0

    def add(self, finding: dict[str, Any], count: int, file: str) -> None:
        # A scenario's own checks speak of the releases that it names, and their signatures are only line numbers.
        if finding["signature"].startswith(f"{finding['invariant']}: "):
            signature = finding["signature"].removesuffix(", without end")
            self.counts[signature] += count
            self.files.setdefault(signature, file)


def reconsim(*arguments: object) -> dict[str, Any] | None:
    """The result, or None if a step waits in vain."""
    command = [sys.argv[1], *map(str, arguments), "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 2 and ": after 60s" not in done.stderr:
        sys.exit(done.stderr)
    return None if done.returncode == 2 else json.loads(done.stdout)


def on_newest(path: Path) -> str:
    """A scenario with its releases' own behaviours, in which an upgrade is a restart."""
    text = re.sub(r"\n +with(out)?: \[[^]]*\],", "", path.read_text())
    text = re.sub(r'Upgrade\("([a-z-]+)", "[^"]+"\)', lambda it: f'Upgrade("{it[1]}", "{NEWEST[it[1]]}")', text)
    beside = {it.name for it in path.parent.iterdir()} | {".."}
    named = r'(Apply\(|state: \[|template: )"([^"/]+)'
    return re.sub(named, lambda it: f'{it[1]}"{path.parent}/{it[2]}' if it[2] in beside else it[0], text)


def explore(out: Path) -> tuple[Tally, list[str]]:
    """Also returns the scenarios whose steps need an older release."""
    tally, unfit = Tally(), []
    paths = [*ROOT.glob("tests/recordings/*/*/scenario.ron"), *ROOT.glob("scenarios/*/*.ron")]
    for path in sorted(it for it in paths if ".witness" not in it.name and it.parent.name != "load"):
        copy, text = out / "scenario.ron", on_newest(path)
        copy.write_text(text)
        releases = [f"--set={name}={version}" for name, version in NEWEST.items() if f'"{name}": (' in text]
        result = reconsim("explore", copy, *releases, "--runs", SCHEDULES, "--faults", 1, "--out", out)
        if result is None:
            unfit.append(str(path.relative_to(ROOT)).removesuffix("/scenario.ron"))
            continue
        tally.scenarios += 1
        tally.schedules += result["schedules"]
        for finding in result["violations"]:
            tally.add(finding, 1, finding["witness"])
    return tally, unfit


def hunt(out: Path) -> Tally:
    tally = Tally()
    for flags in HUNTS:
        result = reconsim("hunt", *flags.split(), "--out", out) or sys.exit(f"hunt {flags} was refused")
        tally.scenarios += result["scenarios"]
        tally.schedules += result["schedules"]
        for finding in result["violations"]:
            tally.add(finding, finding["count"], finding["scenario"])
    return tally


def explanations() -> dict[str, list[str]]:
    lines = (FINDINGS / "signatures.txt").read_text().splitlines()
    rows = (line.split(" => ") for line in lines if line and not line.startswith("#"))
    return {pattern: names.split() for pattern, names in rows}


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    out, known = Path(sys.argv[2]), explanations()
    out.mkdir(parents=True, exist_ok=True)
    (explored, unfit), hunted = explore(out), hunt(out)
    print(f"""# What searches flag on the newest releases

Written by `benches/alarms.py`, which fails on a signature that no [finding](../scenarios/findings/README.md) explains.
Two faults can share a signature, so a new one can hide in a row here.

- **Explored:** {explored.scenarios} recordings and shipped scenarios, each with `explore --runs {SCHEDULES} --faults 1`, which
  made {explored.schedules:,} schedules. Loads are left out, and so are those whose steps need an older release: {", ".join(unfit)}.
- **Hunted:** {hunted.scenarios:,} scenarios and {hunted.schedules:,} schedules, from {"; ".join(f"`hunt {it}`" for it in HUNTS)}.

The counts are of scenarios. A hunt counts a run under its first fault only.

| Signature | Explored | Hunted | Findings |
|---|--:|--:|---|""")
    for pattern, names in known.items():
        matches = [sum(n for it, n in tally.counts.items() if fnmatchcase(it, pattern)) for tally in (explored, hunted)]
        links = ", ".join(f"[{name}](../scenarios/findings/{name}.md)" for name in names)
        print(f"| `{pattern}` | {matches[0]} | {matches[1]} | {links} |")
    files = hunted.files | explored.files
    if new := [f"{it}\n  {file}" for it, file in files.items() if not any(fnmatchcase(it, row) for row in known)]:
        sys.exit("\n".join(["no finding explains these:", *new]))


main()
