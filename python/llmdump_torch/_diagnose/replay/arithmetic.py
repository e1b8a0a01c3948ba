"""How a device computes, and a mode in which PyTorch computes so."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .rounding import BY_TYPE, ROUNDINGS, deinterleave, interleave, kind_for, rotate
from .routing import Router
from .timeline import Phase, Timeline


@dataclass(frozen=True)
class Layout:
    """How a runtime arranges the values of each head, which decides the ones that share a scale."""

    is_interleaved: bool = False
    is_rotated: bool = False

    def store(self, heads: Tensor, *, is_value: bool = False) -> Tensor:
        heads = interleave(heads) if self.is_interleaved and not is_value else heads
        return rotate(heads, is_value=is_value) if self.is_rotated else heads

    def restore(self, heads: Tensor, *, is_value: bool = False) -> Tensor:
        heads = rotate(heads, is_value=is_value) if self.is_rotated else heads
        return deinterleave(heads) if self.is_interleaved and not is_value else heads


LAYOUTS = tuple(Layout(is_interleaved, is_rotated) for is_rotated in (False, True) for is_interleaved in (False, True))


@dataclass(frozen=True)
class Arithmetic:
    # How the input of a matrix is rounded.
    products: Mapping[Phase, str] = field(default_factory=dict)
    experts: str = BY_TYPE
    # The type of the tensors between operations.
    activations: str = "f32"
    keys: str = "F16"
    values: str = "F16"
    layout: Layout = field(default_factory=Layout)
    # ggml's flash attention sums the values in f16, unless it has enough queries for a tile.
    f16_sums_below: float = 64
    # Noise of unknown origin, as random errors in the weights. 1 is what rounding to Q4_0 does.
    level: float = 0


_PRODUCTS = {"linear", "addmm", "matmul", "__matmul__", "bmm", "mm"}
_ELEMENTWISE = {"add", "__add__", "mul", "__mul__"}
_BLOCK = 32


class Computation(TorchFunctionMode):
    """Finds products by their weights, so that fused experts and GPT-2's Conv1D need no code of their own.

    With no arithmetic it only follows the routers. With a seed, each rounding error gets a random sign: another draw
    of the same noise.
    """

    def __init__(self, arithmetic: Arithmetic | None, timeline: Timeline, seed: int | None = None) -> None:
        super().__init__()
        self.arithmetic = arithmetic
        self.router: Router | None = None
        # For the memory of each matrix: its type, and whether it belongs to an expert.
        self.matrices: dict[int, tuple[str, bool]] = {}
        self._timeline = timeline
        self._is_dithered = seed is not None
        self._random = torch.Generator(timeline.device).manual_seed(seed or 0)

    def dither(self, values: Tensor, rounded: Tensor) -> Tensor:
        if not self._is_dithered or rounded is values:
            return rounded
        return values + (rounded - values) * (self._uniform(values) - 0.5).sign_()

    def _uniform(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self._random, device=like.device)

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = function.__name__, kwargs or {}
        if name == "topk" and self.router and args[0].shape[:-1].numel() == len(self._timeline):
            return self.router(args[0], function(*args, **kwargs).indices)
        if self.arithmetic is None:
            return function(*args, **kwargs)
        if name in _PRODUCTS:
            args = self._round_operands(self.arithmetic, list(args), name)
        result = function(*args, **kwargs)
        if (name in _PRODUCTS or name in _ELEMENTWISE) and result.dtype == torch.float32:
            return self.dither(result, ROUNDINGS[self.arithmetic.activations](result))
        return result

    def _round_operands(self, arithmetic: Arithmetic, operands: list[Tensor], function: str) -> list[Tensor]:
        at, is_linear = int(function == "addmm"), function == "linear"
        values, matrix = operands[at : at + 2]
        if (found := self.matrices.get(matrix.untyped_storage().data_ptr())) is None or not values.numel():
            return operands
        weight_type, is_expert = found

        def rounded(kind: str) -> Tensor:
            return ROUNDINGS[kind_for(weight_type) if kind == BY_TYPE else kind](values)

        kinds = {arithmetic.experts} if is_expert else set(arithmetic.products.values())
        result = rounded(min(kinds))
        if values.shape[:-1].numel() == len(self._timeline):
            for kind in kinds - {min(kinds)}:
                phases = [rows for phase, rows in self._timeline.phases.items() if arithmetic.products[phase] == kind]
                rows = torch.stack(phases).any(0).view(*values.shape[:-1], 1)
                result = torch.where(rows.to(values.device), rounded(kind), result)
        operands[at] = self.dither(values, result)
        if arithmetic.level:
            # A quantizer's blocks run along the inputs.
            noisy = self._with_noise(matrix if is_linear else matrix.mT, arithmetic.level)
            operands[at + 1] = noisy if is_linear else noisy.mT
        return operands

    def _with_noise(self, matrix: Tensor, level: float) -> Tensor:
        blocks = matrix.reshape(-1, _BLOCK if matrix.shape[-1] % _BLOCK == 0 else matrix.shape[-1])
        step = blocks.abs().amax(1, keepdim=True) * (level / 8)
        return self._uniform(blocks).sub_(0.5).mul_(step).add_(blocks).view(matrix.shape)
