"""Mistakes in the attention kernel: its scores, its mask and its heads."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from ...replay.attention import Attention
from ..experiment import Experiment, Live, Number, Plant, shown
from ..scene import Scene

_experiment = partial(Experiment, part="attention")
_HIDDEN = torch.finfo(torch.float32).min


def experiments(scene: Scene) -> Iterator[Experiment]:
    if call := scene.right.attended:
        yield from _scores(call)
        yield from _masks(scene, call)
        yield from _grouping(call)
        yield from _lost_heads(scene, call)


def _scores(call: Attention) -> Iterator[Experiment]:
    yield _experiment(
        "scale",
        "the attention scores are multiplied by {}",
        "the factor on the scores before the softmax",
        lambda live: live.attention(query=lambda query: query * live.value),
        number=Number((0.2, 0.7, 1.4, 8), 1),
        instead=f"the model's own factor is {shown(call.options.get('scaling') or call.query.shape[-1] ** -0.5)}",
    )
    if cap := call.options.get("softcap"):
        yield _experiment(
            "soft_cap",
            "the attention scores have no soft cap",
            "whether the attention kernel applies `attn_logit_softcapping`",
            lambda live: live.attention(options=lambda options: options | {"softcap": None}),
            instead=f"the config says {shown(cap)}",
        )


def _masks(scene: Scene, call: Attention) -> Iterator[Experiment]:
    own, key, query = call.mask[0, 0] > -1e4, scene.positions, scene.positions[:, None]
    steps = torch.tensor(scene.timeline.steps, device=key.device)
    same_step, is_decode = steps == steps[:, None], scene.is_decode
    earlier = (key <= query) if scene.timeline.sees is None else scene.timeline.sees.to(key.device)

    def masked(text: str, sees: Callable[[], Tensor], value: int | None = None, instead: str = "") -> Experiment:
        def plant(live: Live) -> None:
            live.attention(mask=lambda _: torch.where(sees(), 0.0, _HIDDEN)[None, None])

        return _experiment("mask", text, "how the attention mask is built", plant, value=value, instead=instead)

    yield masked("the mask is not causal, so each token sees its whole batch", lambda: own | same_step)
    yield masked("the mask lets each token see the next one", lambda: own | same_step & (key == query + 1))
    yield masked("the mask hides each token from itself", lambda: own & (key < query.clamp_min(1)))
    yield masked("the mask hides the first token from the others", lambda: own & ((key > 0) | (query == 0)))
    yield masked("each step sees only its own tokens, and nothing of the cache", lambda: own & same_step)
    if is_decode.sum() > 1:
        text = "the decode steps see the prompt and themselves, but not each other"
        yield masked(text, lambda: own & (same_step | ~is_decode))
    window, instead = int(own.sum(1).max()), ""
    if not torch.equal(own, earlier):
        instead = f"the model's has {window}"
        yield masked("the sliding window is left out", lambda: earlier, instead=f"{instead} tokens")

    def within(size: int) -> Tensor:
        return earlier & (key > query - size)

    # A window first shows in the token that it keeps from seeing position 0, unless that is lost in the noise.
    first = int(key[scene.wrong[0]])
    for size in sorted({first, first - 1, first - 2, 1 << max(first.bit_length() - 1, 0), window - 1, window + 1}):
        if 1 < size <= key.max() and size != window:
            yield masked(f"the mask is a sliding window of {size} tokens", partial(within, size), size, instead)


def _grouping(call: Attention) -> Iterator[Experiment]:
    heads, kv_heads = torch.arange(call.query.shape[1]), call.key.shape[1]

    def taking(chosen: Tensor) -> Plant:
        def plant(live: Live) -> None:
            live.attribute(call.module, "num_key_value_groups", 1)
            live.attention(key=lambda key: key[:, chosen], value=lambda value: value[:, chosen])

        return plant

    if 1 < kv_heads < len(heads) and hasattr(call.module, "num_key_value_groups"):
        for text, chosen in (
            ("the query heads take the key-value heads in turn, not in groups", heads % kv_heads),
            ("every query head takes the first key-value head", 0 * heads),
        ):
            yield _experiment("head_grouping", text, "which key-value head each query head reads", taking(chosen))


def _lost_heads(scene: Scene, call: Attention) -> Iterator[Experiment]:
    heads, kv_heads = call.query.shape[1], call.key.shape[1]
    look_at = "the loop over the heads, and the offset of each head's rows"

    def without(head: int, tensor: Tensor) -> Tensor:
        return tensor.index_fill(1, torch.tensor(head, device=tensor.device), 0)

    def zeroed(name: str, head: int) -> Plant:
        return lambda live: live.attention(**{name: partial(without, head)})

    def silenced(head: int) -> Plant:
        def change(rows: Tensor) -> Tensor:
            return without(head, rows.reshape(-1, heads, rows.shape[-1] // heads)).view(rows.shape)

        return lambda live: live.input(scene.parts.attention_out, change)

    for head in range(kv_heads):
        yield _experiment("zeros", f"the values of key-value head {head} are zero", look_at, zeroed("value", head))
        yield _experiment("zeros", f"the keys of key-value head {head} are zero", look_at, zeroed("key", head))
    for head in range(heads if heads > kv_heads and scene.parts.attention_out else 0):
        yield _experiment("zeros", f"the output of attention head {head} is zero", look_at, silenced(head))
