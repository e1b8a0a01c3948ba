"""Says in words how a tensor is wrong: by how much, in which tokens and in which channels."""

import torch
from torch import Tensor

from .limits import Judged

# The fewest tokens in which a trend is looked for.
_TREND_TOKENS = 16
_TILE = 16


def percent(share: float | Tensor) -> str:
    value = 100 * float(share)
    return f"{value:.0f}%" if value >= 9.95 else f"{value:.2g}%"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def spanned(noun: str, numbers: range) -> str:
    return f"{noun} {numbers.start}" if len(numbers) == 1 else f"{noun}s {numbers.start}-{numbers[-1]}"


def describe(judged: Judged, whole: str, difference: Tensor | None = None) -> list[str]:
    """`whole` names what the error is a share of. `difference` is the run less the replay."""
    found, wrong = judged.comparison, judged.wrong
    tokens = f"{int(wrong.sum())} of {counted(len(wrong), 'token')}"
    if (broken := found.error.isinf()).any():
        return [f"it has NaN or infinity in {int(broken.sum())} of {counted(len(wrong), 'token')}"]
    lines = [
        f"in {tokens} the error is {found.excess[wrong].median():.1f} times what the device's rounding explains "
        f"(limit {judged.limits[wrong].min():.3g})",
        f"in those, {whole} is off by {percent((found.error / found.size)[wrong].median())}; "
        f"rounding explains {percent((found.noise / found.size)[wrong].median())}",
        _phases(judged) or _growth(judged),
        _tokens(judged),
        None if difference is None else _channels(difference[wrong]),
    ]
    return [line for line in lines if line]


def _phases(judged: Judged) -> str | None:
    is_decode = judged.timeline.batches[judged.comparison.slots] == 1
    for rows, wrong, right in (
        (is_decode, "the decode steps are", "prefill is"),
        (~is_decode, "the prefill is", "decode steps are"),
    ):
        if (~rows).any() and not judged.wrong[~rows].any() and 2 * judged.wrong[rows].sum() > rows.sum():
            return f"only {wrong} wrong; the {right} right"
    return None


def _growth(judged: Judged) -> str | None:
    found = judged.comparison
    if len(found.slots) < _TREND_TOKENS or judged.wrong.sum() < _TREND_TOKENS // 4:
        return None
    quarters = torch.tensor(judged.timeline.positions)[found.slots].argsort().tensor_split(4)
    # By the worst tokens of each, since such a fault touches some far more than others.
    first, second, third, last = (float(found.excess[rows].quantile(0.9)) for rows in quarters)
    if not (first < second < last and third > 1.05 * first and last > 1.2 * first):
        return None
    return (
        f"the error grows with the position: up to {first:.1f} times the noise in the first quarter of the tokens, "
        f"and {last:.1f} times in the last"
    )


def _tokens(judged: Judged) -> str | None:
    found, timeline = judged.comparison, judged.timeline
    is_first_right = timeline.positions[int(found.slots[0])] == 0 and found.excess[0] < judged.limit
    if is_first_right and len(found.slots) > 2 and found.excess.median() > 2 * judged.margin:
        return "the first token is right, and it is the only one that attends to no other"
    steps = {timeline.steps[slot] for slot in found.slots[judged.wrong].tolist()}
    if len(steps) == 1 and min(steps) > 0:
        return "no other step is wrong; if a second run of the same input differs here, it is a race"
    return None


def _channels(difference: Tensor) -> str | None:
    """The stretch of neighbouring channels that holds most of the error, if a short one does."""
    energy = difference.double().square()
    energy = (energy / energy.sum(1, keepdim=True)).mean(0)
    # A channel with four times the usual error counts for the stretch, and any other against it.
    sums = torch.cat([torch.zeros(1), torch.where(energy > 16 * energy.median(), 1, -1).cumsum(0)])
    stop = int((sums - sums.cummin(0).values).argmax())
    if not stop:
        return None
    start = stop - int(sums[: stop + 1].flip(0).argmin())
    # A tile's first or last values may have been near zero anyway.
    if stop - start > _TILE // 2 and start % _TILE < 4 and -stop % _TILE < 4:
        start, stop = start - start % _TILE, min(stop + -stop % _TILE, len(energy))
    if (share := energy[start:stop].sum()) < 0.75:
        return None
    return f"{percent(share)} of the error is in {spanned('channel', range(start, stop))}"
