"""What the run shows by itself, and replay would pass over: damage, an early end, and NaN in what is not replayed."""

import json
from collections.abc import Sequence
from dataclasses import fields

import llmdump

from .findings import Cause, Fault, Outcome, Remark


def add_soundness(placed: llmdump._native.Placed, outcomes: Sequence[Outcome]) -> None:
    found = json.loads(placed.soundness())
    stages = {outcome.stage: outcome for outcome in outcomes}
    stages["layer"].reasons += [Remark(**reason) for reason in found["reasons"]]
    stages["layer"].warnings += [Remark(**warning) for warning in found["warnings"]]
    if (flaw := found["flaw"]) and not any(outcome.faults for outcome in outcomes):
        # Which layers its chunk holds is for replay to say, and replay did not get there.
        layers = flaw["layers"] if placed.layers_per_chunk is None else None
        fault = Fault(**{field.name: flaw[field.name] for field in fields(Fault) if field.name in flaw})
        fault.layers, fault.cause = layers and tuple(layers), Cause(**flaw["cause"])
        stages[fault.stage].faults.append(fault)
