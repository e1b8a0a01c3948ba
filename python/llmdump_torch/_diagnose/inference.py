"""Has the host library work out what a run's raw dumps are, from the model's own values at a few positions."""

import json
from collections.abc import Mapping
from typing import Any

import torch

import llmdump
from llmdump._native import Inference, Placed

from .._reference import attention_sizes
from .findings import Outcome, Remark
from .original import Original, Weights
from .replay.arithmetic import Computation
from .replay.decoder import Decoder
from .replay.reference import Reference
from .replay.timeline import Timeline


def infer(placed: Placed, timeline: Timeline, original: Original, weights: Weights | None) -> Inference | None:
    """None if the run leaves nothing open. The device's `weights` give closer values than the original's."""
    positions = placed.positions_to_infer_from(len(original.layers))
    if not positions:
        return None
    decoder = Decoder(original, timeline)
    try:
        slots = torch.tensor([timeline.final[position] for position in positions])
        reference = Reference(decoder, weights, slots)
        layers = [rows.numpy().tobytes() for rows in reference.outputs]
        with decoder.head(weights or original) as head:
            logits = head(reference.hidden[..., slots, :], Computation(None, timeline))
    finally:
        decoder.release()
    sizes = attention_sizes(original.config)
    heads = (sizes["model.kv_heads"], sizes["model.head_dim"]) if sizes else None
    return placed.infer(positions, layers, logits.numpy().tobytes(), heads)


def as_inferred(run: llmdump.Run, inference: Inference) -> llmdump.Run:
    return llmdump.Run(run.path, run._handle.as_inferred(inference))


def report(inference: Inference, scales: Mapping[int | None, float], outcome: Outcome) -> Any:
    """Adds its remarks to `outcome`, and returns the verdict's `inferred`."""
    found = json.loads(inference.to_json(dict(scales)))
    for key in ("reasons", "warnings", "notes"):
        getattr(outcome, key)[:0] = [Remark(**remark) for remark in found[key]]
    return found["inferred"]
