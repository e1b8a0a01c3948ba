"""A device's weights as a list of matrices, each beside the original's in the file's own layout."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from .device import DeviceWeights

_SLAB_VALUES = 1 << 21


def _as_matrix(values: torch.Tensor) -> torch.Tensor:
    return values.reshape(-1, values.shape[-1]) if values.ndim else values.view(1, 1)


def _repeats(matrix: torch.Tensor) -> float:
    """The share of values that stand twice in their row. Those that share a scale often do."""
    return float((matrix[:64].sort().values.diff() == 0).float().mean())


@dataclass(frozen=True)
class Piece:
    """A tensor of the file, or one expert of a stack of them. A vector is one row."""

    weights: DeviceWeights
    parameter: str
    part: int
    # Its index in the parameter, if that is a stack.
    index: int | None

    @property
    def name(self) -> str:
        return self.weights.layout(self.parameter).names[self.part]

    @property
    def label(self) -> str:
        expert = self.weights.layout(self.parameter).expert if self.index is None else self.index
        member = "matrix" if self.layer is None else "expert"
        return self.name if expert is None else f"{member} {expert} of {self.name}"

    @property
    def type(self) -> str:
        return self.weights.stored_types(self.parameter)[self.part]

    @property
    def layer(self) -> int | None:
        return self.weights.original.layer_of(self.parameter)

    @property
    def is_vector(self) -> bool:
        return len(self.weights.original.shape_of(self.parameter)) < 2

    def slabs(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Runs of rows as stored, and as they should be. Only the tables of tokens have more than one."""
        weights, original, layout = self.weights, self.weights.original, self.weights.layout(self.parameter)
        shape = original.shape_of(self.parameter)
        if self.index is not None:
            ranges = [slice(self.index, self.index + 1)]
        elif len(shape) == 2 and self.layer is None and not layout.is_transposed:
            count, step = min(shape[0], weights.stored_shapes(self.parameter)[0][0]), _SLAB_VALUES // shape[1] + 1
            ranges = [slice(start, min(start + step, count)) for start in range(0, count, step)]
        else:
            ranges = [slice(None)]
        for rows in ranges:
            whole = original.tensor(self.parameter) if rows == slice(None) else original.rows(self.parameter, rows)
            found = weights.stored(self.parameter, self.part, rows)
            found, expected = _as_matrix(found), _as_matrix(layout.store(whole)[self.part])
            # In GPT-2's own layout the inputs run down the columns. A quantizer's blocks follow them or the rows.
            is_columnar = original.is_transposed(self.parameter) and not layout.is_transposed
            is_turned = is_columnar and _repeats(found.T) >= _repeats(found)
            yield (found.T.contiguous(), expected.T.contiguous()) if is_turned else (found, expected)

    def read(self) -> tuple[torch.Tensor, torch.Tensor]:
        found, expected = zip(*self.slabs(), strict=True)
        return torch.cat(found), torch.cat(expected)


def pieces_of(weights: DeviceWeights) -> list[Piece]:
    """In the model's order. A head that is the embeddings in both the file and the original is left out."""
    original = weights.original
    pieces, seen = [], set()
    for parameter in original.parameter_names:
        shape = original.shape_of(parameter)
        is_stack = len(shape) == 3 and min(shape) > 1
        stored_as = weights.keys_of(parameter), tuple(original.keys_of(parameter)), shape
        if parameter in original.vocabulary_parameters and stored_as in seen:
            continue
        seen.add(stored_as)
        for index in range(shape[0]) if is_stack else [None]:
            pieces += [Piece(weights, parameter, part, index) for part in range(len(weights.layout(parameter).names))]
    return pieces
