"""How far a run is from a replay, token by token, and how far rounding alone would put it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .dumps import Dumped

# One rounding to bf16, as a share of the update. It stands for all that is too small to model: tables for
# activations, fast exponentials, the order of sums.
FLOOR = 1 / 512
# Sums in f32, as a share of the output. It counts only where a token's output dwarfs its update.
_F32_NOISE = 2**-21


def length(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=1, dtype=torch.float64).clamp(max=1e38).float()  # type: ignore[no-any-return]


def cosine(first: Tensor, second: Tensor) -> Tensor:
    return torch.cosine_similarity(first.double(), second.double(), eps=1e-30).nan_to_num().float()


@dataclass(frozen=True)
class Comparison:
    """Each tensor has one value for each of `slots`."""

    slots: Tensor
    # From the run to the exact replay. Infinite where the run has NaN or infinity.
    error: Tensor
    noise: Tensor
    # What errors are a share of: a layer's update, or another tensor's own length.
    size: Tensor

    @property
    def excess(self) -> Tensor:
        return self.error / self.noise

    def only(self, rows: Tensor) -> "Comparison":
        return Comparison(self.slots[rows], self.error[rows], self.noise[rows], self.size[rows])

    def with_noise(self, noise: Tensor) -> "Comparison":
        return replace(self, noise=noise)


def compare(dumped: Dumped, exact: Tensor, rounding: Tensor, size: Tensor | None = None) -> Comparison:
    """`exact` has the rows of `dumped`, and `rounding` is the distance that the device's rounding moves each."""
    size = (length(exact) if size is None else size).clamp_min(1e-30)
    parts = [rounding.nan_to_num(), dumped.storage_noise(), FLOOR * size, _F32_NOISE * length(exact)]
    error = length(dumped.values - exact).nan_to_num(torch.inf)
    error[~dumped.values.isfinite().all(1)] = torch.inf
    return Comparison(dumped.slots, error, length(torch.stack(parts, 1)), size)
