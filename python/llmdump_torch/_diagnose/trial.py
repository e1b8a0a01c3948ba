"""A faulty layer, ready to be replayed with one change at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from .findings import Cause
from .judge.limits import Judged
from .original import Weights
from .replay.arithmetic import Arithmetic
from .replay.span import Change, Span, Variant


@dataclass(frozen=True)
class Trial:
    """Keys and values are computed, even where the run has its cache, so that a change can act on them."""

    span: Span
    arithmetic: Arithmetic
    margin: float

    def judge(self, change: Change | None = None, weights: Weights | None = None) -> Judged:
        """The run against the changed layer and that layer's noise. A change explains it if nothing is wrong."""
        assert self.span.output
        exact = Variant(change=change or Change(), weights=weights, reads_cache=False)
        found = self.span.compare(*self.span.run([exact, replace(exact, arithmetic=self.arithmetic)]))
        return Judged(self.span.output, found, self.span.decoder.timeline, self.margin)

    def difference(self, change: Change | None = None, weights: Weights | None = None) -> Tensor:
        """The run less the changed layer, with the rows of `judge`. It takes half the time, for fitting a number."""
        assert self.span.output
        (exact,) = self.span.run([Variant(change=change or Change(), weights=weights, reads_cache=False)])
        return self.span.output.values - self.span.rows(exact)


# Takes the faulty spans, the first one first, and returns the cause of that one.
Explain = Callable[[list[Trial]], Cause | None]
