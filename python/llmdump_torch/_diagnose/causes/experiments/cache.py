"""Mistakes in the cache of keys and values."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from ..experiment import Experiment
from ..scene import Scene
from .numbers import to_integers

_SIDES = {"keys": ["key"], "values": ["value"], "keys and values": ["key", "value"]}


def experiments(scene: Scene) -> Iterator[Experiment]:
    if scene.right.attended:
        for side, names in _SIDES.items():
            yield from _for_side(scene, side, names)


def _for_side(scene: Scene, side: str, names: list[str]) -> Iterator[Experiment]:
    def changed(text: str, change: Callable[[Tensor], Tensor], bits: int | None = None) -> Experiment:
        return Experiment(
            "coarse_cache" if bits else "cache",
            f"the cached {side} {text}",
            "the cache's type and scales" if bits else "the index at which the cache is written and read",
            lambda live: live.attention(**dict.fromkeys(names, change)),
            "attention",
            value=bits,
        )

    def taken_from(slots: Tensor) -> Callable[[Tensor], Tensor]:
        """A slot that is out of range gives zeros."""
        is_there = (slots >= 0) & (slots < len(slots))
        return lambda heads: heads[:, :, slots.clamp(0, len(slots) - 1)] * is_there[:, None]

    slots, first = torch.arange(len(scene.timeline), device=scene.timeline.device), int(scene.wrong[0])
    # A wrong entry shows in its own token or, where a kernel has that token's at hand, in the next.
    for slot in range(max(first - 1, 0), first + 1):
        entry = f"of position {scene.timeline.positions[slot]}"
        yield changed(f"{entry} are zero, as if never written", taken_from(slots.where(slots != slot, -1)))
        if slot:
            yield changed(f"{entry} are stale: those of the position before", taken_from(slots - (slots == slot).int()))
    yield changed("are all one position late", taken_from(slots - 1))
    if (is_decode := scene.is_decode).sum() > 1 and not is_decode.all():
        yield changed("of the decode steps are zero, as if never written", taken_from(slots.where(~is_decode, -1)))
        yield changed("of the decode steps are one position late", taken_from(slots - is_decode.int()))
    for bits in (4, 8):
        yield changed(f"are rounded to {bits} bits, with one scale for each", partial(to_integers, bits=bits), bits)
