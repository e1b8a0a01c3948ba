"""The stage `weights`: every tensor and setting of the device's file against the original."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import torch

from ..._errors import LlmdumpError
from ..findings import Cause, Outcome, Remark
from ..original import FLOAT_TYPES, Original
from .causes import BY_CHANNEL, COARSE, Wrong, explain
from .device import DeviceWeights, GgufWeights
from .gap import Gap, Rounding, measure
from .layout import KNOWN_ARCHITECTURES, rotary_heads
from .noise import level_count
from .pieces import Piece, pieces_of
from .report import Finding, faults_of, summary_of
from .settings import check_settings

# How many wrong matrices are tried for a cause before the file is taken for another model's.
_SAMPLE = 8
# What 4 bits with one scale a row can cost. Below it, a toolchain's unknown scheme could explain any error.
_COARSEST_IN_USE = 0.25


@dataclass
class _Measured:
    piece: Piece
    rounding: Rounding
    gap: Gap
    # The first values that it should hold, by which a swapped tensor is found.
    start: torch.Tensor
    levels: int = 0


def _measure(piece: Piece) -> _Measured:
    first: list[torch.Tensor] = []

    def slabs() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for found, expected in piece.slabs():
            first[:] = first or [found[:256].clone() if may_be_on_grid else found[:0], expected[0, :256].clone()]
            yield found, expected

    may_be_on_grid = not isinstance(piece.weights, GgufWeights) and not piece.is_vector
    # ggml rounds to these types without looking at the importance matrix.
    has_importance = piece.weights.has_importance and piece.type not in (*FLOAT_TYPES, "Q8_0")
    rounding = Rounding(piece.type, has_importance=has_importance)
    gap = measure(slabs(), rounding)
    if not (gap.is_wrong and may_be_on_grid):
        return _Measured(piece, rounding, gap, first[1])
    rounding = Rounding(piece.type, may_be_on_grid=True)
    return _Measured(piece, rounding, measure(piece.slabs(), rounding), first[1], level_count(first[0]))


def _explain(item: _Measured, others: list[_Measured]) -> Cause | None:
    original = item.piece.weights.original
    if item.piece.parameter == original.vocabulary_parameters[1] and item.piece.name == "token_embd.weight":
        text = "stands in for the model's own head, as the file has no output.weight"
        return Cause("missing_tensor", text, True, "how the converter reads tie_word_embeddings")
    found, expected = item.piece.read()

    def lookalikes() -> Iterator[tuple[str, torch.Tensor]]:
        start = found[0, :256]
        shaped = [o for o in others if o is not item and (len(o.gap.error), o.gap.width) == found.shape]
        if shaped:
            distances = (torch.stack([other.start for other in shaped]) - start).norm(dim=1)
            nearest = shaped[int(distances.argmin())]
            if distances.min() < start.norm():
                yield nearest.piece.label, nearest.piece.read()[1]

    heads = rotary_heads(original, item.piece.parameter)
    return explain(Wrong(found, expected, item.rounding, item.gap, heads, lookalikes))


def _refuse_another_model(weights: DeviceWeights, wrong: list[_Measured], measured: list[_Measured]) -> None:
    if isinstance(weights, GgufWeights) and weights.file.architecture not in KNOWN_ARCHITECTURES:
        # A change that the converter makes on purpose is in every layer of a kind.
        if len({item.piece.layer for item in wrong}) > 1:
            raise LlmdumpError(
                f"llmdump does not know how the converter lays out a {weights.file.architecture} model, and "
                f"{wrong[0].piece.name} is not as in {weights.original.name}; leave out --weights"
            )
        return
    matrices = [item for item in wrong if not item.piece.is_vector]
    count = sum(not item.piece.is_vector for item in measured)
    if len(matrices) > count / 2:
        sample = matrices[:: max(len(matrices) // _SAMPLE, 1)]
        if sum(_explain(item, measured) is None for item in sample) > len(sample) / 2:
            share = statistics.median(item.gap.share for item in matrices)
            raise weights.refuse(f"{len(matrices)} of its {count} matrices hold other values, {share:.1%} apart")


def _coarser_than_their_kind(measured: list[_Measured]) -> list[_Measured]:
    """Floats that stand for integers state no width, so each is held to that of its kind in the other layers."""
    kinds = defaultdict(list)
    for item in measured:
        kinds[re.sub(r"\d+", "", item.piece.name)].append(item)
    coarse = []
    for items in kinds.values():
        usual = statistics.median_high(item.levels or 1 << 16 for item in items)
        # Mixing 4 and 8 bits is ordinary. Fewer than 4 among more, or 4 among floats, is not.
        most = 16 if usual == 1 << 16 else 8 if usual > 8 else 0
        coarse += [item for item in items if 0 < item.levels <= most and not item.gap.is_wrong]
    return coarse


def _set_doubts_aside(findings: list[Finding], weights: DeviceWeights, outcome: Outcome) -> list[Finding]:
    """Takes out what a healthy toolchain may have done, and gives it as a reason that nothing can be told."""
    scaled = [f for f in findings if f.cause and f.cause.code == BY_CHANNEL]
    # AWQ and SmoothQuant move a factor between a matrix and the norm or matrix before it.
    layers = {f.layer for f in scaled if any(other.layer == f.layer and other is not f for other in findings)}
    smoothed = [f for f in findings if f.layer in layers and (f in scaled or f.is_vector)]
    if smoothed:
        text = (
            f"The channels of {len(smoothed)} tensors, such as {smoothed[0].label}, are scaled apart, as AWQ and "
            "SmoothQuant do on purpose. Whether the factors cancel was not checked."
        )
        outcome.reasons.append(Remark("rescaled_channels", text))
    findings = [f for f in findings if f not in smoothed]
    unknown = [
        f
        for f in findings
        if not isinstance(weights, GgufWeights) and not f.cause and not f.is_vector and f.gap
        if f.gap.share < _COARSEST_IN_USE and (f.gap.error < f.gap.energy * (2 * _COARSEST_IN_USE) ** 2).all()
    ]
    if unknown:
        text = (
            f"{len(unknown)} matrices, such as {unknown[0].label}, differ from the original by as much as rounding "
            "could explain, but their values lie on no even grid."
        )
        outcome.reasons.append(Remark("unknown_rounding", text))
    return [f for f in findings if f not in unknown]


def _missing(original: Original, weights: DeviceWeights, outcome: Outcome) -> list[Finding]:
    absent = [parameter for parameter in original.parameter_names if not weights.layout(parameter).names]
    names = weights.missing if isinstance(weights, GgufWeights) else {}
    biases = [parameter for parameter in absent if parameter.endswith(".bias") and parameter in names]
    if others := [parameter for parameter in absent if parameter not in biases]:
        text = f"{len(others)} of the model's vectors, such as {others[0]}, were not found in the file."
        outcome.warnings.append(Remark("tensors_not_found", f"{text} The original's stand in for them."))
    cause = Cause("missing_tensor", "is not in the file", True, "the converter's table of names")
    return [
        Finding(names[bias], names[bias], original.layer_of(bias), is_vector=True, cause=cause)
        for bias in biases
        if original.tensor(bias).any()
    ]


def check_weights(
    original: Original, weights: DeviceWeights, progress: Callable[[list[Piece]], Iterable[Piece]] = iter
) -> Outcome:
    """Raises LlmdumpError if the weights are another model's."""
    outcome = Outcome("weights", is_checked=True, summary="")
    measured = [_measure(piece) for piece in progress(pieces_of(weights))]
    wrong = [item for item in measured if item.gap.is_wrong]
    _refuse_another_model(weights, wrong, measured)
    setting_count = check_settings(weights, outcome)
    findings = [Finding.of(item.piece, item.gap, _explain(item, measured)) for item in wrong]
    findings = _set_doubts_aside(findings, weights, outcome) + _missing(original, weights, outcome)
    for item in _coarser_than_their_kind(measured):
        cause = replace(COARSE, text=f"has at most {item.levels} levels in a block, fewer than in other layers")
        findings.append(Finding.of(item.piece, None, cause))
    outcome.faults += faults_of(findings, original)
    outcome.summary = summary_of([item.piece for item in measured], findings, setting_count, outcome)
    return outcome
