"""Says in words how a tensor is wrong: by how much, in which tokens and in which channels."""

import torch
from torch import Tensor

from .limits import Judged

# The fewest tokens in which a trend is looked for.
_TREND_TOKENS = 16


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
        _phases(judged),
        _positions(judged),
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


def _positions(judged: Judged) -> str | None:
    found = judged.comparison
    positions = torch.tensor(judged.timeline.positions)[found.slots]
    if len(positions) >= _TREND_TOKENS:
        order = positions.argsort()
        parts = [float(part.median()) for part in (found.error / found.size)[order].tensor_split(4)]
        if (
            parts[0] < min(parts[1:])
            and parts[1] < parts[3]
            and 2 * judged.wrong[order[-len(order) // 4 :]].float().mean() > 1
            and parts[3] > 1.5 * parts[0]
        ):
            return (
                f"the error grows with the position, from {percent(parts[0])} in the first quarter of the tokens "
                f"to {percent(parts[3])} in the last"
            )
    if (
        positions[0] == 0
        and len(positions) > 2
        and found.excess[0] < judged.limit
        and 2 * judged.wrong.sum() > len(positions)
        and found.excess.median() > 2
    ):
        return "the first token is right, and it is the only one that attends to no other"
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
    if (share := energy[start:stop].sum()) < 0.75:
        return None
    return f"{percent(share)} of the error is in {spanned('channel', range(start, stop))}"
