"""Progress on the standard error stream."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm  # type: ignore[import-untyped]

T = TypeVar("T")


def progress(items: Iterable[T], doing: str) -> Iterable[T]:
    """A bar that shows only in a terminal, and leaves nothing behind."""
    bar: Iterable[T] = tqdm(items, desc=doing, leave=False, disable=None, bar_format="{l_bar}{bar}| {remaining} left")
    return bar
