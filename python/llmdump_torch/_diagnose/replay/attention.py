"""Stands between a layer and its model's own attention, to round, read the run's cache or make a change."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

from ..weights.schemes import fits, rounded
from .arithmetic import Arithmetic, Computation
from .rounding import ROUNDINGS, STATIC_INT8, with_static_scale
from .timeline import Timeline

IMPLEMENTATION = "llmdump"
# Queries at a time, so that the scores of a long prompt fit in memory.
_QUERIES = 128
# The error of fewer f16 sums than this is below the floor.
_FEW_KEYS = 16


@dataclass
class Attention:
    """One call. The tensors are [1, heads, slots, head_dim], after RoPE; the mask is added, [1, 1, slots, slots]."""

    module: nn.Module
    query: Tensor
    key: Tensor
    value: Tensor
    mask: Tensor
    # The keywords of the model's `eager_attention_forward`, such as `scaling` and `softcap`.
    options: dict[str, Any]
    # The only slots whose result is needed, in an exact replay. The others get zeros.
    queries: Tensor | None = None


_handler: ContextVar[Callable[[Attention], Tensor]] = ContextVar("attention")


def _intercept(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor, **options: Any
) -> tuple[Tensor, None]:
    with torch._C.DisableTorchFunction():
        return _handler.get()(Attention(module, query, key, value, attention_mask, options)), None


AttentionInterface.register(IMPLEMENTATION, _intercept)
AttentionMaskInterface.register(IMPLEMENTATION, eager_mask)


def own_attention(module: nn.Module) -> Any:
    """None for a model that computes attention inside its layers."""
    return getattr(sys.modules[type(module).__module__], "eager_attention_forward", None)


@contextmanager
def handled_by(handler: Callable[[Attention], Tensor]) -> Iterator[None]:
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


def round_operand(heads: Tensor, stored_type: str, computation: Computation, *, is_value: bool = False) -> Tensor:
    assert computation.arithmetic
    if stored_type == STATIC_INT8:
        return computation.dither(heads, with_static_scale(heads, 127))
    if stored_type == "F16" or not fits(heads.shape[-1], stored_type):
        return computation.dither(heads, ROUNDINGS["f16"](heads))
    layout = computation.arithmetic.layout
    stored = layout.store(heads, is_value=is_value).contiguous()
    return layout.restore(computation.dither(stored, rounded(stored, stored_type)), is_value=is_value)


def attend(call: Attention, timeline: Timeline, arithmetic: Arithmetic | None) -> Tensor:
    """[1, slots, heads, head_dim]"""
    if call.queries is not None:
        query, mask = call.query[:, :, call.queries], call.mask[:, :, call.queries]
        few, _ = own_attention(call.module)(call.module, query, call.key, call.value, mask, **call.options)
        whole: Tensor = few.new_zeros(1, len(timeline), *few.shape[2:])
        return whole.index_copy_(1, call.queries.to(few.device), few)
    sums_in_f16 = torch.zeros(len(timeline), dtype=torch.bool)
    if arithmetic and arithmetic.values == "F16":
        sums_in_f16 = (timeline.batches > 0) & (timeline.batches < arithmetic.f16_sums_below)
        sums_in_f16[:_FEW_KEYS] = False
    pieces = []
    for start in range(0, len(timeline), _QUERIES):
        queries = slice(start, start + _QUERIES)
        mask = call.mask[:, :, queries]
        end = max(int((mask > -1e4).flatten(0, 2).any(0).nonzero().max()) + 1, min(queries.stop, len(timeline)))
        key, value = call.key[:, :, :end], call.value[:, :, :end]
        result, weights = own_attention(call.module)(
            call.module, call.query[:, :, queries], key, value, mask[..., :end], **call.options
        )
        if (rows := sums_in_f16[queries]).any():
            result[0, rows] = _sum_in_f16(weights[0][:, rows], value[0]).transpose(0, 1)
        pieces.append(result)
    return torch.cat(pieces, 1)


def _sum_in_f16(weights: Tensor, value: Tensor) -> Tensor:
    """A running softmax with an f16 accumulator. Over many similar values its error is far more than one rounding."""
    value = value.repeat_interleave(len(weights) // len(value), 0)
    peaks = weights.cummax(-1).values.clamp_min(1e-30)
    decays = torch.cat([peaks[..., :1], peaks[..., :-1]], -1) / peaks
    total = value.new_zeros(*weights.shape[:2], value.shape[-1], dtype=torch.float16)
    steps = zip(decays.split(1, -1), (weights / peaks).split(1, -1), value.split(1, 1), strict=True)
    for decay, weight, row in steps:
        total.mul_(decay).addcmul_(weight, row)
    return torch.where(total.isfinite(), total * peaks[..., -1:], weights @ value)
