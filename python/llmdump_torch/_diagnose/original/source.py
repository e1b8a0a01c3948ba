"""What every holder of a model's weights offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch

FLOAT_TYPES = ("F64", "F32", "F16", "BF16")
Rows = Sequence[int] | slice


def f32_empty(shape: Sequence[int]) -> torch.Tensor:
    """NumPy asks for huge pages and PyTorch does not, which makes filling a large tensor several times faster."""
    return torch.from_numpy(np.empty(shape, np.float32))


def f32_copy(values: torch.Tensor) -> torch.Tensor:
    return f32_empty(values.shape).copy_(values)


class Weights(ABC):
    """Weights by the names of Transformers' parameters, read when asked for and never kept."""

    name: str

    @abstractmethod
    def tensor(self, parameter: str) -> torch.Tensor:
        """Real values in f32 and in Transformers' layout, which the caller may change."""

    @abstractmethod
    def type_of(self, parameter: str) -> str:
        """The type that it is stored in, in GGUF's spelling: F32, BF16, Q4_K."""

    def rows(self, parameter: str, rows: Rows) -> torch.Tensor:
        """Some rows of `tensor`, for a table that is too large to hold."""
        if isinstance(rows, slice):
            return self._row_range(parameter, rows)
        found = {row: self._row_range(parameter, slice(row, row + 1)) for row in set(rows)}
        return torch.cat([found[row] for row in rows])

    @abstractmethod
    def _row_range(self, parameter: str, rows: slice) -> torch.Tensor: ...
