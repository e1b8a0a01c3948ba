#!/usr/bin/env python3
"""Scores `llmdump diff` on a folder of cases whose first faulty layer is known. Needs only Python."""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

EXIT_CODES = {"match": 0, "diverged": 1, "inconclusive": 3}


class Outcome(Enum):
    HIT = "hit"
    WRONG_LAYER = "WRONG LAYER"
    MISSED = "missed"
    CANNOT_TELL = "cannot tell"
    PASSED = "passed"
    FALSE_ALARM = "FALSE ALARM"
    NOT_CLEARED = "not cleared"
    ERROR = "ERROR"


@dataclass(frozen=True)
class Case:
    """An entry of cases.json. Paths, in `options` too, are relative to its folder."""

    run: str
    reference: str
    baseline: str
    precision: str
    fault: str | None
    faulty_chunk: int | None
    options: list[str]


def read_cases(folder: Path) -> list[Case]:
    cases = []
    for entry in json.loads((folder / "cases.json").read_bytes()):
        layer = entry["first_faulty_layer"]
        chunk = None if layer is None else layer // entry.get("layers_per_chunk", 1)
        runs = entry["run"], entry["reference"], entry["baseline"]
        cases.append(Case(*runs, entry["precision"], entry["fault"], chunk, entry.get("options", [])))
    if not cases:
        raise ValueError("it lists no cases")
    return cases


def judge(faulty_chunk: int | None, verdict: str, named_chunk: int | None) -> Outcome:
    if faulty_chunk is None:
        return {"match": Outcome.PASSED, "diverged": Outcome.FALSE_ALARM}.get(verdict, Outcome.NOT_CLEARED)
    if verdict == "diverged":
        return Outcome.HIT if named_chunk == faulty_chunk else Outcome.WRONG_LAYER
    return Outcome.MISSED if verdict == "match" else Outcome.CANNOT_TELL


def run_case(tool: str, folder: Path, case: Case, with_baseline: bool) -> tuple[Outcome, str]:
    """Returns the outcome, and what the tool said where that was wrong."""
    command = [tool, "diff", case.run, case.reference, "--json", *case.options]
    if with_baseline:
        command += ["--baseline", case.baseline]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    try:
        report = json.loads(done.stdout)
        verdict, chunk = report["verdict"], (report["first"] or {}).get("chunk")
        if done.returncode == EXIT_CODES[verdict]:
            outcome = judge(case.faulty_chunk, verdict, chunk)
            return outcome, f"({chunk})" if outcome in (Outcome.WRONG_LAYER, Outcome.FALSE_ALARM) else ""
    except (ValueError, KeyError, TypeError):
        pass
    return Outcome.ERROR, f"(exit {done.returncode}: {done.stderr.strip()[:200]})"


def shortfalls(counts: Counter[Outcome], limits: list[int] | None) -> list[str]:
    found = [f"{counts[Outcome.ERROR]} errors"] if counts[Outcome.ERROR] else []
    if limits:
        hits, wrong_layers, false_alarms = limits
        if counts[Outcome.HIT] < hits:
            found.append(f"fewer than {hits} hits")
        if counts[Outcome.WRONG_LAYER] > wrong_layers:
            found.append(f"more than {wrong_layers} wrong layers")
        if counts[Outcome.FALSE_ALARM] > false_alarms:
            found.append(f"more than {false_alarms} false alarms")
    return found


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds cases.json")
    parser.add_argument("--llmdump", default="llmdump", metavar="PATH", help="the tool (default: from PATH)")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every case")
    for side in ("with", "without"):
        parser.add_argument(
            f"--require-{side}-baseline",
            type=int,
            nargs=3,
            metavar=("HITS", "WRONG", "ALARMS"),
            help="fail with fewer hits, or with more wrong layers or false alarms",
        )
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    tool = str(Path(arguments.llmdump).absolute()) if os.sep in arguments.llmdump else arguments.llmdump
    try:
        cases = read_cases(arguments.folder)
    except (OSError, ValueError, KeyError, TypeError) as error:
        print(f"cannot read {arguments.folder / 'cases.json'}: {error!r}", file=sys.stderr)
        return 2

    counts: dict[str, Counter[Outcome]] = {"with": Counter(), "without": Counter()}
    for case in cases:
        try:
            results = {side: run_case(tool, arguments.folder, case, side == "with") for side in counts}
        except OSError as error:
            print(f"cannot run {tool}: {error.strerror}; name the tool with --llmdump", file=sys.stderr)
            return 2
        for side, (outcome, _) in results.items():
            counts[side][outcome] += 1
        if arguments.verbose or any(outcome is Outcome.ERROR for outcome, _ in results.values()):
            said = "".join(f"{side}: {f'{outcome.value} {note}':18}" for side, (outcome, note) in results.items())
            truth = f"chunk {case.faulty_chunk}: {case.fault}" if case.fault else "healthy"
            print(f"{case.run:24} {case.precision:6} {said} {truth}")

    faulty = sum(case.faulty_chunk is not None for case in cases)
    failed = False
    for side, count in counts.items():
        print(
            f"{side + ' --baseline:':20}{count[Outcome.HIT]} hits of {faulty}, "
            f"{count[Outcome.WRONG_LAYER]} wrong layers, {count[Outcome.MISSED]} missed, "
            f"{count[Outcome.CANNOT_TELL]} cannot tell; "
            f"{count[Outcome.FALSE_ALARM]} false alarms of {len(cases) - faulty}, "
            f"{count[Outcome.NOT_CLEARED]} cannot tell"
        )
        for shortfall in shortfalls(count, getattr(arguments, f"require_{side}_baseline")):
            print(f"FAILED {side} --baseline: {shortfall}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
