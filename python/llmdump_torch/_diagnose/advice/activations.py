"""Activations that do not fit 16 bits."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from ..original import Original

_F16_MAX = 65504
# With one scale that holds the largest value, a typical one is then under 16 of int16's steps: 2% of noise, or more.
_INT16_SPAN = 32767 / 16


class Activation(TypedDict):
    name: str
    chunk: int | None
    largest: float
    problem: str


def _problems(values: Tensor) -> tuple[float, list[str]]:
    largest = float(values.abs().max())
    typical = float(values.square().mean(-1).sqrt().median())
    problems = ["f16_overflow"] * (largest > _F16_MAX) + ["int16_saturation"] * (largest > _INT16_SPAN * typical > 0)
    return largest, problems


@contextmanager
def watch_activations(original: Original) -> Iterator[list[Activation]]:
    """Looks at what enters and leaves each matrix, and at each layer's output, in the first forward pass."""
    found: list[Activation] = []
    seen = set()

    def look(chunk: int, name: str, value: Any) -> None:
        values = value[0] if isinstance(value, tuple) and value else value
        if name not in seen and isinstance(values, Tensor) and values.is_floating_point() and values.numel():
            seen.add(name)
            with torch.no_grad():
                largest, problems = _problems(values)
            found.extend(Activation(name=name, chunk=chunk, largest=largest, problem=problem) for problem in problems)

    def hook(chunk: int, module: nn.Module, inputs: Any, output: Any) -> None:
        name = original.name_of(module)
        if module is not original.layers[chunk]:
            look(chunk, f"{name}.input", inputs)
        look(chunk, f"{name}.output", output)

    with ExitStack() as hooks:
        for chunk, layer in enumerate(original.layers):
            for module in layer.modules():
                if module is layer or any(matrix.ndim > 1 for matrix in module.parameters(recurse=False)):
                    hooks.enter_context(module.register_forward_hook(partial(hook, chunk)))
        yield found
