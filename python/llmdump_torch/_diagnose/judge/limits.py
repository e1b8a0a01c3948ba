"""When an error is more than noise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..findings import Fault, Stage
from ..replay.comparison import Comparison
from ..replay.dumps import Dumped
from ..replay.timeline import Timeline

# Error over predicted noise. One token's noise can lie in few directions, where two draws of it differ severalfold.
TOKEN_LIMIT = 3.0
# The median of many tokens is steady. At this limit a fault is three quarters of the noise.
MEDIAN_LIMIT = 1.25
# Where the noise is fitted rather than predicted, a file may give some layers one bit less, which doubles their
# error. With this margin the median's limit is 2.
FITTED_MARGIN = 1.6
# A replay that would miss a fault of this share of what a layer adds has shown nothing.
BLIND = 0.75


def median_limit(token_count: int) -> float:
    return max(MEDIAN_LIMIT, 1 + (TOKEN_LIMIT - 1) / token_count)


@dataclass(frozen=True)
class Judged:
    """One tensor of the run against its replay."""

    dumped: Dumped
    comparison: Comparison
    timeline: Timeline
    # Widens every limit.
    margin: float = 1
    # The slots that other layers have wrong, and in which any error over the noise counts.
    suspects: Tensor | None = None

    def only(self, rows: Tensor) -> "Judged":
        return replace(self, dumped=self.dumped.only(rows), comparison=self.comparison.only(rows))

    def _limit(self, rows: Tensor) -> float:
        # Copies of one token share their noise, so they count once.
        tokens = [self.timeline.tokens[slot] for slot in self.comparison.slots[rows].tolist()]
        return self.margin * median_limit(len(set(tokens) - {None}) + tokens.count(None))

    def _groups(self) -> Iterator[Tensor]:
        """All tokens, each phase, and ever fewer of the last, since some faults grow with the position."""
        order = torch.arange(count := len(self.comparison.slots))
        yield from (slots[self.comparison.slots] for slots in self.timeline.phases.values())
        yield from (order >= count - (count >> halvings) for halvings in range(count.bit_length()))

    @cached_property
    def limit(self) -> float:
        """For the median of all tokens."""
        return self._limit(torch.arange(len(self.comparison.slots)))

    @cached_property
    def limits(self) -> Tensor:
        """For each token: that of a single one, or of a group that it is in and whose median is over it."""
        excess = self.comparison.excess
        limits = torch.full_like(excess, self.margin * TOKEN_LIMIT)
        for rows in self._groups():
            if rows.any() and excess[rows].median() > (limit := self._limit(rows)):
                limits[rows] = limits[rows].clamp(max=limit)
        if self.suspects is not None:
            limits[self.suspects[self.comparison.slots]] = 1
        return limits

    @property
    def wrong(self) -> Tensor:
        return self.comparison.excess > self.limits

    @property
    def is_wrong(self) -> bool:
        return bool(self.wrong.any())

    @property
    def smallest_fault(self) -> float:
        """The share of the update that a fault in all tokens needs to take the median over its limit."""
        found = self.comparison
        present = min(float(found.excess.median()), 1)
        return float((self.limit**2 - present**2) ** 0.5 * (found.noise / found.size).median())

    def fault(self, stage: Stage, evidence: list[str]) -> Fault:
        rows = self.wrong.nonzero()[:, 0].tolist()
        slots = self.comparison.slots[rows].tolist()
        kind, _, name = self.dumped.series
        positions = sorted({self.timeline.positions[slot] for slot in slots})
        step = self.timeline.steps[slots[0]]
        return Fault(
            stage, name, self.dumped.paths[rows[0]], kind, max(step, 0), positions=positions, evidence=evidence
        )


@dataclass(frozen=True)
class Row:
    """A line of the report's chart."""

    stage: Stage
    label: str
    judged: Judged
    chunk: int | None = None
    layers: range | None = None
    # Where the tensor only stands for a layer's output, what turns its errors into shares of what that layer adds.
    dilution: float = 1

    @property
    def smallest_fault(self) -> float:
        return self.judged.smallest_fault * self.dilution
