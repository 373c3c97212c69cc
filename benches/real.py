#!/usr/bin/env python3
"""Plays every kept finding on real binaries.

usage: benches/real.py target/release/reconsim FLAG... > reports/real.md

The flags go to `reconsim run --real`: --binary, --checkout, --assets and --threads. A finding with a witness is played
from that ten times, and any other once from its scenario.
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

REPEATS = 10
ROOT = Path(__file__).resolve().parent.parent
FINDINGS = ROOT / "scenarios" / "findings"

Result = dict[str, Any]


def file_of(page: Path) -> str:
    """A finding's witness, or else the first scenario that its page links to."""
    witness = page.with_suffix(".witness.ron")
    linked = page.parent / re.findall(r"\]\(([^)]+\.ron)\)", page.read_text())[0]
    return str((witness if witness.exists() else linked).resolve().relative_to(ROOT))


def play(files: list[str]) -> tuple[list[Result], dict[str, str]]:
    """The results, and the error of each file that has none. One command keeps its clusters from run to run."""
    flags = [re.sub(r"^(\w[\w@.-]*=)(?!/)", rf"\g<1>{Path.cwd()}/", flag) for flag in sys.argv[2:]]
    command = [str(Path(sys.argv[1]).resolve()), "run", *files, "--real", "--format", "json", *flags]
    errors: dict[str, str] = {}
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as running:
        assert running.stdout
        for line in running.stdout:
            if line == "[\n":
                return json.loads(line + running.stdout.read()), errors
            print(line, end="", file=sys.stderr)
            if found := re.match(r"error: (\S+?\.ron)(?: \(\w+\))*(?::\d+)?: (.*)", line):
                errors[found[1]] = found[2]
    sys.exit("nothing could be played")


def broken(result: Result) -> set[str]:
    return {found["invariant"] for found in result["violations"] if not found.get("accepted")}


def row(file: str, results: list[Result], error: str) -> tuple[str, str, str]:
    """What became of a finding, in how many runs it showed, and a remark."""
    if not results or not results[0].get("real"):
        return "not played", "", results[0]["limit"].removeprefix("it was not played: ") if results else error
    named = re.search(r'^    invariant: "([^"]+)"', (ROOT / file).read_text(), re.MULTILINE)
    sought = {named[1]} if named and file.endswith(".witness.ron") else set(results[0]["expected"])
    if not sought and re.search(r"^    expect: ", (ROOT / file).read_text(), re.MULTILINE):
        return "not played", "", "it needs other releases than these"
    shown = [it for it in results if sought & broken(it) and "expectation" not in broken(it)]
    count, missed = f"{len(shown)} of {len(results)}", [it for it in results if it not in shown]
    if not missed:
        return "showed", count, ", ".join(sorted(sought & broken(shown[0])))
    first = missed[0]
    failed = [found["message"] for found in first["violations"] if found["invariant"] == "expectation"]
    reasons = [*first.get("unapplied", []), first.get("limit"), *failed, *(f"{it} broke" for it in broken(first))]
    remark = next((reason for reason in reasons if reason), "nothing broke")
    if not sought and not broken(first) and first["verdict"] == "holds":
        return "showed", f"{len(results)} of {len(results)}", "its `Expect` steps held, and it breaks no invariant"
    return "showed" if len(shown) >= 0.9 * len(results) else "did not show", count, remark


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    files = {page.stem: file_of(page) for page in sorted(FINDINGS.glob("*.md")) if page.name != "README.md"}
    witnesses = [file for file in files.values() if file.endswith(".witness.ron")]
    # Side by side, the repeats of a witness can share one API server.
    results, errors = play([file for file in files.values() for _ in range(REPEATS if file in witnesses else 1)])
    binaries = {name: it["version"] for result in results for name, it in result.get("real", {}).items()}
    print("# The findings on real binaries\n")
    print(f"Written by benches/real.py, with {', '.join(f'{name} {it}' for name, it in sorted(binaries.items()))}.")
    print("A finding shows in a run if an invariant that it names breaks and every `Expect` step holds.")
    for title, is_witness in (("From their witnesses", True), ("From their scenarios", False)):
        rows = {
            name: row(file, [it for it in results if it["path"] == file], errors.get(file, "it could not be run"))
            for name, file in files.items()
            if (file in witnesses) == is_witness
        }
        tally = [sum(it[0] == word for it in rows.values()) for word in ("showed", "did not show", "not played")]
        often = " in at least nine runs of ten" if is_witness else ""
        print(f"\n## {title}\n\nOf {len(rows)}, {tally[0]} showed{often}, {tally[1]} did not, and {tally[2]} were not played.\n")
        print("| Finding | Result | Runs | What broke, or why not |\n|---|---|---|---|")
        for name, (result, count, remark) in rows.items():
            remark = re.sub(r"\S+\.ron( \(\w+\))*:\d+: ", "", remark).replace("|", "\\|").replace("\n", " ")
            print(f"| [{name}](../scenarios/findings/{name}.md) | {result} | {count} | {remark} |")


if __name__ == "__main__":
    main()
