"""Finds the layers of an exported decoder from the shape of its graph, whatever its tensors are called.

A residual sum adds a tensor to something that was computed from it. Each layer has the same number of them, and each
takes the one before, so together they are the longest chain of such sums.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Generic, TypeVar

Value = TypeVar("Value", bound=Hashable)


class TapError(Exception):
    """Its message is for the user."""


@dataclass(frozen=True)
class Node(Generic[Value]):
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    # The output that is the sum of the first two inputs, if one is.
    sum: Value | None = None
    # Whether its output is its first input in another type or shape.
    is_copy: bool = False


def residual_stream(nodes: Iterable[Node[Value]]) -> list[Value]:
    """The first layer's input and each sum after it. The nodes are in an order in which they can run."""
    # As bit sets of nodes: the one that makes a value, and all that it depends on.
    maker: dict[Value, int] = {}
    sources: dict[Value, int] = {}
    streams: dict[Value, list[Value]] = {}
    original: dict[Value, Value] = {}
    for number, node in enumerate(nodes):
        before = 0
        for value in node.inputs:
            before |= sources.get(value, 0)
        for value in node.outputs:
            maker[value], sources[value] = 1 << number, before | 1 << number
        if node.is_copy:
            original[node.outputs[0]] = original.get(node.inputs[0], node.inputs[0])
        elif node.sum is not None:
            for operand, update in permutations(node.inputs[:2]):
                stream = original.get(operand, operand)
                if maker.get(stream, 0) & sources.get(update, 0):
                    streams[node.sum] = [*streams.get(stream, [operand]), node.sum]
    return max(streams.values(), key=len, default=[])


def sums_per_layer(stream: Sequence[Value], layers: int) -> int:
    """Two, or one where attention and the MLP run side by side."""
    sums = max(len(stream) - 1, 0)
    if layers < 1:
        raise TapError("the model has no caches to count its layers by; give --layers")
    if sums not in (layers, 2 * layers):
        raise TapError(
            f"found a chain of {sums} residual sums, which does not fit {layers} layers; "
            "give --layers if the model has another number"
        )
    return sums // layers
