"""The ways in which devices round activations. Each works along the last axis."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn.functional import pad

Rounding = Callable[[Tensor], Tensor]

# The kind that ggml's kernels choose by the type of the matrix.
BY_TYPE = "as ggml rounds for each weight type"
INT16 = "static int16"
# Only caches are kept so.
STATIC_INT8 = "static int8"
# A static scale is calibrated on other text, and so leaves room above this run's largest value.
_HEADROOM = 2
_F16_MAX = torch.finfo(torch.float16).max


def _f16(values: Tensor) -> Tensor:
    # An overflow is a fault to be found, not noise to be expected.
    return torch.where(values.abs() < _F16_MAX, values.half().float(), values)


def _int8(values: Tensor, block: int, *, has_f16_scale: bool = False) -> Tensor:
    width = values.shape[-1]
    blocks = torch.unflatten(
        pad(values, (0, -width % block)) if block and width % block else values, -1, (-1, block or width)
    )
    scale = blocks.abs().amax(-1, keepdim=True).clamp_min(1e-30) / 127
    return (blocks / scale).round_().mul_(_f16(scale) if has_f16_scale else scale).flatten(-2)[..., :width]


def _int8_with_zero_point(values: Tensor) -> Tensor:
    """As XNNPACK does, it spreads all 256 levels over a token's range, with one of them at 0."""
    low, high = values.amin(-1, keepdim=True).clamp_max(0), values.amax(-1, keepdim=True).clamp_min(0)
    scale = (high - low).clamp_min(1e-30) / 255
    lowest = (low / scale).round_()
    return (values / scale).round_().clamp_(lowest, lowest + 255).mul_(scale)


def with_static_scale(values: Tensor, most: int) -> Tensor:
    scale = values.abs().max().clamp_min(1e-30) * _HEADROOM / most
    return (values / scale).round_().mul_(scale)


ROUNDINGS: dict[str, Rounding] = {
    "f32": lambda values: values,
    "f16": _f16,
    "bf16": lambda values: values.bfloat16().float(),
    "int8 in blocks of 32": partial(_int8, block=32, has_f16_scale=True),
    "int8 by token": partial(_int8, block=0),
    "int8 by token with a zero point": _int8_with_zero_point,
    # ONNX Runtime's blocks are those of the weights.
    **{f"int8 in blocks of {block}": partial(_int8, block=block) for block in (16, 64, 128, 256)},
    INT16: partial(with_static_scale, most=32767),
}


def kind_for(weight_type: str) -> str:
    """What ggml makes of the input of a matrix of this type. Types that are not ggml's meet f16."""
    if weight_type in ("F32", "BF16"):
        return weight_type.lower()
    if not weight_type.startswith(("Q", "IQ", "TQ", "MXFP", "NVFP")):
        return "f16"
    has_large_blocks = weight_type.endswith("_K") or weight_type.startswith(("IQ", "TQ"))
    return "int8 in blocks of 256" if has_large_blocks and weight_type != "IQ4_NL" else "int8 in blocks of 32"


@cache
def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) * 0.5**0.5, _hadamard(size // 2))


def rotate(heads: Tensor, *, is_value: bool) -> Tensor:
    """llama.cpp spreads outliers before it quantizes its cache. The rotation is its own inverse."""
    width = heads.shape[-1]
    if width % 64:
        return heads
    size = 64 if is_value else width & -width
    return (torch.unflatten(heads, -1, (-1, size)) @ _hadamard(size).to(heads.device)).flatten(-2)


def interleave(heads: Tensor) -> Tensor:
    """Puts RoPE's pairs side by side, which Transformers has half a head apart."""
    return torch.unflatten(heads, -1, (2, -1)).transpose(-1, -2).flatten(-2)


def deinterleave(heads: Tensor) -> Tensor:
    return torch.unflatten(heads, -1, (-1, 2)).transpose(-1, -2).flatten(-2)
