"""A router whose last chosen expert barely beats the next may choose either, and be right."""

import torch
from torch import Tensor

from ..replay.comparison import FLOOR, Comparison
from ..replay.routing import Route, Site, Swaps
from ..replay.span import Replayed, Span, Variant
from .limits import Judged

# The gap between two scores that rounding can close, in standard deviations of that gap's noise.
_TIE = 5
# How many experts on each side of the line may cross it.
_NEAR = 3
_TRIES = 6
# The share of the tokens whose ties may stay unsettled.
_STRAY = 0.01

# The gap, where it is, the expert that leaves, and the one that enters.
Tie = tuple[float, Site, int, int]


def _logits(scores: Tensor) -> Tensor:
    return scores.log() if (scores > 0).all() else scores


def _ties(slot: int, exact: dict[Site, Route], rounded: dict[Site, Route]) -> list[Tie]:
    found = []
    for site, route in exact.items():
        scores, chosen = _logits(route.scores[slot]), route.chosen[slot].tolist()
        moved = (_logits(rounded[site].scores[slot]) - scores).nan_to_num(0, 0, 0)
        noise = 2**0.5 * float(moved.square().mean().sqrt() + FLOOR * scores.nan_to_num(0, 0, 0).std())
        order = scores.argsort(descending=True).tolist()
        for leaving in [expert for expert in order if expert in chosen][-_NEAR:]:
            for entering in [expert for expert in order if expert not in chosen][:_NEAR]:
                gap = float(scores[leaving] - scores[entering]) / max(noise, 1e-30)
                if gap < _TIE:
                    found.append((gap, site, leaving, entering))
    return sorted(found)


def _with(swaps: Swaps, ties: dict[int, Tie], routes: dict[Site, Route]) -> Swaps:
    result = {site: table.clone() for site, table in swaps.items()}
    for slot, (_, site, leaving, entering) in ties.items():
        slots, experts = routes[site].scores.shape
        table = result.setdefault(site, torch.arange(experts).repeat(slots, 1))
        table[slot, table[slot] == leaving] = entering
    return result


def settle_ties(span: Span, exact: Replayed, rounded: Replayed, found: Comparison, limit: float) -> int:
    """Tries the other side of each tie in the tokens over `limit`, and adds to the span's swaps those that bring the
    replay closer to the run. Returns how many."""
    error, tried, count = found.error.clone(), set(), 0
    for _ in range(_TRIES):
        ties = {}
        for row in (error > limit * found.noise).nonzero()[:, 0].tolist():
            slot = int(found.slots[row])
            if untried := [tie for tie in _ties(slot, exact.routes, rounded.routes) if (slot, *tie[1:]) not in tried]:
                ties[slot] = untried[0]
                tried.add((slot, *untried[0][1:]))
        if not ties:
            break
        (other,) = span.run([Variant(swaps=_with(span.swaps, ties, exact.routes))])
        other_error = span.compare(other, other).error
        is_closer = (other_error < 0.9 * error) & torch.isin(found.slots, torch.tensor(list(ties)))
        span.swaps = _with(span.swaps, {slot: ties[slot] for slot in found.slots[is_closer].tolist()}, exact.routes)
        error[is_closer] = other_error[is_closer]
        count += int(is_closer.sum())
    return count


def unsettled(judged: Judged, exact: Replayed, rounded: Replayed) -> Tensor | None:
    """The rows of a layer that is wrong only in a stray token or so, each with a tie and not far over its limit.
    The search tries one exchange at a time, and can miss two that the device made at once."""
    rows, found = judged.wrong, judged.comparison
    if not 0 < rows.sum() <= max(1, _STRAY * len(rows)) or (found.excess > 2 * judged.limits).any():
        return None
    return rows if all(_ties(slot, exact.routes, rounded.routes) for slot in found.slots[rows].tolist()) else None
