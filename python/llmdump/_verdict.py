"""The result of `diff` and of `diagnose`."""

import json
from typing import Literal, NoReturn

from . import _native
from ._record import Record, parse
from ._run import StrPath


class Verdict:
    """Its attributes are the keys of the tool's JSON, and `str` gives the tool's text."""

    verdict: Literal["match", "diverged", "inconclusive"]
    first: Record | None
    also: list[Record]
    reasons: list[Record]
    warnings: list[Record]
    notes: list[Record]
    unchecked: list[str]
    logits: Record | None
    noise_floor: Record | None
    compared: Record
    fork: Record | None
    tolerance: Record | None
    unmatched: list[Record]
    pairs: list[Record]
    advice: Record | None
    inferred: Record | None

    def __init__(self, native: _native.Verdict) -> None:
        self._native = native
        vars(self).update(parse(native.json()))

    def to_json(self) -> str:
        """What the tool prints with `--json`."""
        # Written again, in ASCII, so that a run's text cannot steer a terminal.
        return json.dumps(json.loads(self._native.json()))

    def write_html(self, path: StrPath) -> None:
        """Writes the page of `--html`. It may replace an earlier page, but no other file."""
        self._native.write_page(path)

    def write_csv(self, path: StrPath) -> None:
        """Writes the figures by layer, as `--csv` does. It may replace an earlier table, but no other file."""
        self._native.write_csv(path)

    def __str__(self) -> str:
        return self._native.text().rstrip("\n")

    def __repr__(self) -> str:
        return f"<llmdump.Verdict: {str(self).splitlines()[0]}>"

    def __bool__(self) -> NoReturn:
        # `assert llmdump.diff(run, reference)` would otherwise pass whatever was found.
        raise TypeError("a verdict is neither true nor false; compare its `verdict` with 'match'")
