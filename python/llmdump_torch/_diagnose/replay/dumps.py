"""A run's tensors, with a row for each slot that it dumped."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

import llmdump
from llmdump._native import Placed

from ..._errors import LlmdumpError
from .timeline import Timeline

# A kind, a chunk and a name.
Series = tuple[str, int, str]
EMBEDDINGS: Series = ("inputs", 0, "embeddings")
LOGITS: Series = ("response", 0, "logits")


@dataclass(frozen=True)
class Dumped:
    series: Series
    slots: Tensor
    values: Tensor
    # For each row, the dump that it is from.
    paths: list[str]
    dtype: str
    # For each row, the root mean square error of storing a value: as a share of it, and in its units.
    relative_rounding: Tensor
    absolute_rounding: Tensor

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def is_integer(self) -> bool:
        return self.dtype[0] in "iu"

    @cached_property
    def lacks_scale(self) -> bool:
        """An NPU's integers, with nothing to say what they are worth."""
        return self.is_integer and torch.equal(self.values, self.values.round())

    def scaled(self, scale: float) -> "Dumped":
        return replace(self, values=self.values * scale, absolute_rounding=self.absolute_rounding * scale)

    def only(self, rows: Tensor) -> "Dumped":
        paths = [self.paths[row] for row in torch.arange(len(self.slots))[rows].tolist()]
        roundings = self.relative_rounding[rows], self.absolute_rounding[rows]
        return Dumped(self.series, self.slots[rows], self.values[rows], paths, self.dtype, *roundings)

    def storage_noise(self) -> Tensor:
        """How far each row is from what the device computed, by the type that it was stored in."""
        relative: Tensor = (
            torch.linalg.vector_norm(self.values.nan_to_num(0, 0, 0), dim=1).clamp(max=1e18) * self.relative_rounding
        )
        return (relative.square() + self.width * self.absolute_rounding**2).sqrt()


class Dumps:
    def __init__(self, run: llmdump.Run, placed: Placed, device: torch.device) -> None:
        self._placed = placed
        self.facts = run.facts
        self.series: list[Series] = placed.series
        self.timeline = Timeline(placed.steps, placed.tokens, device)
        # The chunks that have an `output`.
        self.chunks = sorted(chunk for kind, chunk, name in self.series if (kind, name) == ("chunk_output", "output"))
        self.read_paths: set[str] = set()
        shifts = [dump.step or 0 for dump in run.dumps(names="context_shift,unknown_context_shift")]
        shifted = (slots for step, slots in self.timeline.step_slots.items() if shifts and step >= min(shifts))
        # The first slot that the runtime says it computed after a shift of its context.
        self.shifted_slot = next((slots.start for slots in shifted), len(self.timeline))
        if self.timeline.returns:
            self._add_replaced_tokens(run)

    def _add_replaced_tokens(self, run: llmdump.Run) -> None:
        dumped = [each for each in run.dumps(names="input_tokens") if each.kind == "inputs" and each.stored == "data"]
        fed = {each.step: np.ravel(run[each.path]).tolist() for each in dumped}
        for step, slots in self.timeline.step_slots.items():
            if None in self.timeline.tokens[slots.start : slots.stop] and len(fed.get(step, ())) == len(slots):
                self.timeline.tokens[slots.start : slots.stop] = fed[step]

    def read(self, series: Series) -> Dumped | None:
        """Each step's own rows."""
        return self._gather(series, self.timeline.step_slots, is_cache=False)

    def output(self, chunk: int) -> Dumped | None:
        return self.read(("chunk_output", chunk, "output"))

    def read_cache(self, series: Series, last_step: int | None = None) -> Dumped | None:
        """Each slot's entry as the last step that sees it left it. That takes few dumps, however many there are."""
        stretches: list[list[int]] = [[]]
        for step in self.timeline.step_slots:
            if step in self.timeline.returns:
                stretches.append([])
            if last_step is None or step <= last_step:
                stretches[-1].insert(0, step)
        return self._gather(series, [step for stretch in stretches for step in stretch], is_cache=True)

    def _gather(self, series: Series, steps: Iterable[int], *, is_cache: bool) -> Dumped | None:
        if series not in self.series:
            return None
        found: dict[int, tuple[Tensor, str, float, float]] = {}
        kept = None
        for step in steps:
            own = self.timeline.step_slots[step]
            if all(slot in found for slot in own) or (rows := self._placed.rows(*series, step)) is None:
                continue
            if kept is not None and rows.values.shape[1] != kept.values.shape[1]:
                raise LlmdumpError(
                    f"{rows.path} has {rows.values.shape[1]} values a token and {kept.path} has "
                    f"{kept.values.shape[1]}; mark their token axis, or give their shapes with --describe"
                )
            kept = rows
            self.read_paths.add(rows.path)
            rounding = rows.absolute_rounding or (12**-0.5 if rows.dtype[0] in "iu" else 0.0)
            seen = self.timeline.context(step)[rows.first :]
            for slot, row in zip(seen, torch.tensor(rows.values), strict=False):
                if is_cache or slot in own:
                    found.setdefault(slot, (row, rows.path, rows.relative_rounding, rounding))
        if kept is None or not found:
            return None
        slots = sorted(found)
        values, paths, relative, absolute = zip(*(found[slot] for slot in slots), strict=True)
        roundings = torch.tensor(relative), torch.tensor(absolute)
        return Dumped(series, torch.tensor(slots), torch.stack(values), list(paths), kept.dtype, *roundings)
