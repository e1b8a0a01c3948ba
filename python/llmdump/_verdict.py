"""The result of `diff` and of `diagnose`."""

import json
from typing import Literal, NoReturn

from . import _native
from ._record import Record, parse
from ._run import StrPath


class Verdict:
    """What `diff` or `diagnose` found. `str` gives the tool's text. It is neither true nor false: test `verdict`.

    The attributes are the keys of the tool's JSON. An object of that JSON is a `dict` whose keys are attributes too,
    as in `verdict.first.chunk`.

    Attributes:
        verdict: "match", "diverged" or "inconclusive".
        first: The first fault, with its `stage`, `path`, `step`, `chunk`, `evidence` and `cause`, or None.
        also: The other faults.
        reasons: Why it cannot tell, each with a `code` that keeps its meaning and a `text` that may change.
        warnings: What else to know, in the same form.
        notes: How the run was read, in the same form.
        unchecked: The stages that the run gave no way to check.
        logits: `top1_agreement`, `kl_mean` and `kl_max` against the reference or the model, or None.
        noise_floor: The smallest fault that would have been seen, as a share of what a layer adds: `typical`, `worst`
            and `worst_chunk`. Or None.
        compared: `dump_count`, `layer_count` and `token_count`.
        fork: Where the tokens of `diff`'s runs part, or None.
        tolerance: The `atol` and `rtol` that `diff` was given, or None.
        unmatched: What `diff` found in only one run.
        pairs: The figures of each dump that `diff` compared.
        advice: That of `diagnose(advise=True)`, or None.
        inferred: How raw dumps were read, or None.
    """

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
