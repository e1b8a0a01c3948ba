"""Mistakes in a layer's norms, those of Q and K among them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..experiment import Experiment, Live, Number, Part, Plant, shown
from ..scene import Scene


def experiments(scene: Scene) -> Iterator[Experiment]:
    parts = scene.parts
    of_heads = [norm for norm in parts.norms if parts.attention and norm in parts.attention.modules()]
    if len(parts.norms) > 1:
        yield from of_norms(parts.norms, "every norm", None)
    if len(of_heads) > 1:
        yield from of_norms(of_heads, "each norm inside the attention", "attention")
        text, look_at = "the norms of Q and K work across all heads at once", "the axis that these norms average over"
        yield Experiment("norm_kind", text, look_at, partial(_across_heads, of_heads, len(scene.timeline)), "attention")
    for norm in parts.norms:
        yield from of_norms([norm], parts.name(norm), parts.part_of(norm))


def _across_heads(norms: list[Any], slot_count: int, live: Live) -> None:
    def change(given: Tensor, output: Tensor) -> Tensor:
        squares = given.square().mean(-1, keepdim=True).clamp_min(1e-30)
        if given.ndim < 4:
            return output
        return output * (squares / squares.mean(2 if given.shape[1] == slot_count else 1, keepdim=True)).sqrt()

    for norm in norms:
        live.instead(norm, change)


def _epsilon_name(norm: nn.Module) -> str | None:
    return next((name for name in ("variance_epsilon", "eps") if hasattr(norm, name)), None)


def _other_kind(live: Live, norm: Any) -> None:
    if isinstance(norm, nn.LayerNorm):

        def uncentred(given: Tensor, _: Tensor) -> Tensor:
            result = nn.functional.rms_norm(given, norm.normalized_shape, norm.weight, norm.eps)
            return result if norm.bias is None else result + norm.bias

        live.instead(norm, uncentred)
    else:
        live.input(norm, lambda given: given - given.mean(-1, keepdim=True))


def _is_stored_less_one(norm: Any) -> bool:
    """Gemma's norms multiply by 1 + weight, so a weight of 0 does not silence them."""
    zeros = {name: torch.zeros(each.shape) for name, each in norm.named_parameters()}
    return bool(torch.func.functional_call(norm, zeros, torch.arange(float(norm.weight.shape[-1]))[None]).any())


def of_norms(norms: list[Any], name: str, part: Part | None) -> Iterator[Experiment]:
    def in_each(plant: Callable[[Live, Any], object], chosen: list[Any] = norms) -> Plant:
        return lambda live: [plant(live, norm) for norm in chosen]

    def row(code: str, text: str, look_at: str, plant: Plant, family: str = "") -> Experiment:
        return Experiment(code, text, look_at, plant, part, family=family or code)

    if all(map(_epsilon_name, norms)) and (own := getattr(norms[0], str(_epsilon_name(norms[0])))):
        yield Experiment(
            "norm_epsilon",
            f"the epsilon of {name} is {{}}",
            "where the norms' epsilon is read, and the default that stands in for it",
            in_each(lambda live, norm: live.attribute(norm, str(_epsilon_name(norm)), live.value)),
            part,
            Number((own / 10, own * 100, own * 10_000), own),
            instead=f"the config says {shown(own)}",
            family="epsilon",
        )
    left_out = in_each(lambda live, norm: live.instead(norm, lambda given, _: given))
    yield row("missing_norm", f"{name} is left out", "whether the graph has this norm", left_out)
    kind = "does not subtract" if isinstance(norms[0], nn.LayerNorm) else "subtracts"
    yield row("norm_kind", f"{name} {kind} the mean", "the choice of RMS norm or layer norm", in_each(_other_kind))

    weighted = [norm for norm in norms if isinstance(getattr(norm, "weight", None), nn.Parameter)]

    def with_weight(change: Callable[[Tensor], Tensor]) -> Plant:
        return in_each(lambda live, norm: live.weights(norm.weight.data, change), weighted)

    if weighted and weighted[0].weight.ndim == 1:
        is_less_one = _is_stored_less_one(weighted[0])
        look_at = "whether the converter, the kernel, both or neither add 1 to a norm's weight"
        more, less = (
            ("2 + weight, not by 1 + weight", "its weight, not by 1 + weight")
            if is_less_one
            else ("1 + weight, not by its weight", "weight - 1, not by its weight")
        )
        yield row("norm_offset", f"{name} multiplies by {more}", look_at, with_weight(lambda own: own + 1), "more")
        yield row("norm_offset", f"{name} multiplies by {less}", look_at, with_weight(lambda own: own - 1), "less")
        ones = with_weight(torch.zeros_like if is_less_one else torch.ones_like)
        yield row("all_ones", f"the weight of {name} is all ones", "whether the norm's weight is loaded and used", ones)

    def overflowing(square: Callable[[Tensor], Tensor]) -> Plant:
        def change(given: Tensor) -> Tensor:
            return given * square(given).isfinite().all(-1, keepdim=True)

        return in_each(lambda live, norm: live.input(norm, change))

    for what, square in (
        ("squares its input", lambda given: given.half().square()),
        ("sums its squares", lambda given: given.square().sum(-1, keepdim=True).half()),
    ):
        text = f"{name} {what} in f16, which overflows and gives zeros"
        yield row("overflow", text, "the type of the norm's sum of squares: it has to be f32", overflowing(square))
