"""Fits one number in a few replays, by secants through the whole vectors that they leave."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from .experiment import Number
from .proof import Result, energy

_STEPS = 10
# A fit that cannot get under this share of the fault is given up.
_HOPELESS = 0.7
_NEAR = 0.2
# A secant over a wider ratio than this may miss a dip, so a start that helps at all has its gaps halved first.
_STRAIGHT = math.log(4)
_LEADS_SOMEWHERE = 0.85


@dataclass(frozen=True)
class Target:
    """Some rows of a wrong result."""

    before: Result
    rows: Tensor

    def weighed(self, difference: Tensor) -> Tensor:
        return (difference * self.before.weights[self.rows, None]).flatten().double().nan_to_num(1e9, 1e9, 1e9)

    @property
    def error(self) -> Tensor:
        return self.weighed(self.before.difference[self.rows])

    def share_left(self, weighed: Tensor) -> float:
        """Of the error beyond the noise, in squares."""
        whole = energy(self.error)
        noise = min(energy((self.before.rounding * self.before.weights)[self.rows]), 0.9 * whole)
        return (energy(weighed) - noise) / (whole - noise)


def fit(number: Number, target: Target, difference: Callable[[float], Tensor]) -> tuple[float, float]:
    """The best value, and the share of the fault that it leaves."""
    to_axis, to_value = (math.log, math.exp) if number.is_ratio else (float, float)
    left = {to_axis(start): target.weighed(difference(start)) for start in number.starts}
    if number.neutral is not None:
        left[to_axis(number.neutral)] = target.error
    for _ in range(_STEPS):
        points = sorted(left)
        best = min(points, key=lambda point: energy(left[point]))
        at = points.index(best)
        neighbours = points[max(at - 1, 0) : at] + points[at + 1 : at + 2]
        point, hoped = min((_secant(left, best, other) for other in neighbours), key=lambda each: energy(each[1]))
        gain, share = 1 - energy(hoped) / max(energy(left[best]), 1e-30), target.share_left(hoped)
        if share > _HOPELESS or gain < (1e-4 if share < _NEAR else 0.05) or point in left or abs(point) > 100:
            farthest = max(neighbours, key=lambda other: abs(other - best))
            if not (number.is_ratio and abs(farthest - best) > _STRAIGHT and _NEAR < share < _LEADS_SOMEWHERE):
                break
            point = (best + farthest) / 2
        left[point] = target.weighed(difference(to_value(point)))
    best = min(left, key=lambda point: energy(left[point]))
    return to_value(best), target.share_left(left[best])


def _secant(left: dict[float, Tensor], best: float, other: float) -> tuple[float, Tensor]:
    slope = left[other] - left[best]
    step = min(max(-float(left[best] @ slope) / max(energy(slope), 1e-30), -4), 1)
    return best + step * (other - best), left[best] + step * slope
