#!/usr/bin/env python3
"""Scores `llmdump diff` or `llmdump diagnose` on a folder of cases whose truth is known. For `diff` it needs only
Python and the tool."""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

from scoring import Case, Outcome, judge, read_cases, summary

EXIT_CODES = {"match": 0, "diverged": 1, "inconclusive": 3}


def run_case(tool: str, folder: Path, case: Case, with_baseline: bool) -> tuple[Outcome, str]:
    """Returns the outcome, and what the tool said where that was wrong."""
    command = [tool, "diff", case.run, str(case.reference), "--json", *case.options]
    if with_baseline:
        command += ["--baseline", str(case.baseline)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    try:
        report = json.loads(done.stdout)
        verdict, chunk = report["verdict"], (report["first"] or {}).get("chunk")
        if done.returncode == EXIT_CODES[verdict]:
            outcome = judge(case, report)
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
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB", help="the runs, or precisions, to score")
    for side in ("with", "without"):
        parser.add_argument(
            f"--require-{side}-baseline",
            type=int,
            nargs=3,
            metavar=("HITS", "WRONG", "ALARMS"),
            help="fail with fewer hits, or with more wrong layers or false alarms",
        )
    diagnose = parser.add_argument_group("diagnose")
    diagnose.add_argument("--weights", choices=["clean", "faulty", "none"], help="score diagnose, giving it these")
    diagnose.add_argument("--model", help="for cases that name no model")
    diagnose.add_argument("--clean", metavar="PATH", help="for cases that name no weights: /models/{precision}.gguf")
    diagnose.add_argument("--keep", type=Path, metavar="FOLDER", help="write each verdict there")
    diagnose.add_argument(
        "--require",
        type=int,
        nargs=3,
        metavar=("HITS", "CAUSES", "UNSURE"),
        help="fail with fewer hits or right causes, with more healthy runs that it cannot tell, or with anything wrong",
    )
    arguments = parser.parse_args()
    is_diagnose = arguments.weights is not None
    if (arguments.require_with_baseline or arguments.require_without_baseline) if is_diagnose else arguments.require:
        parser.error("--require goes with --weights, and --require-with-baseline and its twin go without")
    return arguments


def score_diff(cases: list[Case], arguments: argparse.Namespace) -> int:
    tool = str(Path(arguments.llmdump).absolute()) if os.sep in arguments.llmdump else arguments.llmdump
    counts: dict[str, Counter[Outcome]] = {"with": Counter(), "without": Counter()}
    if not arguments.require_with_baseline and not all(case.baseline for case in cases):
        del counts["with"]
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
            truth = f"chunk {case.chunk}: {case.fault}" if case.fault else "healthy"
            print(f"{case.run:24} {case.precision:6} {said} {truth}")

    failed = False
    for side, count in counts.items():
        print(f"{side + ' --baseline:':20}{summary(cases, count)}")
        for shortfall in shortfalls(count, getattr(arguments, f"require_{side}_baseline")):
            print(f"FAILED {side} --baseline: {shortfall}", file=sys.stderr)
            failed = True
    return int(failed)


def main() -> int:
    arguments = parse_arguments()
    try:
        cases = read_cases(arguments.folder)
    except (OSError, ValueError, AttributeError, TypeError) as error:
        print(f"cannot read {arguments.folder / 'cases.json'}: {error!r}", file=sys.stderr)
        return 2
    cases = [
        case for case in cases if any(fnmatch(case.run, glob) or glob == case.precision for glob in arguments.only)
    ]
    cases = [case for case in cases if arguments.weights or case.reference]
    if not cases:
        print("no case is left to score: check --only, and that diff's cases have a reference", file=sys.stderr)
        return 2
    if not arguments.weights:
        return score_diff(cases, arguments)
    import score_diagnose

    return score_diagnose.score(cases, arguments)


if __name__ == "__main__":
    sys.exit(main())
