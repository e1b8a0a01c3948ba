"""How far a stored matrix is from the original's, beside what its rounding explains."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from ..original import FLOAT_TYPES
from .noise import BLOCK, blocks, error_share, grid_steps, type_noise

# Limits on the RMS error over the type's noise. The whole matrix's is what one bit fewer costs. Those of a row and a
# block are wider, for an importance matrix that an older file does not declare.
_WHOLE_LIMIT = 2.0
_ROW_LIMIT = 5.0
_BLOCK_LIMIT = 50.0
# An importance matrix lets the quantizer clip the columns that matter little. That costs a share of the values, which
# does not shrink with the type's noise. These are about twice the worst of healthy files.
_IMPORTANCE_WHOLE_SHARE = 0.1
_IMPORTANCE_ROW_SHARE = 0.3
_IMPORTANCE_SLACK = 2.0
# A row or a column whose error is most of its energy is lost, which no trade explains.
_LOST_SHARE = 0.8
_LOST_LIMIT = 3.0


@dataclass(frozen=True)
class Rounding:
    type: str
    # A toolchain's floats may stand for integers, of a width that no file states.
    may_be_on_grid: bool = False
    has_importance: bool = False

    @property
    def keeps_columns(self) -> bool:
        """Below 4 bits, an outlier can wipe out its neighbours."""
        return self.type in FLOAT_TYPES or error_share(self.type) < error_share("Q3_K")

    def noise(self, found: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        noise = type_noise(expected, self.type)
        # Half a step, not the root of a twelfth: GPTQ and clipping do not choose the nearest level.
        return noise + (grid_steps(found) / 2).square() if self.may_be_on_grid else noise


@dataclass(frozen=True)
class Gap:
    """Sums of squares, by row."""

    error: torch.Tensor
    noise: torch.Tensor
    energy: torch.Tensor
    # The product of the error and the original.
    along: torch.Tensor
    # Which rows are wrong on their own.
    wrong_rows: torch.Tensor
    lost_columns: int
    width: int
    has_importance: bool

    @property
    def share(self) -> float:
        """The error as a share of the original."""
        return float((self.error.sum() / self.energy.sum()).sqrt())

    @property
    def noise_share(self) -> float:
        return float((self.noise.sum() / self.energy.sum()).sqrt())

    @property
    def factor(self) -> float:
        """The multiple of the original that is nearest to what is stored."""
        return 1 + float((self.along.sum() / self.energy.sum()).nan_to_num())

    @property
    def is_scaled(self) -> bool:
        """A factor shows far below the noise. A quantizer shrinks values by a multiple of the energy that it loses."""
        change = self.factor - 1
        lost = max(self.share**2 - change**2, 0)
        chance = 5 * math.sqrt(lost / (len(self.error) * self.width))
        return abs(change) > 0.01 + (6 * lost + 0.015 * self.has_importance if change < 0 else 2 * lost) + chance

    @property
    def is_local(self) -> bool:
        """Whether there are other rows than the wrong ones, and they are right as a whole."""
        return not self.wrong_rows.all() and self._is_right(~self.wrong_rows)

    def _is_right(self, rows: torch.Tensor) -> bool:
        allowed = self.noise * _WHOLE_LIMIT**2 + self.energy * (_IMPORTANCE_WHOLE_SHARE**2 * self.has_importance)
        return bool(self.error[rows].sum() <= allowed[rows].sum())

    @property
    def is_wrong(self) -> bool:
        return bool(self.wrong_rows.any()) or not self.is_local or self.is_scaled or self.lost_columns > 0


def measure(slabs: Iterable[tuple[torch.Tensor, torch.Tensor]], rounding: Rounding) -> Gap:
    """`slabs` are runs of rows: those found, and those expected."""
    slack = _IMPORTANCE_SLACK if rounding.has_importance else 1
    by_row = []
    column_error = column_energy = column_noise = torch.zeros(())
    for found_slab, expected_slab in slabs:
        width = expected_slab.shape[1]
        # In pieces that stay in the processor's cache.
        step = max((1 << 17) // width, 1)
        for found, expected in zip(torch.split(found_slab, step), torch.split(expected_slab, step), strict=True):
            noise = rounding.noise(found, expected)
            difference = found - expected
            along = (difference * expected).sum(1)
            error, energy = difference.square_(), expected.square()
            block_error = blocks(error).sum(-1)
            has_wrong_block = (block_error > noise * (BLOCK * (_BLOCK_LIMIT * slack) ** 2)).any(1)
            row_noise = noise.sum(1) * BLOCK
            by_row.append(torch.stack([block_error.sum(1), row_noise, energy.sum(1), along, has_wrong_block]))
            column_error, column_energy = column_error + error.sum(0), column_energy + energy.sum(0)
            column_noise = column_noise + noise.sum(0)
    errors, noises, energies, alongs, wrong_blocks = torch.cat(by_row, 1).double()
    limit = torch.maximum(
        column_noise.repeat_interleave(BLOCK)[:width] * (_LOST_LIMIT * slack) ** 2, column_energy * _LOST_SHARE
    )
    is_lost = errors > torch.maximum(noises * _LOST_LIMIT**2, energies * _LOST_SHARE)
    allowed = noises * _ROW_LIMIT**2 + energies * (_IMPORTANCE_ROW_SHARE**2 * rounding.has_importance)
    # Written so that NaN is wrong.
    wrong_rows = ~(errors <= allowed) | is_lost | (wrong_blocks > 0)
    lost_columns = int((column_error > limit).sum()) if rounding.keeps_columns else 0
    return Gap(errors, noises, energies, alongs, wrong_rows, lost_columns, width, rounding.has_importance)
