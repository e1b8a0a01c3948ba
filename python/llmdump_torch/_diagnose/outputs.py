"""A module returns its output either by itself or at the start of a tuple."""

from typing import Any

from torch import Tensor


def first_tensor(output: Any) -> Tensor:
    tensor: Tensor = output[0] if isinstance(output, tuple) else output
    return tensor


def with_first_tensor(output: Any, tensor: Tensor) -> Any:
    return (tensor, *output[1:]) if isinstance(output, tuple) else tensor
