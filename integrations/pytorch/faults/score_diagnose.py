"""Scores `llmdump.diagnose`, in one process so that PyTorch is loaded once."""

import argparse
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import llmdump
from llmdump_torch._diagnose import findings, pipeline
from llmdump_torch._diagnose.original import Original
from llmdump_torch._diagnose.weights import DeviceWeights, check_weights
from scoring import Case, Explanation, Outcome, Verdict, judge_cause, judge_closely, summary


def with_inputs(case: Case, arguments: argparse.Namespace) -> Case:
    """The case with the model and the weights to give, and with the stage that is then the first to be wrong."""
    model = case.model or arguments.model
    clean = case.weights or (arguments.clean and arguments.clean.format(precision=case.precision))
    if arguments.weights == "faulty" and case.fault:
        case = replace(case, weights=case.faulty_weights, stage="weights")
    else:
        case = replace(case, weights=None if arguments.weights == "none" else clean)
    if not model or not (case.weights or arguments.weights == "none"):
        raise ValueError(f"{case.run} names no {f'{arguments.weights} weights' if model else 'model'}; see --help")
    return replace(case, model=model)


@contextmanager
def each_file_compared_once() -> Iterator[None]:
    """The stage `weights` does not read the run, and dozens of cases share a file."""
    known: dict[tuple[str, str], findings.Outcome] = {}

    def check(original: Original, weights: DeviceWeights, *others: Any) -> findings.Outcome:
        if (key := (original.name, weights.name)) not in known:
            known[key] = check_weights(original, weights, *others)
        # Later stages add to it.
        return deepcopy(known[key])

    with patch.object(pipeline, "check_weights", check):
        yield


def diagnose(folder: Path, case: Case) -> Verdict:
    options = dict(zip(case.options[::2], case.options[1::2], strict=True))
    weights, mapping = (folder / path if path else None for path in (case.weights, options.get("--map")))
    found = llmdump.diagnose(folder / case.run, str(case.model), weights=weights, map=mapping)
    verdict: Verdict = json.loads(found.to_json())
    return verdict


def told(verdict: Verdict) -> str:
    if not (first := verdict["first"]):
        return ", ".join(reason["code"] for reason in verdict["reasons"])
    place = f"{first['stage']}, step {first['step']}, chunk {first['chunk']}"
    if not (cause := first["cause"]):
        return place
    value = "" if cause.get("value") is None else f" {cause['value']:.4g}"
    return f"{place}: {cause['code']}{value}{'' if cause['confirmed'] else '?'}"


def score_case(case: Case, arguments: argparse.Namespace) -> tuple[Outcome, Explanation, str]:
    try:
        verdict = diagnose(arguments.folder, case)
    except Exception as error:  # One crash should not hide the other cases' results.
        return Outcome.ERROR, Explanation.NONE, repr(error)
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
        (arguments.keep / f"{case.run.replace('/', '-')}.json").write_text(json.dumps(verdict, indent=1))
    return judge_closely(case, verdict), judge_cause(case, verdict), told(verdict)


def shortfalls(outcomes: Counter[Outcome], causes: Counter[Explanation], arguments: argparse.Namespace) -> list[str]:
    found = [f"{outcomes[Outcome.ERROR]} errors"] if outcomes[Outcome.ERROR] else []
    if arguments.require:
        hits, right_causes, not_cleared = arguments.require
        failures = {
            f"fewer than {hits} hits": outcomes[Outcome.HIT] < hits,
            f"fewer than {right_causes} right causes": causes[Explanation.RIGHT] < right_causes,
            f"cannot tell for more than {not_cleared} healthy runs": outcomes[Outcome.NOT_CLEARED] > not_cleared,
            "a wrong layer": outcomes[Outcome.WRONG_LAYER] > 0,
            "a false alarm": outcomes[Outcome.FALSE_ALARM] > 0,
            "a wrong confirmed cause": causes[Explanation.WRONG] > 0,
            "a wrong fitted number": causes[Explanation.WRONG_NUMBER] > 0,
        }
        found += [failure for failure, has_failed in failures.items() if has_failed]
    return found


@each_file_compared_once()
def score(cases: list[Case], arguments: argparse.Namespace) -> int:
    try:
        cases = [with_inputs(case, arguments) for case in cases]
    except ValueError as error:
        print(error, file=sys.stderr)
        return 2
    outcomes, causes = Counter[Outcome](), Counter[Explanation]()
    for case in cases:
        started = time.process_time()
        outcome, cause, said = score_case(case, arguments)
        outcomes[outcome] += 1
        causes[cause] += 1
        is_right = outcome in (Outcome.HIT, Outcome.PASSED) and cause in (Explanation.NONE, Explanation.RIGHT)
        if arguments.verbose or not is_right:
            worth = outcome.value + ("" if cause is Explanation.NONE else f", {cause.value}")
            truth = f"{case.stage} {case.chunk}: {case.fault}" if case.fault else "healthy"
            print(f"{case.run:26} {time.process_time() - started:5.1f} s  {worth:18} ({said})  {truth}", flush=True)
    print(f"--weights {arguments.weights}: {summary(cases, outcomes)}")
    print(
        f"confirmed causes: {causes[Explanation.RIGHT]} right, {causes[Explanation.WRONG]} wrong, "
        f"{causes[Explanation.WRONG_NUMBER]} with a wrong number; "
        f"{outcomes[Outcome.WRONG_DETAIL]} faults placed but with a wrong step, token or channel"
    )
    for shortfall in (failed := shortfalls(outcomes, causes, arguments)):
        print(f"FAILED: {shortfall}", file=sys.stderr)
    return int(bool(failed))
