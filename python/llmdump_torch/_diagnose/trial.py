"""A faulty layer, ready to be replayed with one change at a time."""

from collections.abc import Callable
from dataclasses import dataclass

from .findings import Cause
from .replay.arithmetic import Arithmetic
from .replay.span import Span


@dataclass(frozen=True)
class Trial:
    """The span, and the arithmetic and the margin that it was judged with."""

    span: Span
    arithmetic: Arithmetic
    margin: float


# Takes the faulty spans, the first one first, and returns the cause of that one.
Explain = Callable[[list[Trial]], Cause | None]
