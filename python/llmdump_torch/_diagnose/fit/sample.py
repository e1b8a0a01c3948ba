"""The first few spans of a run, on which guesses about the device are tried."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

import torch
from torch import Tensor

from ..original import Weights
from ..replay.arithmetic import Arithmetic
from ..replay.comparison import FLOOR, cosine, length
from ..replay.span import Replayed, Span, Start, Variant
from ..replay.walk import Walk

# Enough that one faulty layer is outvoted.
_LAYERS = 4
_SPANS = 2
# Times the median span's error, and the best one's, as most of the sample may be faulty.
_OUTLIER = 4
_OUTLIER_OF_BEST = 12
# An error this many times the update.
_GARBAGE = 100


@dataclass(frozen=True)
class Evidence:
    """One value for each token of each span."""

    spans: Tensor
    slots: Tensor
    error: Tensor
    noise: Tensor
    # The part of the noise that the guess predicts, without the floor and the dump's own type.
    rounding: Tensor
    # The cosine of the run's error and the predicted one. Only the device's own rounding makes them alike.
    likeness: Tensor

    @property
    def excess(self) -> Tensor:
        return self.error / self.noise

    @property
    def share(self) -> Tensor:
        """How much of the predicted error is in the run: 1 for all of it."""
        return (self.likeness * self.error / self.rounding).nan_to_num(0, 0, 0)

    @property
    def residue(self) -> Tensor:
        """From the run to the rounded replay."""
        squares = self.error.square() + self.rounding.square() - 2 * self.likeness * self.error * self.rounding
        return squares.clamp_min(1e-30).sqrt()


class Sample:
    def __init__(self, walk: Walk, start: Start, weights: Weights, arithmetic: Arithmetic) -> None:
        self.timeline = walk.timeline
        self.spans: list[tuple[Span, Replayed]] = []
        self._first: list[Replayed] = []
        for part in walk.parts:
            if part.chunk is None or (len(self.spans) >= _SPANS and part.layers.start >= _LAYERS):
                break
            span, exact, rounded = walk.replay(part, start, weights, arithmetic)
            start = span.end(exact, rounded)
            if span.output:
                self.spans.append((span, exact))
                self._first.append(rounded)
        self._drop_outliers()
        # Whether some tokens' input is not the run's, and so depends on the arithmetic that the sample was made with.
        self.has_carried_rows = not bool(walk.is_dumped.all())

    def _drop_outliers(self) -> None:
        """A span with several times the others' error is faulty, and says nothing about the device."""
        found = [span.compare(exact, exact) for span, exact in self.spans]
        errors = [max(float((each.error / each.size).median()), FLOOR) for each in found]
        # The median token's error over what the span adds, in the median span.
        self.relative_error = median_low(errors or [0])
        most = min(_OUTLIER * self.relative_error, _OUTLIER_OF_BEST * min(errors, default=0), _GARBAGE)
        kept = [number for number, error in enumerate(errors) if error < most]
        self.spans, self._first = [self.spans[number] for number in kept], [self._first[number] for number in kept]

    @property
    def first(self) -> Evidence:
        """For the arithmetic that the sample was made with."""
        return self._join([self._weigh(number, rounded) for number, rounded in enumerate(self._first)])

    def evidence(self, variants: Sequence[Variant]) -> list[Evidence]:
        by_span = [
            [self._weigh(number, rounded) for rounded in span.run(variants, exact)]
            for number, (span, exact) in enumerate(self.spans)
        ]
        return [self._join(parts) for parts in zip(*by_span, strict=True)]

    def _weigh(self, number: int, rounded: Replayed) -> list[Tensor]:
        span, exact = self.spans[number]
        assert span.output
        comparison, rows = span.compare(exact, rounded), span.rows(exact)
        predicted = span.rows(rounded) - rows
        likeness = cosine(span.output.values - rows, predicted)
        numbers = torch.full_like(comparison.slots, number)
        return [numbers, comparison.slots, comparison.error, comparison.noise, length(predicted), likeness]

    def _join(self, parts: Sequence[list[Tensor]]) -> Evidence:
        columns = [torch.cat(column) for column in zip(*parts, strict=True)]
        is_usable = (columns[1] < self.timeline.first_shifted_slot) & (columns[2] < 1e18)
        return Evidence(*(column[is_usable | ~is_usable.any()] for column in columns))

    def is_first(self, evidence: Evidence) -> Tensor:
        """Which of its values are those of the token at position 0."""
        return torch.tensor(self.timeline.positions)[evidence.slots] == 0

    def leans_on_update(self) -> bool:
        """Whether the error lies along what the layers add, as that of a wrong factor does. Noise points nowhere."""
        leanings = [
            cosine(span.output.values - span.rows(exact), span.update(exact)).median().abs()
            for span, exact in self.spans
            if span.output
        ]
        return bool(torch.stack(leanings).median() > 0.5)
