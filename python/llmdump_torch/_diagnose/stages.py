"""The stages from the embeddings to the logits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch

from .._errors import LlmdumpError
from .agreement import Agreement, measure_agreement
from .causes.head import explain_head
from .findings import Cause, Outcome, Remark
from .fit.arithmetic import expected_arithmetic
from .fit.chunks import find_chunks
from .fit.device import Device, fit_device
from .inputs import take_logits
from .judge.embeddings import Embeddings
from .judge.evidence import counted, percent, spanned
from .judge.head import Head
from .judge.layers import Layers
from .judge.limits import BLIND, Row
from .original import Original, Weights
from .replay.decoder import Decoder
from .replay.dumps import Dumped, Dumps
from .replay.reference import Reference
from .replay.walk import Walk
from .trial import Explain

# Layers that show only in the logits count as seen if a fault of this share of what one adds would be.
_THROUGH_HEAD = 0.25


@dataclass
class Replay:
    embeddings: Outcome
    layer: Outcome
    head: Outcome
    rows: list[Row]
    # The smallest fault that would have been seen, with its chunk.
    floors: list[tuple[float, int]]
    device: Device
    # With their real values, also where the run had only integers.
    logits: Dumped | None
    agreement: Agreement | None
    # Those that were fitted to integers that had none, by chunk. None is for the logits.
    scales: dict[int | None, float]


def replay_run(
    dumps: Dumps,
    original: Original,
    weights: Weights | None,
    layers_per_chunk: int | Sequence[int] | None,
    explain: Explain | None,
) -> Replay:
    decoder = Decoder(original, dumps.timeline)
    try:
        reference, logits = Reference(decoder), take_logits(dumps, original)
        walk = Walk(dumps, decoder, find_chunks(dumps, reference, len(original.layers), layers_per_chunk))
        embeddings, expected = Embeddings(walk, weights), expected_arithmetic(walk)
        device = fit_device(walk, weights, embeddings.start(expected), expected)
        embeddings.narrow(device)
        embeddings_outcome, rows = embeddings.check(device.arithmetic)
        layers = Layers(walk, device, embeddings.start(device.arithmetic))
        layer_outcome = layers.outcome()
        if explain and layers.trials:
            _add_cause(layer_outcome, partial(layers.cause, explain, layer_outcome))
        rows += layers.rows
        if layers_per_chunk is None and len(dumps.chunks) != len(original.layers):
            _refuse_unrelated(rows, original)
        floors = [(row.smallest_fault, row.chunk or 0) for row in layers.rows]

        head_outcome = Outcome("head", False, "The run has no logits that could be computed again.")
        replayed = walk.parts[-1].layers if walk.parts[-1].chunk is None else range(0)
        usable = logits.only(layers.end.is_sound[logits.slots] & (logits.slots < layers.slot_limit)) if logits else None
        if logits and usable and usable.paths:
            head = Head(walk, device, layers.end, usable, embeddings.weights)
            head_outcome, head_rows = head.outcome(replayed)
            rows += head_rows
            if replayed and floors:
                floors.append((head.judged.smallest_fault * layers.dilution, walk.chunk_of(replayed[-1]) or 0))
                if floors[-1][0] > _THROUGH_HEAD:
                    text = (
                        f"the run has no output of {spanned('layer', replayed)}, where a fault of "
                        f"{percent(floors[-1][0])} of what a layer adds would not show; dump each `output`"
                    )
                    layer_outcome.reasons.append(Remark("unseen_layers", text))
            if explain and head_outcome.faults and not replayed:
                _add_cause(head_outcome, partial(explain_head, head, original))
            if logits.lacks_scale:
                walk.scales[None] = float(head.logits.absolute_rounding[0] / usable.absolute_rounding[0])
                logits = head.logits
            # A fault in the layers that were replayed with the head reaches the logits too.
            if replayed and any(
                fault.layers and fault.layers[1] >= replayed.start - 1 for fault in layer_outcome.faults
            ):
                head_outcome.faults.clear()
            layer_outcome.faults += [fault for fault in head_outcome.faults if fault.stage == "layer"]
            head_outcome.faults = [fault for fault in head_outcome.faults if fault.stage == "head"]
        elif replayed and layer_outcome.is_checked:
            text = f"the run has neither an output of {spanned('layer', replayed)} nor logits; dump them too"
            layer_outcome.reasons.append(Remark("layers_missing", text))
        _add_remarks(layer_outcome, walk, device, layers, is_inferred=layers_per_chunk is None)
        if any(row.judged.comparison.excess.isnan().any() for row in rows):
            layer_outcome.reasons.insert(0, _nan_in_replay(original))
        agreement = measure_agreement(logits, reference, decoder) if logits and not logits.lacks_scale else None
        return Replay(
            embeddings_outcome, layer_outcome, head_outcome, rows, floors, device, logits, agreement, walk.scales
        )
    finally:
        decoder.release()


def _refuse_unrelated(rows: list[Row], original: Original) -> None:
    """Two unrelated vectors of one length are 1.4 times that length apart."""
    errors = [(row.judged.comparison.error / row.judged.comparison.size).median() for row in rows]
    if len(rows) > 1 and rows[0].stage == "embeddings" and all(0.9 < error < torch.inf for error in errors):
        raise LlmdumpError(
            f"the run has another number of layers than {original.name}, and neither its embeddings nor any layer is "
            "like that model's; give the model that the run was made with"
        )


def _nan_in_replay(original: Original) -> Remark:
    """NaN is over no limit, so whatever was compared with it has passed unseen."""
    broken = (name for name in original.parameter_names if not original.tensor(name).isfinite().all())
    if name := next(broken, None):
        why = f"{original.name} holds NaN or infinity in {name}; give a sound copy of the model"
    else:
        why = "look for a wrong setting in the model's config, or for NaN in the device's weights"
    return Remark("nan_in_replay", f"the replay itself gives NaN, against which nothing can be judged: {why}")


def _add_cause(outcome: Outcome, find: Callable[[], Cause | None]) -> None:
    """The experiments reach into the model's own code. If that is not as they expect, the fault is still reported."""
    try:
        outcome.faults[0].cause = find()
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        text = f"no cause was looked for, as an experiment does not work with this model: {error!r}"
        outcome.warnings.append(Remark("experiments_failed", text))


def _add_remarks(outcome: Outcome, walk: Walk, device: Device, layers: Layers, *, is_inferred: bool) -> None:
    if layers.shift:
        outcome.reasons.insert(0, layers.shift)
        # The rest would come from a fit to rows that could not be replayed.
        if not outcome.is_checked:
            return
    outcome.warnings += device.warnings
    outcome.notes += device.notes
    if not outcome.faults:
        outcome.reasons += device.reasons
    timeline = walk.timeline
    skipped = timeline.batches == 0
    if layers.lacks_context and (skipped & ~walk.has_token).any():
        position = timeline.positions[int((skipped & ~walk.has_token).nonzero()[0, 0])]
        text = (
            f"the run lacks position {position}, on which the later ones depend; dump from the first step, or dump "
            "`earlier_tokens` or the caches"
        )
        outcome.reasons.append(Remark("late_start", text))
    elif not outcome.is_checked:
        text = "the run has no values of any layer; dump each chunk's `output`, and not as a summary"
        outcome.reasons.append(Remark("no_layer_compared", text))
    if outcome.is_checked and (smallest := torch.tensor([row.smallest_fault for row in layers.rows]).median()) > BLIND:
        text = f"the run's noise would hide a fault of {percent(smallest)} of what a layer adds; dump a finer type"
        outcome.reasons.append(Remark("too_noisy", text))
    if is_inferred and (sizes := [len(layers) for layers in walk.chunks.values()]) and max(sizes) > 1:
        text = f"the run's {counted(len(sizes), 'chunk')} were taken to hold {', '.join(map(str, sizes))} layers"
        outcome.notes.append(Remark("chunks_grouped", text))
    if walk.scales:
        text = (
            "the scales of the run's integers were fitted. That could hide a fault which only multiplies a chunk's "
            "whole output, such as a wrong scale; give each `scale` of the export in a description"
        )
        outcome.warnings.append(Remark("scales_fitted", text))
