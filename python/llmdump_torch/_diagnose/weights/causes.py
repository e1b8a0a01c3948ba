"""What happened to a wrong tensor. Each experiment makes the same mistake with the original, and compares."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch

from ..findings import Cause
from .gap import Gap, Rounding, measure
from .layout import deinterleave, interleave
from .noise import BLOCK, blocks, grid_steps, type_noise

# A mistake may have been made between two roundings, and the table of noise is right to about a quarter.
_FIT_LIMIT = 1.25
# Below 3 bits, many mistakes fit within the noise, so one that leaves much of the error proves nothing.
_MOST_NOISE_TO_FIT = 0.25
# Matching every row with every other takes a matrix of this size squared.
_MOST_ROWS_MATCHED = 16384


@dataclass(frozen=True)
class Wrong:
    found: torch.Tensor
    expected: torch.Tensor
    rounding: Rounding
    gap: Gap
    # Of queries or keys, and otherwise 0.
    rotary_heads: int
    # The original's other tensors that begin as this one does, by name.
    lookalikes: Callable[[], Iterable[tuple[str, torch.Tensor]]]


@dataclass(frozen=True)
class Guess:
    code: str
    # Goes on from the tensor's name.
    text: str
    look_at: str
    values: torch.Tensor
    # The variance that the mistake itself adds to each block.
    noise: torch.Tensor | float = 0.0
    value: float | None = None


def spans(numbers: list[int], most: int = 6) -> str:
    """0, 1, 2, 7 as "0 to 2, 7"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    shown = ", ".join(str(first) if first == last else f"{first} to {last}" for first, last in runs[:most])
    return shown + (" and more" if len(runs) > most else "")


def _listed(what: str, chosen: torch.Tensor) -> str:
    numbers = chosen.nonzero().flatten().tolist()
    return f"{what}{'s' * (len(numbers) > 1)} {spans(numbers)}"


def _zeroed(wrong: Wrong) -> Iterator[Guess]:
    look_at = "the code that copies or tiles this tensor, and whether the file was written to its end"
    is_zero = wrong.found == 0
    if is_zero.all():
        yield Guess("zeros", "is all zeros", look_at, wrong.found)
    for what, axis in (("row", 1), ("column", 0)):
        if (lost := is_zero.all(axis, keepdim=True)).any():
            where = _listed(what if len(is_zero) > 1 else "value", lost.flatten() & wrong.expected.any(axis))
            yield Guess("zeros", f"is zero in {where}", look_at, wrong.expected.masked_fill(lost, 0))
    lost = ~blocks(wrong.found).any(-1)
    if lost.any():
        values = wrong.expected.masked_fill(lost.repeat_interleave(BLOCK, 1)[:, : is_zero.shape[1]], 0)
        yield Guess("zeros", f"is zero in parts of {_listed('row', lost.any(1))}", look_at, values)


def _all_ones(wrong: Wrong) -> Iterator[Guess]:
    if (wrong.found == 1).all():
        look_at = "the converter's list of names: a norm's weight that is never loaded keeps its first value, 1"
        yield Guess("all_ones", "is all ones", look_at, wrong.found)


def _rope_order(wrong: Wrong) -> Iterator[Guess]:
    look_at = "the converter's reordering of the rows of Q and K, which is missing, or done once too often"
    if wrong.rotary_heads:
        rows = wrong.expected.T if len(wrong.expected) == 1 else wrong.expected
        for reorder in (deinterleave, interleave):
            values = reorder(rows, wrong.rotary_heads).reshape(wrong.expected.shape)
            yield Guess("rope_order", "has each head's rows in the other RoPE order", look_at, values)


def _transposed(wrong: Wrong) -> Iterator[Guess]:
    look_at = "the order of the axes in the converter: a reshape where a transpose belongs, or the reverse"
    shape = wrong.expected.shape
    yield Guess("transpose", "is stored transposed", look_at, wrong.expected.T.reshape(shape))
    yield Guess("transpose", "is stored transposed", look_at, wrong.expected.reshape(shape[::-1]).T)


def _swapped(wrong: Wrong) -> Iterator[Guess]:
    for name, values in wrong.lookalikes():
        yield Guess("swapped_tensors", f"holds the values of {name}", "the converter's table of names", values)


def _nearest_rows(found: torch.Tensor, expected: torch.Tensor) -> torch.Tensor | None:
    """The original's row that each row holds, if every one is held once."""
    moved = ((found - expected).square().sum(1) > expected.square().sum(1) / 16).nonzero().flatten()
    if not 2 <= len(moved) <= _MOST_ROWS_MATCHED:
        return None
    # A few hundred values tell rows apart.
    sources = expected[moved, :256]
    nearest = torch.cat([torch.cdist(rows, sources).argmin(1) for rows in torch.split(found[moved, :256], 1024)])
    if len(torch.unique(nearest)) < 0.9 * len(moved):
        return None
    return torch.arange(len(found)).index_put((moved,), moved[nearest])


def _shuffled(wrong: Wrong) -> Iterator[Guess]:
    look_at = "the code that reorders, splits or packs this tensor"
    for what, axis in (("row", 0), ("column", 1)):
        for shift in (1, -1) if wrong.found.shape[axis] > 2 else ():
            yield Guess("permutation", f"has its {what}s one place off", look_at, wrong.expected.roll(shift, axis))
    if len(wrong.found) == 1:
        values = wrong.expected.sort().values.gather(1, wrong.found.argsort().argsort())
        yield Guess("permutation", "has its values shuffled", look_at, values)
        return
    for what, axis in (("row", 0), ("column", 1)):
        order = _nearest_rows(wrong.found.movedim(axis, 0), wrong.expected.movedim(axis, 0))
        if order is not None:
            moved = order != torch.arange(len(order))
            count = int(moved.sum())
            where = f"its {what}s" if count > len(order) / 2 else _listed(what, moved)
            text = f"has {where} {'swapped' if count == 2 else 'shuffled'}"
            yield Guess("permutation", text, look_at, wrong.expected.index_select(axis, order))


def _scaled(wrong: Wrong) -> Iterator[Guess]:
    factor = wrong.gap.factor
    # Rounding shrinks the factor a little, so its third digit means nothing at 4 bits.
    digits = 3 if wrong.gap.noise_share < 0.01 or abs(factor - 1) < 0.07 else 2
    look_at = "this tensor's quantization scale, and any multiplier that the converter folds into it"
    yield Guess("scale", f"is scaled by {factor:.{digits}g}", look_at, wrong.expected * factor, value=factor)


def _offset(wrong: Wrong) -> Iterator[Guess]:
    offset = float((wrong.found - wrong.expected).mean())
    is_norm = len(wrong.found) == 1 and math.isclose(abs(offset), 1, rel_tol=0.01)
    look_at = "whether the norm multiplies by its weight or by 1 + weight" if is_norm else "this tensor's zero point"
    yield Guess("offset", f"has {offset:.2g} added to every value", look_at, wrong.expected + offset, value=offset)


def _clipped(wrong: Wrong) -> Iterator[Guess]:
    beyond = wrong.expected.abs() > wrong.found.abs().max()
    if not beyond.any():
        return
    level = float(wrong.found[beyond][: 1 << 20].abs().quantile(0.75))
    # Clipping leaves the smaller values alone, unlike a curve that flattens.
    within = wrong.expected * (wrong.expected.abs() < level)
    if abs((within * wrong.found).sum() / within.square().sum() - 1) < 0.03 + 2 * wrong.gap.noise_share**2:
        # It does not shrink an earlier rounding's error, and Q4_0 has no level for one of the two ends.
        noise = type_noise(wrong.expected, wrong.rounding.type)
        values, look_at = wrong.expected.clamp(-level, level), "the range that the quantizer chose for this tensor"
        yield Guess("saturation", f"is clipped at ±{level:.3g}", look_at, values, noise, level)


def _coarser(wrong: Wrong) -> Iterator[Guess]:
    if len(wrong.found) == 1 or wrong.rounding.may_be_on_grid:
        return
    noise = grid_steps(wrong.found).square() / 12
    if (noise / type_noise(wrong.expected, wrong.rounding.type)).median() > 3:
        yield Guess(COARSE.code, COARSE.text, COARSE.look_at, wrong.expected, noise * 1.5)


def _scaled_by_channel(wrong: Wrong) -> Iterator[Guess]:
    if min(wrong.found.shape) < BLOCK:
        return
    products, squares = wrong.found * wrong.expected, wrong.expected.square()
    rows, columns = torch.ones(len(products)), torch.ones(products.shape[1])
    for _ in range(3):
        rows = (products @ columns / (squares @ columns.square())).nan_to_num(1)
        columns = (rows @ products / (rows.square() @ squares)).nan_to_num(1)
    look_at = "the scales for each channel: their order, their axis, and whether a norm undoes them"
    yield Guess(BY_CHANNEL, "has its rows or columns scaled apart", look_at, wrong.expected * rows[:, None] * columns)


COARSE = Cause(
    "coarse_weights",
    "is rounded to fewer bits than it should have",
    confirmed=True,
    look_at="the quantizer's settings for this tensor, and whether its input was quantized already",
)
BY_CHANNEL = "channel_scales"

# Within a group the experiments compete. The first group with a fit decides, as a later one could mimic it.
_EXPERIMENTS: list[list[Callable[[Wrong], Iterator[Guess]]]] = [
    [_zeroed],
    [_all_ones],
    [_rope_order],
    [_swapped],
    [_scaled, _offset, _clipped],
    [_coarser],
    [_transposed],
    [_shuffled],
    [_scaled_by_channel],
]


def _remainder(wrong: Wrong, guess: Guess) -> float | None:
    """The squared error that the guess leaves, if rounding explains that and could not explain the error before."""
    gap = wrong.gap
    error = (wrong.found - guess.values).square_().sum(1).double()
    rows = gap.wrong_rows if gap.wrong_rows.any() else torch.ones(len(error), dtype=torch.bool)
    # A factor shows in the error's direction, however small a part of the error it is.
    is_shown_otherwise = guess.code == COARSE.code or (guess.code == "scale" and gap.is_scaled) or gap.lost_columns
    if not error[rows].sum() <= gap.error[rows].sum() * (1.001 if is_shown_otherwise else 0.5):
        return None
    noise = (wrong.rounding.noise(wrong.found, guess.values) + guess.noise).sum(1).double() * BLOCK
    # A rounding before the mistake went wherever the values went.
    noise += gap.noise.mean() * min(1, float(guess.values.square().sum() / gap.energy.sum()))
    if any(error[part].sum() > _FIT_LIMIT**2 * noise[part].sum() for part in (slice(None), rows)):
        return None
    if (
        gap.lost_columns
        and measure([(wrong.found, guess.values)], wrong.rounding).lost_columns
        and guess.code != COARSE.code
    ):
        return None
    return float(error.sum())


def explain(wrong: Wrong) -> Cause | None:
    """Its text goes on from the tensor's name."""
    if not wrong.found.isfinite().all():
        is_nan = bool(wrong.found.isnan().any())
        look_at = "values or scales beyond the range of f16, a division by a zero scale, or a damaged file"
        return Cause("nan" if is_nan else "overflow", "holds NaN" if is_nan else "holds infinity", True, look_at)
    for group in _EXPERIMENTS:
        fits = []
        for guess in (guess for experiment in group for guess in experiment(wrong)):
            if (remainder := _remainder(wrong, guess)) is not None:
                is_plain = guess.code == "zeros" or remainder < wrong.gap.error.sum() / 10
                is_proof = bool(is_plain) or wrong.gap.noise_share < _MOST_NOISE_TO_FIT
                fits.append((remainder, Cause(guess.code, guess.text, is_proof, guess.look_at, guess.value)))
        if fits:
            least, best = min(fits, key=lambda fit: fit[0])
            rivals = [cause for left, cause in fits if cause.code != best.code and left <= 1.2 * least + 1e-9]
            return Cause(best.code, f"{best.text}, or {rivals[0].text}", False, best.look_at) if rivals else best
    return None
