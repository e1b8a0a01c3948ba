"""When a change has reproduced a run, and when the run tells two changes apart."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..judge.limits import Judged
from ..replay.comparison import length

# No other draw of the noise would clear a token that is this many times over it.
BEYOND_DOUBT = 10
_MOST_FITTED = 8
# With fewer wrong tokens than this, none can be kept from the fit.
_ENOUGH_TO_SPLIT = 4
# Shares of the fault's squared length. A change may always leave the first, and never more than the second.
_LEAST_LEFT, _MOST_LEFT = 0.02, 0.1
# Between those, it may leave this share of the noise's square: predicted noise is right to about a tenth.
_NOISE_DOUBT = 0.2
# A level of noise that was fitted may be this much too high, and would hide what a change leaves.
_FITTED_NOISE = 1.4
# How far the run's error along a change may be from that change's own size.
_SIZE_DOUBT = 0.15


@dataclass(frozen=True)
class Result:
    """A run against a replay, with a row for each judged token."""

    judged: Judged
    difference: Tensor
    # The noise that rounding alone makes, without the floor that the limits allow for.
    rounding: Tensor

    @property
    def weights(self) -> Tensor:
        """They make each wrong token count alike. One with massive activations would otherwise decide alone."""
        return 1 / self.judged.comparison.error.maximum(self.judged.comparison.noise)

    @property
    def is_plainly_wrong(self) -> bool:
        return bool((self.judged.wrong & (self.judged.comparison.excess > BEYOND_DOUBT)).any())


def fitted_rows(wrong: Tensor, *, prefers_early: bool = False) -> Tensor:
    rows = wrong[1::2] if len(wrong) >= _ENOUGH_TO_SPLIT else wrong
    if prefers_early:
        return rows[: _MOST_FITTED // 2]
    return rows[torch.linspace(0, len(rows) - 1, min(len(rows), _MOST_FITTED)).round().long()]


def energy(values: Tensor) -> float:
    return float(values.double().square().sum().nan_to_num(torch.inf))


def size_along(before: Result, after: Result, rows: Tensor) -> float:
    """How much of the change's effect is in the run: 1 for the true cause, and 0 for an unrelated one."""
    weights = before.weights[rows, None]
    error, effect = before.difference[rows] * weights, (before.difference - after.difference)[rows] * weights
    return float((error * effect).sum()) / max(energy(effect), 1e-30)


def has_its_size(before: Result, after: Result, rows: Tensor) -> bool:
    return abs(size_along(before, after, rows) - 1) <= _SIZE_DOUBT


def reproduces(before: Result, after: Result, fitted: Tensor | None) -> bool:
    """Getting under the limit is not enough: of a fault that is barely over it, half an explanation does that."""
    if after.judged.is_wrong:
        return False
    wrong = before.judged.wrong
    rows = wrong | (length(before.difference - after.difference) > after.judged.comparison.noise / 2)
    if fitted is not None and len(fitted) < wrong.sum():
        rows[fitted] = False
    weights = before.weights[rows]
    noise = energy(after.rounding[rows] * weights) / (_FITTED_NOISE**2 if after.judged.margin > 1 else 1)
    was, remains = (energy(length(each.difference[rows]) * weights) for each in (before, after))
    # A fit finds something in any error, and can match any one value. Beyond that it has to remove more than it leaves.
    largest = energy((before.difference[rows] * weights[:, None]).abs().max())
    if fitted is not None and was - largest < 2 * remains:
        return False
    doubt = (_NOISE_DOUBT + 1 / int(rows.sum())) * noise
    allowed = min(max(doubt, _LEAST_LEFT * (was - noise)), _MOST_LEFT * (was - noise))
    return remains - noise <= allowed and has_its_size(before, after, rows)


def lead(one: Result, other: Tensor) -> float:
    """By how much the run is nearer to `one` than to the replay that leaves `other`. From 1 up, that is no chance.

    Noise that lies in as few as 16 directions has a deviation of a quarter of its length in each, so a lead of one
    token's squared noise is four deviations. What replay does not model adds up over the tokens, and raises that bar.
    """
    noise = one.judged.comparison.noise
    mine, theirs = length(one.difference) / noise, length(other) / noise
    differing = int((length(one.difference - other) > noise / 8).sum())
    return (energy(theirs) - energy(mine)) / max(1, differing / 20)
