"""Cases whose truth is known, and what a verdict on one is worth."""

import json
import re
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

CAUSES = tomllib.loads((Path(__file__).parent / "causes.toml").read_text(encoding="utf-8"))
NUMBER_TOLERANCE = 0.1

Verdict = dict[str, Any]


class Outcome(Enum):
    HIT = "hit"
    WRONG_LAYER = "WRONG LAYER"
    WRONG_DETAIL = "WRONG DETAIL"
    MISSED = "missed"
    CANNOT_TELL = "cannot tell"
    PASSED = "passed"
    FALSE_ALARM = "FALSE ALARM"
    NOT_CLEARED = "not cleared"
    ERROR = "ERROR"


class Explanation(Enum):
    NONE = "no cause confirmed"
    RIGHT = "right cause"
    WRONG_NUMBER = "WRONG NUMBER"
    WRONG = "WRONG CAUSE"


@dataclass(frozen=True)
class Case:
    """An entry of cases.json. Paths, in `options` too, are relative to its folder."""

    run: str
    precision: str
    fault: str | None
    first_faulty_layer: int | None
    layers_per_chunk: int = 1
    options: list[str] = field(default_factory=list)
    reference: str | None = None
    baseline: str | None = None
    model: str | None = None
    weights: str | None = None
    faulty_weights: str | None = None
    stage: str = "layer"
    step: int | None = None
    # The only tokens that the fault touches.
    positions: list[int] | None = None
    # The first and last of the only channels that it touches.
    channels: list[int] | None = None
    # Numbers, such as token ids, that the report has to give.
    mentions: list[int] = field(default_factory=list)

    @property
    def chunk(self) -> int | None:
        return None if self.first_faulty_layer is None else self.first_faulty_layer // self.layers_per_chunk


def read_cases(folder: Path) -> list[Case]:
    entries = json.loads((folder / "cases.json").read_bytes())
    if not entries:
        raise ValueError("it lists no cases")
    return [Case(**{key: entry[key] for key in entry.keys() & Case.__dataclass_fields__.keys()}) for entry in entries]


def judge(case: Case, verdict: Verdict) -> Outcome:
    """By the chunk alone."""
    if case.fault is None:
        return {"match": Outcome.PASSED, "diverged": Outcome.FALSE_ALARM}.get(verdict["verdict"], Outcome.NOT_CLEARED)
    if verdict["verdict"] == "diverged":
        return Outcome.HIT if verdict["first"]["chunk"] == case.chunk else Outcome.WRONG_LAYER
    return Outcome.MISSED if verdict["verdict"] == "match" else Outcome.CANNOT_TELL


def judge_closely(case: Case, verdict: Verdict) -> Outcome:
    """By the stage too, and by whatever else the case knows."""
    if (outcome := judge(case, verdict)) is not Outcome.HIT:
        return outcome
    first = verdict["first"]
    if first["stage"] != case.stage:
        return Outcome.WRONG_LAYER
    said = " ".join([*first["evidence"], (first["cause"] or {}).get("text", "")])
    said = re.sub(r"(?<=\d),(?=\d{3})", "", said)
    is_right = case.step in (None, first["step"]) and set(map(int, re.findall(r"\d+", said))) >= set(case.mentions)
    if case.channels:
        # A lost value that was nearly 0 leaves no trace, so the ends may fall a little short.
        low, high = case.channels
        spans = [map(int, span) for span in re.findall(r"channels (\d+)(?:-| to )(\d+)", said)]
        is_right &= any(low <= start and end <= high and end - start >= 0.9 * (high - low) for start, end in spans)
    if case.positions is not None:
        is_right &= set() < set(first["positions"]) <= set(case.positions)
    return Outcome.HIT if is_right else Outcome.WRONG_DETAIL


def judge_cause(case: Case, verdict: Verdict) -> Explanation:
    """A wrong cause counts wherever it is confirmed, and a right one only for the first fault."""
    right = CAUSES.get((case.fault or "").removesuffix(", in every layer"), {})
    causes = [fault["cause"] for fault in (verdict["first"], *verdict["also"]) if fault]
    confirmed = [cause for cause in causes if cause and cause["confirmed"]]
    if any(cause["code"] not in right for cause in confirmed):
        return Explanation.WRONG
    if not confirmed or confirmed[0] is not causes[0]:
        return Explanation.NONE
    true, fitted = right[causes[0]["code"]], causes[0].get("value")
    is_close = true is True or (fitted is not None and abs(fitted - true) <= NUMBER_TOLERANCE * abs(true))
    return Explanation.RIGHT if is_close else Explanation.WRONG_NUMBER


def summary(cases: list[Case], counts: Counter[Outcome]) -> str:
    faulty = sum(case.fault is not None for case in cases)
    return (
        f"{counts[Outcome.HIT]} hits of {faulty}, {counts[Outcome.WRONG_LAYER]} wrong layers, "
        f"{counts[Outcome.MISSED]} missed, {counts[Outcome.CANNOT_TELL]} cannot tell; "
        f"{counts[Outcome.FALSE_ALARM]} false alarms of {len(cases) - faulty}, "
        f"{counts[Outcome.NOT_CLEARED]} cannot tell"
    )
