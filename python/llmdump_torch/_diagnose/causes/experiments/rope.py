"""Mistakes in RoPE, which turns each pair of a head's channels by an angle: the position times a frequency."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...replay.decoder import Call
from ...replay.rounding import deinterleave, interleave
from ..experiment import Experiment, Live, Number, Plant, shown
from ..scene import Scene

_experiment = partial(Experiment, part="attention")


def _tables(call: Call, has_window: bool) -> tuple[Any, str | int] | None:
    """Where a layer's arguments hold the cosines and sines."""
    for name in ("position_embeddings", f"position_embeddings_{'local' if has_window else 'global'}"):
        if isinstance(call.kwargs.get(name), tuple):
            return call.kwargs, name
    places = [index for index, each in enumerate(call.args) if isinstance(each, tuple)]
    return (call.args, places[-1 if has_window else 0]) if places else None


def _bases(settings: dict[str, Any]) -> Iterator[float]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _bases(value)
        elif name in ("rope_theta", "rope_local_base_freq", "rotary_emb_base") and value:
            yield float(value)


@dataclass(frozen=True)
class _Rope:
    has_window: bool
    positions: Tensor
    # One for each pair, and for each column of the tables its pair.
    frequencies: Tensor
    pairs: Tensor
    amplitude: float

    def plain(self, base: float, count: int | None = None) -> Tensor:
        count = count or len(self.frequencies)
        return base ** -(torch.arange(count, device=self.positions.device) / count)

    def _set(self, live: Live, cos: Tensor, sin: Tensor) -> None:
        place = _tables(live.call, self.has_window)
        assert place
        place[0][place[1]] = tuple(self.amplitude * each[None, :, self.pairs] for each in (cos, sin))

    def angles(self, change: Callable[[Tensor, Tensor, float], Tensor]) -> Plant:
        """`change` takes a column of positions, a row of frequencies, and the fitted number."""

        def plant(live: Live) -> None:
            angles = change(self.positions[:, None], self.frequencies, live.value).float()
            self._set(live, angles.cos(), angles.sin())

        return plant

    def moved(self, positions: Tensor) -> Plant:
        return self.angles(lambda _, frequencies, __: positions[:, None] * frequencies)

    def turned(self, frequencies: Tensor, order: Callable[[Tensor], Tensor] = torch.clone, key_turns: int = 1) -> Plant:
        """Switches the model's RoPE off, and turns each channel with the one half of the turned width after it."""
        width = 2 * len(frequencies)

        def turn(times: int, heads: Tensor) -> Tensor:
            angles = times * self.positions[:, None] * frequencies
            first, second = order(heads[..., :width]).chunk(2, -1)
            cos, sin = angles.cos(), angles.sin()
            return torch.cat([first * cos - second * sin, second * cos + first * sin, heads[..., width:]], -1)

        def plant(live: Live) -> None:
            self.moved(0 * self.positions)(live)
            live.attention(query=partial(turn, 1), key=partial(turn, key_turns))

        return plant


def _read(scene: Scene) -> _Rope | None:
    """The frequencies are the angles of position 1, whatever scaling made them."""
    has_window = bool(getattr(scene.parts.attention, "is_sliding", False))
    if (place := _tables(scene.right.call, has_window)) is None or 1 not in scene.timeline.positions:
        return None
    if (tables := place[0][place[1]])[0].shape[:-1] != (1, len(scene.timeline)):
        return None
    cos, sin = (table[0, scene.timeline.positions.index(1)].double() for table in tables)
    angles, columns = torch.atan2(sin, cos).float(), torch.arange(len(cos), device=cos.device)
    half = max(len(cos) // 2, 1)
    for frequencies, pairs in ((angles[:half], columns % half), (angles[::2], columns // 2), (angles, columns)):
        if torch.equal(frequencies[pairs], angles):
            break
    return _Rope(has_window, scene.positions.float(), frequencies, pairs, float(cos[0].hypot(sin[0])))


def experiments(scene: Scene) -> Iterator[Experiment]:
    if (rope := _read(scene)) is None or len(rope.frequencies) < 2:
        return
    ratio = rope.frequencies[1] / rope.frequencies[0]
    if bases := list(_bases(scene.original.config.to_dict())):
        base = min(bases, key=lambda base: float((rope.plain(base)[1] - ratio).abs()))
        yield from _frequencies(rope, base)
        yield from _shares(scene, rope, base)
    for order, text in (
        (deinterleave, "RoPE turns neighbouring channels together, not those half a head apart"),
        (interleave, "the rows of Q and K are put in the other RoPE order once too often"),
        (torch.clone, "RoPE turns channels half a head apart together, not neighbouring ones"),
    ):
        look_at = "RoPE's mode (NeoX or interleaved), and whether the converter reorders the rows of Q and K"
        yield _experiment("rope_order", text, look_at, rope.turned(rope.frequencies, order), family="order")
    yield _experiment(
        "rope_direction", "RoPE turns the wrong way", "the sign of RoPE's sine", rope.moved(-rope.positions)
    )
    for turns, text in ((0, "the keys are cached without RoPE"), (2, "RoPE is applied to the keys twice")):
        look_at = "whether RoPE is applied before the cache is written, or inside the attention kernel"
        yield _experiment("position", text, look_at, rope.turned(rope.frequencies, key_turns=turns))
    for name, dtype in (("f16", torch.float16), ("bf16", torch.bfloat16)):
        yield from _precision(rope, name, dtype)
    yield from _positions(scene, rope)


def _frequencies(rope: _Rope, base: float) -> Iterator[Experiment]:
    yield _experiment(
        "rope_base",
        "RoPE's base is {}",
        "where RoPE's base (`rope_theta`) is read, and the default that stands in for it",
        rope.angles(lambda positions, own, value: positions * own * rope.plain(value / base)),
        number=Number(tuple(each for each in (1e3, 1e4, 1e5, 5e5, 1e6, 1e7) if each != base), base),
        instead=f"the config says {shown(base)}",
    )
    look_at = "how the config's RoPE scaling is read, and which layers it is applied to"
    scaled = rope.angles(lambda positions, own, value: positions * value * own)
    number = Number((1 / 8, 1 / 4, 1 / 2, 2, 4, 8), 1, is_rival=lambda factor: factor > 1e-3)
    if not torch.allclose(rope.frequencies, rope.plain(base), rtol=1e-3, atol=0):
        ignored = rope.angles(lambda positions, _, __: positions * rope.plain(base))
        yield _experiment("rope_scaling", "the config's RoPE scaling is left out", look_at, ignored, family="scaling")
    yield _experiment(
        "rope_scaling", "RoPE's positions are multiplied by {}", look_at, scaled, number=number, family="scaling"
    )


def _shares(scene: Scene, rope: _Rope, base: float) -> Iterator[Experiment]:
    head_dim = scene.right.attended.query.shape[-1] if scene.right.attended else 0
    for share in (0.25, 0.5, 0.75, 1):
        if (count := int(share * head_dim) // 2) not in (0, len(rope.frequencies)):
            yield _experiment(
                "rope_share",
                f"RoPE turns {2 * count} of each head's {head_dim} channels",
                "the number of channels that RoPE turns (`partial_rotary_factor`, `n_rot`)",
                rope.turned(rope.plain(base, count)),
                value=share,
                instead=f"the model turns {2 * len(rope.frequencies)}",
            )


def _precision(rope: _Rope, name: str, dtype: torch.dtype) -> Iterator[Experiment]:
    forms: dict[str, Callable[[Tensor, Tensor, float], Tensor]] = {
        "angles are rounded to": lambda positions, own, _: (positions * own).to(dtype),
        "angles are computed in": lambda positions, own, _: positions.to(dtype) * own.to(dtype),
        "frequencies are rounded to": lambda positions, own, _: positions * own.to(dtype),
        "positions are rounded to": lambda positions, own, _: positions.to(dtype) * own,
    }
    for text, change in forms.items():
        look_at = "the type in which RoPE's angles are computed: it has to be f32"
        yield _experiment("rope_precision", f"RoPE's {text} {name}", look_at, rope.angles(change), family="precision")


def _positions(scene: Scene, rope: _Rope) -> Iterator[Experiment]:
    """An offset in all positions changes no score, so only one between steps can be a fault."""
    look_at, own, is_decode = "the position that each step hands to RoPE", rope.positions, scene.is_decode
    yield _experiment("position", "RoPE is left out, or every position is 0", look_at, rope.moved(0 * own))
    if is_decode.any() and not is_decode.all():
        first = own[is_decode][0]
        wrong: list[tuple[str, Tensor, float | None]] = [
            (f"are {abs(by)} too {'high' if by > 0 else 'low'}", own + by, by) for by in (1, -1, 2, -2)
        ]
        wrong.append(("are stuck at 0", 0 * own, None))
        if is_decode.sum() > 1:
            wrong += [("start again from 0", own - first, None), ("do not advance", first + 0 * own, None)]
        for text, positions, value in wrong:
            plant = rope.moved(torch.where(is_decode, positions, own))
            yield _experiment("position", f"the positions of the decode steps {text}", look_at, plant, value=value)
    timeline = scene.timeline
    if sum(len(slots) > 1 for slots in timeline.step_slots.values()) > 1:
        starts = own[[timeline.step_slots.get(step, [0])[0] for step in timeline.steps]]
        plant = rope.moved(torch.where(is_decode, own, own - starts))
        yield _experiment("position", "each batch of the prompt starts again from position 0", look_at, plant)
