"""The verdict, as the JSON document that the tool and `llmdump.diagnose` show."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import median_low
from typing import Any

import torch

import llmdump

from .findings import Fault, Outcome
from .judge.limits import Row
from .original import Original
from .replay.dumps import Dumps
from .stages import Replay
from .text import prompt_length

Document = dict[str, Any]


def _number(value: float | torch.Tensor) -> float | None:
    return float(f"{float(value):.5g}") if math.isfinite(value) else None


def make_document(
    run: llmdump.Run, dumps: Dumps, original: Original, outcomes: Sequence[Outcome], replay: Replay, weights: str | None
) -> Document:
    faults = [_fault(fault, run, dumps) for outcome in outcomes for fault in outcome.faults]
    reasons = [asdict(reason) for outcome in outcomes for reason in outcome.reasons]
    warnings = [asdict(warning) for outcome in outcomes for warning in outcome.warnings]
    layer_rows = [row for row in replay.rows if row.stage == "layer"]
    agreement = replay.agreement
    return {
        "verdict": "diverged" if faults else "inconclusive" if reasons else "match",
        "first": faults[0] if faults else None,
        "also": faults[1:],
        "reasons": [] if faults else reasons,
        "warnings": reasons + warnings if faults else warnings,
        "notes": [asdict(note) for outcome in outcomes for note in outcome.notes],
        "unchecked": [outcome.stage for outcome in outcomes if not outcome.is_checked],
        "logits": agreement
        and {key: _number(getattr(agreement, key)) for key in ("top1_agreement", "kl_mean", "kl_max")},
        "noise_floor": _noise_floor(replay.floors),
        "compared": {
            "dump_count": len(dumps.read_paths),
            "layer_count": sum(len(row.layers or ()) for row in layer_rows),
            "token_count": len({slot for row in replay.rows for slot in row.judged.comparison.slots.tolist()}),
        },
        "view": {
            "command": "diagnose",
            "inputs": [["run", str(run.path)], ["model", original.name], *([["weights", weights]] if weights else [])],
            "stages": [{"stage": it.stage, "text": it.summary, "is_in_doubt": bool(it.reasons)} for it in outcomes],
            "tokens": [
                {"position": position, "id": token, "text": _text(original, [token])}
                for position, slot in enumerate(dumps.timeline.final)
                if (token := dumps.timeline.tokens[slot]) is not None
            ],
            "texts": _texts(dumps, original, replay, prompt_length(run, dumps, original)),
            "rows": [_row(row) for row in replay.rows],
        },
    }


def _fault(fault: Fault, run: llmdump.Run, dumps: Dumps) -> Document:
    timeline = dumps.timeline
    seen = timeline.context(fault.step) if fault.step in timeline.step_slots else []
    slots = [*seen, *timeline.final[len(seen) :]]
    ids = [timeline.tokens[slots[position]] if position < len(slots) else None for position in fault.positions]
    dumped = (dump for dump in run.dumps(steps=fault.step) if dump.path == fault.path) if fault.path else iter(())
    context = next((dump.context for dump in dumped), None)
    cause = fault.cause
    # JSON has no NaN and no infinity, and a damaged setting may be either.
    if cause and not math.isfinite(cause.value or 0):
        cause = replace(cause, value=None)
    return asdict(replace(fault, cause=cause)) | {
        "layers": fault.layers and list(fault.layers),
        "sequence": run.sequence,
        "token_ids": ids,
        "context": context,
    }


def _noise_floor(floors: list[tuple[float, int]]) -> Document | None:
    if not floors:
        return None
    worst, chunk = max(floors)
    return {"typical": _number(median_low(floors)[0]), "worst": _number(worst), "worst_chunk": chunk}


def _row(row: Row) -> Document:
    found, timeline = row.judged.comparison, row.judged.timeline
    columns = (found.slots, found.excess, row.judged.limits, found.error / found.size)
    return {
        "stage": row.stage,
        "label": row.label,
        "chunk": row.chunk,
        "layers": row.layers and [row.layers.start, row.layers[-1]],
        "error": _number((found.error / found.size).median()),
        "noise": _number((found.noise / found.size).median()),
        "excess": _number(found.excess.median()),
        "limit": _number(row.judged.limit),
        "smallest_fault": _number(row.smallest_fault),
        "cells": [
            {
                "position": timeline.positions[slot],
                "step": max(timeline.steps[slot], 0),
                "excess": _number(excess),
                "limit": _number(limit),
                "error": _number(error),
            }
            for slot, excess, limit, error in zip(*(column.tolist() for column in columns), strict=True)
        ],
    }


def _text(original: Original, tokens: Sequence[int | None]) -> str:
    known = [token for token in tokens if token is not None]
    return (
        str(original.tokenizer.decode(known, clean_up_tokenization_spaces=False))
        if original.tokenizer
        else " ".join(map(str, known))
    )


def _texts(dumps: Dumps, original: Original, replay: Replay, end: int) -> list[list[str]]:
    """The original is fed the run's tokens, so its own continuation is known only up to its first other choice."""
    timeline = dumps.timeline
    tokens = [timeline.tokens[slot] for slot in timeline.final]
    # A context shift may have left fewer than the prompt had.
    end = min(end, len(tokens))
    texts = [["prompt", _text(original, tokens[:end])]]
    if tokens[end:]:
        texts.append(["the run went on", _text(original, tokens[end:])])
    own: list[int] = []
    for slot, following in zip(timeline.final[end - 1 :], [*tokens[end:], None], strict=True):
        if replay.agreement is None or slot not in replay.agreement.likeliest:
            break
        own.append(replay.agreement.likeliest[slot])
        if own[-1] != following:
            break
    return [*texts, ["the model would go on", _text(original, own)]] if own else texts
