"""Every token that a run computed, in order. Each has a slot, since a position can be computed more than once."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from ..._errors import LlmdumpError

# Runtimes have other kernels for one token, and hand batches of 32 or more to BLAS or a GPU.
Phase = Literal["prefill", "short prefill", "decode"]
_LARGE_BATCH = 32
NO_STEP = -1
_MOST_POSITIONS = 1 << 24


def _phase(batch: int) -> Phase:
    return "decode" if batch == 1 else "short prefill" if 0 < batch < _LARGE_BATCH else "prefill"


class Timeline:
    """Positions that the run skips, as when it starts late, get slots with no step."""

    def __init__(self, steps: Sequence[tuple[int, int, int]], tokens: Mapping[int, int], device: torch.device) -> None:
        self.device = device
        self.positions: list[int] = []
        self.steps: list[int] = []
        # For each step, the slot of each position up to its last.
        self._contexts: dict[int, tuple[list[int], int]] = {}
        self.step_slots: dict[int, range] = {}
        # The steps that go back over earlier positions.
        self.returns: list[int] = []
        context: list[int] = []
        shifted, previous_first = [], 0
        for step, first, count in steps:
            if first + count > _MOST_POSITIONS:
                raise LlmdumpError(
                    f"step {step} is at position {first:,}, and at most {_MOST_POSITIONS:,} are replayed"
                )
            if first < len(context):
                self.returns.append(step)
                if first <= previous_first:
                    shifted.append(len(self.positions))
                context = context[:first]
            for position in range(len(context), first + count):
                context.append(len(self.positions))
                self.positions.append(position)
                self.steps.append(step if position >= first else NO_STEP)
            previous_first = first
            self._contexts[step] = context, first + count
            self.step_slots[step] = range(len(self.positions) - count, len(self.positions))
        # A step that goes back further than a rejected draft does may follow a shift of the context.
        self.first_shifted_slot = min(shifted, default=len(self))
        # The slot of each position, as the run left it.
        self.final = context
        self.tokens: list[int | None] = [None] * len(self)
        for position, slot in enumerate(context):
            self.tokens[slot] = tokens.get(position)
        batches = [len(self.step_slots.get(step, ())) for step in self.steps]
        self.batches = torch.tensor(batches)
        self.phases: dict[Phase, Tensor] = {
            phase: torch.tensor([_phase(batch) == phase for batch in batches])
            for phase in dict.fromkeys(map(_phase, batches))
        }

    def __len__(self) -> int:
        return len(self.positions)

    def context(self, step: int) -> list[int]:
        """The slot of each position that `step` sees."""
        slots, end = self._contexts[step]
        return slots[:end]

    @cached_property
    def sees(self) -> Tensor | None:
        """Whether each slot has each other in its context. None where that is simply every earlier one."""
        if not self.returns:
            return None
        sees = torch.ones(len(self), len(self), dtype=torch.bool).tril()
        for step, slots in self.step_slots.items():
            seen = torch.zeros(len(self), dtype=torch.bool)
            seen[self.context(step)] = True
            start = slots.start
            while start and self.steps[start - 1] == NO_STEP:
                start -= 1
            sees[start : slots.stop] &= seen
        return sees

    def with_whole_context(self, is_present: Tensor) -> Tensor:
        """The slots that see only those that are present."""
        if self.sees is None:
            return is_present.cumprod(0).bool()
        return ~(self.sees & ~is_present).any(1)

    def mask(self, slots: Tensor) -> Tensor:
        return torch.zeros(len(self), dtype=torch.bool).index_fill_(0, slots, True)
