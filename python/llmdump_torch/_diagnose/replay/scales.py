"""Scales for an NPU's integers, where the run gives none."""

from dataclasses import replace

import torch
from torch import Tensor

from .comparison import cosine, length
from .dumps import Dumped
from .span import Span, Start, Variant

# A chunk that is this far from its replay says little about its own scale.
LOOSE = 1 / 64
# A better scale for a chunk's input is believed only if it leaves less than this share of the chunk's error.
_LEFT = 1 / 3
_NUDGE = 1.05
_ROUNDS = 4


def _scales(dumped: Dumped, exact: Tensor) -> Tensor:
    return (length(exact) / length(dumped.values).clamp_min(1)).nan_to_num(0)


def misfits(values: Tensor, exact: Tensor) -> Tensor:
    """For each row, the share that no scale explains."""
    return (1 - cosine(values, exact).square()).clamp_min(1e-6).sqrt()


def fitted_scale(dumped: Dumped, exact: Tensor) -> float:
    """A token that is closer to its replay tells more, so neither a faulty one nor a coarsely rounded one decides."""
    scales, order = _scales(dumped, exact).sort()
    weights = (misfits(dumped.values, exact)[order] ** -2).cumsum(0)
    return float(scales[torch.searchsorted(weights, weights[-1] / 2)].clamp_min(1e-30))


def with_fitted_scale(dumped: Dumped, exact: Tensor) -> Dumped:
    """The tokens' disagreement about the scale counts as noise, up to a point, as a fault makes them disagree too."""
    scale = fitted_scale(dumped, exact)
    doubt = (_scales(dumped, exact) / scale - 1).abs().median().clamp(max=2**-8)
    return replace(dumped.scaled(scale), relative_rounding=doubt.expand(len(exact)))


def scaled_start(start: Start, factor: float) -> Start:
    exact, rounded = (replace(stream, hidden=stream.hidden * factor) for stream in (start.exact, start.rounded))
    return replace(start, exact=exact, rounded=rounded)


def input_factor(span: Span, exact: Tensor) -> float:
    """What the span's input must be multiplied by to give its output, or 1. `exact` has the rows of its replay.

    A faulty chunk's scale is fitted wrongly, and the healthy chunk after it would otherwise look faulty too.
    """
    assert span.output
    dumped, factor = span.output.values, 1.0

    def replayed(factor: float) -> Tensor:
        return span.rows(replace(span, start=scaled_start(span.start, factor)).run([Variant()])[0])

    first = best = misfits(dumped, exact).median()
    for _ in range(_ROUNDS):
        # For each token, the output as so much of the replay and so much of how that moves with the factor.
        basis = torch.stack([exact, replayed(factor * _NUDGE) - exact], 2).nan_to_num(0, 0, 0)
        shares = torch.linalg.lstsq(basis, dumped.nan_to_num(0, 0, 0)[..., None]).solution[..., 0]
        step = float((1 + (_NUDGE - 1) * (shares[:, 1] / shares[:, 0]).nan_to_num(0).median()).clamp(0.5, 2))
        closer = replayed(factor * step)
        if not (misfit := misfits(dumped, closer).median()) < 0.9 * best:
            break
        factor, exact, best = factor * step, closer, misfit
    return factor if best < _LEFT * first else 1
