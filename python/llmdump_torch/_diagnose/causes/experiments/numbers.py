"""Mistakes with the numbers themselves: clamps, coarse types, and channels that are lost."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from ..experiment import Experiment, Live, Number, Part, Plant
from ..scene import Scene
from ..words import listed

# One changed value fits any limit, and shows nothing of how it was changed.
_FEWEST_CLAMPED = 2
_FEWEST_LOST = 4


@dataclass(frozen=True)
class _Place:
    name: str
    module: nn.Module
    part: Part | None
    # With a row for each slot.
    right: Tensor
    is_input: bool

    def changed(self, change: Callable[[Tensor, float], Tensor]) -> Plant:
        def plant(live: Live) -> None:
            (live.input if self.is_input else live.output)(self.module, lambda rows: change(rows, live.value))

        return plant


def to_integers(values: Tensor, bits: int, scale_of: Tensor | None = None) -> Tensor:
    """A symmetric grid that reaches `scale_of`, or the largest value of each row."""
    peak = values.abs().amax(-1, keepdim=True) if scale_of is None else scale_of
    step: Tensor = peak.clamp_min(1e-30) / (2 ** (bits - 1) - 1)
    return (values / step).round() * step


def _places(scene: Scene) -> Iterator[_Place]:
    parts, right = scene.parts, scene.right
    names = {parts.layer: "the layer's output", parts.down: "the MLP's output"}
    names |= {parts.attention_out: "the attention's output"} | dict.fromkeys(parts.activations, "the activation")
    for module in (*parts.matrices, *parts.activations, *parts.norms, parts.layer):
        if module in right.outputs:
            name = names.get(module, f"the output of {parts.name(module)}")
            yield _Place(name, module, parts.part_of(module), right.outputs[module], is_input=False)
    is_gated = parts.gate or hasattr(parts.mlp, "gate_up_proj")
    inputs = {parts.attention_out: "the output of the heads", is_gated and parts.down: "the product of gate and up"}
    for module, name in inputs.items():
        if module in right.inputs:
            yield _Place(name, module, parts.part_of(module), right.inputs[module], is_input=True)


def experiments(scene: Scene) -> Iterator[Experiment]:
    parts = scene.parts
    for place in _places(scene):
        yield from _clamp(scene, place)
        if place.module in (parts.layer, parts.down, parts.attention_out):
            yield from _coarse(scene, place)
            if scene.is_last and place.right.shape[1] == scene.difference.shape[1] and not place.is_input:
                yield from _lost_tile(scene, place)
                yield _wrap_around(scene, place)


def _clamp(scene: Scene, place: _Place) -> Iterator[Experiment]:
    sizes = place.right.abs()
    # A clamp that made a token wrong lies under its peak. With an attention after it, it may be any token's.
    peaks = sizes[scene.wrong].amax(1)
    if not (peak := float(peaks.median())):
        return
    starts = (peak / 4, 0.9 * float(peaks.min().clamp_min(peak / 2)))
    yield Experiment(
        "saturation",
        f"{place.name} is clamped to ±{{}}",
        f"the range of {place.name}: its type, its calibrated scale, and any clamp",
        place.changed(lambda rows, limit: rows.clamp(-limit, limit)),
        place.part,
        Number(
            starts,
            float(sizes.max()),
            is_telling=lambda limit: int((sizes > limit).sum()) >= _FEWEST_CLAMPED,
            # A limit under nearly every value is a lost tensor, which has its own experiment.
            is_rival=lambda limit: limit > float(sizes[scene.wrong].median()) / 10,
        ),
    )


def _coarse(scene: Scene, place: _Place) -> Iterator[Experiment]:
    peaks = place.right.abs().amax(1, keepdim=True)
    steps = torch.tensor(scene.timeline.steps) + 1
    by_step = peaks.new_zeros(int(steps.max()) + 1).scatter_reduce(0, steps, peaks[:, 0], "amax")[steps, None]

    def in_steps(rows: Tensor, _: float) -> Tensor:
        # The screening hands the MLP only some tokens, and then the scale of each one's step is not known.
        return to_integers(rows, 8, by_step.to(rows.device)) if rows.shape[-2] == len(by_step) else rows

    for text, change in (("token", lambda rows, _: to_integers(rows, 8)), ("step", in_steps)):
        yield Experiment(
            "coarse_activations",
            f"{place.name} is rounded to 8 bits, with one scale for each {text}",
            f"the type of {place.name}: a few of its channels are far larger than the rest",
            place.changed(change),
            place.part,
            value=8,
            family=f"coarse {place.name}",
        )


def _lost_tile(scene: Scene, place: _Place) -> Iterator[Experiment]:
    """The stretch of channels in which zeros are nearer to the run than the right values are."""
    error, right = scene.difference[scene.fitted].double(), place.right[scene.wrong[scene.fitted]]
    gains = ((error.square() - (error + right).square()) / error.square().sum(1, keepdim=True)).sum(0)
    sums = torch.cat([gains.new_zeros(1), gains.cumsum(0)])
    stop = int((sums - sums.cummin(0).values).argmax())
    start = int(sums[: stop + 1].argmin())
    if not _FEWEST_LOST <= stop - start <= 0.9 * len(gains):
        return
    # A value near zero at a tile's edge is lost without a trace, so whole tiles come first.
    for low, high in dict.fromkeys([(start // 8 * 8, min(-(-stop // 8) * 8, len(gains))), (start, stop)]):
        lost = torch.arange(low, high, device=scene.timeline.device)
        yield Experiment(
            "zeros",
            f"{place.name} is zero in {listed('channel', range(low, high))}",
            "how the work is split into tiles or among threads, and what waits for the last of them",
            place.changed(partial(lambda lost, rows, _: rows.index_fill(-1, lost, 0), lost)),
            place.part,
            family=f"tile {place.name}",
        )


def _wrap_around(scene: Scene, place: _Place) -> Experiment:
    """A value that wraps around is off by twice the limit."""
    limit = max(float(scene.difference[scene.fitted].abs().max()) / 2, 1e-30)
    return Experiment(
        "overflow",
        f"{place.name} wraps around at ±{{}}, as an integer does",
        "the width of the accumulator, and whether its conversion saturates",
        place.changed(lambda rows, limit: rows - 2 * limit * (rows / (2 * limit)).round()),
        place.part,
        Number((limit, 1.001 * limit), is_telling=lambda limit: int((place.right.abs() > limit).sum()) > 2),
    )
