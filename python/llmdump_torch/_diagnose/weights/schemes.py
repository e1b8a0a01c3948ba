"""The original's weights, rounded as common toolchains round them."""

from collections.abc import Callable
from functools import partial

import torch

from ..original import Original, Weights, f32_empty

Rounding = Callable[[torch.Tensor], torch.Tensor]


def _inverse(scale: torch.Tensor) -> torch.Tensor:
    return torch.where(scale == 0, 0, 1 / scale)


def _q8_0(blocks: torch.Tensor) -> torch.Tensor:
    scale = blocks.abs().amax(-1, keepdim=True) / 127
    levels = blocks * _inverse(scale)
    # C's roundf takes halves away from zero. 0.5 itself would carry the number just below a half upwards.
    return levels.add_(levels.sign(), alpha=0.49999997).trunc_().mul_(scale.half())


def _ggml_symmetric(blocks: torch.Tensor, bits: int) -> torch.Tensor:
    """The value of the largest magnitude becomes the lowest level, whatever its sign."""
    half = 1 << (bits - 1)
    scale = blocks.gather(-1, blocks.abs().max(-1, keepdim=True).indices) / -half
    levels = (blocks * _inverse(scale)).add_(half + 0.5).trunc_().clamp_(max=2 * half - 1)
    return levels.sub_(half).mul_(scale.half())


def _ggml_offset(blocks: torch.Tensor, bits: int) -> torch.Tensor:
    low, high = blocks.amin(-1, keepdim=True), blocks.amax(-1, keepdim=True)
    scale = (high - low) / ((1 << bits) - 1)
    return (blocks - low).mul_(_inverse(scale)).add_(0.5).trunc_().mul_(scale.half()).add_(low.half())


def _symmetric(blocks: torch.Tensor, bits: int) -> torch.Tensor:
    scale = blocks.abs().amax(-1, keepdim=True) / ((1 << (bits - 1)) - 1)
    return (blocks / torch.where(scale == 0, 1, scale)).round_().mul_(scale)


def _litert_blocks(blocks: torch.Tensor) -> torch.Tensor:
    """The scale is rounded first, so that both XNNPACK's bf16 and a GPU's f16 hold it."""
    scale = (blocks.abs().amax(-1, keepdim=True) / 7).bfloat16().half().float()
    return (blocks / torch.where(scale == 0, 1, scale)).round_().clamp_(-8, 7).mul_(scale)


# Each with the values that share a scale: 0 for a row. `gguf.quantize` gives the same bits, several times slower.
_SCHEMES: dict[str, tuple[int, Rounding]] = {
    "F16": (0, lambda values: values.half().float()),
    "BF16": (0, lambda values: values.bfloat16().float()),
    "Q8_0": (32, _q8_0),
    "Q5_0": (32, partial(_ggml_symmetric, bits=5)),
    "Q5_1": (32, partial(_ggml_offset, bits=5)),
    "Q4_0": (32, partial(_ggml_symmetric, bits=4)),
    "Q4_1": (32, partial(_ggml_offset, bits=4)),
    "INT8_ROW": (0, partial(_symmetric, bits=8)),
    "INT4_ROW": (0, partial(_symmetric, bits=4)),
    # Before the next, which it resembles.
    "INT4_32_BF16": (32, _litert_blocks),
    "INT4_32": (32, partial(_symmetric, bits=4)),
    "INT4_64": (64, partial(_symmetric, bits=4)),
    "INT4_128": (128, partial(_symmetric, bits=4)),
}
SCHEMES = tuple(_SCHEMES)


def fits(width: int, scheme: str) -> bool:
    return width % (_SCHEMES[scheme][0] or width) == 0


def rounded(values: torch.Tensor, scheme: str) -> torch.Tensor:
    """Rounds along the last axis, whose size the scheme must fit."""
    block, rounding = _SCHEMES[scheme]
    blocks = values.reshape(-1, block or values.shape[-1])
    result = f32_empty(blocks.shape)
    # In pieces that stay in the processor's cache.
    step = max((1 << 17) // blocks.shape[1], 1)
    for piece, target in zip(torch.split(blocks, step), torch.split(result, step), strict=True):
        target.copy_(rounding(piece))
    return result.view(values.shape)


class Requantized(Weights):
    """As llama-quantize does, it keeps vectors, routers and tables of positions in f32."""

    def __init__(self, original: Original, scheme: str) -> None:
        self.name = f"{original.name} rounded to {scheme}"
        self.scheme = scheme
        self._original = original

    def type_of(self, parameter: str) -> str:
        if not self._is_matrix(parameter):
            return "F32"
        shape = self._original.shape_of(parameter)
        return self._scheme_for(parameter, shape[0 if self._original.is_transposed(parameter) else -1])

    def _is_matrix(self, parameter: str) -> bool:
        is_kept = parameter.rpartition(".")[0].endswith(
            (".gate", ".router", ".router.layer", ".wpe", ".embed_positions")
        )
        return len(self._original.shape_of(parameter)) > 1 and not is_kept

    def _scheme_for(self, parameter: str, width: int) -> str:
        return self.scheme if fits(width, self.scheme) else "F16"

    def tensor(self, parameter: str) -> torch.Tensor:
        values = self._original.tensor(parameter)
        if self._original.is_transposed(parameter):
            return self._round(parameter, values.T).T
        return self._round(parameter, values)

    def _row_range(self, parameter: str, rows: slice) -> torch.Tensor:
        if self._original.is_transposed(parameter):
            return self.tensor(parameter)[rows]
        return self._round(parameter, self._original.rows(parameter, rows))

    def _round(self, parameter: str, values: torch.Tensor) -> torch.Tensor:
        scheme = self.type_of(parameter)
        return values if scheme == "F32" else rounded(values, scheme)
