"""`diff` and `diagnose`. Their keywords are the options of the tool's commands."""

import json
import math
import os

from . import _native
from ._errors import LlmdumpError
from ._run import Run, StrPath, Tokens, checked_sequence, open, tokens_as_text
from ._verdict import Verdict


def diff(
    run: Run | StrPath,
    reference: Run | StrPath,
    *,
    baseline: Run | StrPath | None = None,
    map: StrPath | None = None,
    exact: bool = False,
    atol: float | None = None,
    rtol: float | None = None,
    sequence: int | None = None,
    describe: StrPath | None = None,
    html: StrPath | None = None,
    csv: StrPath | None = None,
    tokens: Tokens | None = None,
    save_description: StrPath | None = None,
) -> Verdict:
    """Finds where `run` first departs from `reference`."""
    tolerance = _tolerance(exact, atol, rtol)
    if tolerance is not None and baseline is not None:
        raise LlmdumpError("`baseline` cannot be used with `exact`, `atol` or `rtol`")
    sequence = _sequence(run, checked_sequence(sequence))
    for other in (reference, baseline):
        # The tool reads the same sequence of every run that has several.
        if isinstance(other, Run) and len(other.sequences) > 1:
            _require_sequence(other, other.sequences[-1] if sequence is None else sequence)
    _check_arguments(run, describe, tokens)
    _native.check_targets(html, csv, save_description)
    runs = (_source(run), _source(reference), None if baseline is None else _source(baseline))
    return _finish(
        _native.diff(runs, map, tolerance, sequence, describe, tokens_as_text(tokens)), html, csv, save_description
    )


def diagnose(
    run: Run | StrPath,
    model: StrPath,
    *,
    weights: StrPath | None = None,
    map: StrPath | None = None,
    torch_device: str | None = None,
    advise: bool = False,
    sequence: int | None = None,
    describe: StrPath | None = None,
    html: StrPath | None = None,
    csv: StrPath | None = None,
    tokens: Tokens | None = None,
    save_description: StrPath | None = None,
) -> Verdict:
    """Checks `run` against `model`, a Hugging Face name or folder. `weights` is what the device loaded."""
    sequence = _sequence(run, sequence)
    _check_arguments(run, describe, tokens)
    _native.check_targets(html, csv, save_description)
    opened = run if isinstance(run, Run) else open(run, sequence=sequence, describe=describe, tokens=tokens)
    from llmdump_torch._diagnose import diagnose as replay

    document = replay(opened, model, weights=weights, map=map, torch_device=torch_device, advise=advise)
    return _finish(_native.Verdict(json.dumps(document, allow_nan=False)), html, csv, save_description)


def _tolerance(exact: bool, atol: float | None, rtol: float | None) -> tuple[float, float] | None:
    limits = [limit for limit in (atol, rtol) if limit is not None]
    if exact and limits:
        raise LlmdumpError("`exact` cannot be used with `atol` or `rtol`")
    if not all(0 <= limit < math.inf for limit in limits):
        raise LlmdumpError("`atol` and `rtol` are numbers of 0 or more, such as 1e-3")
    return (atol or 0.0, rtol or 0.0) if exact or limits else None


def _sequence(run: Run | StrPath, wanted: int | None) -> int | None:
    """An open run has chosen its own."""
    if not isinstance(run, Run):
        return wanted
    if wanted is not None:
        _require_sequence(run, wanted)
        return wanted
    return run.sequence if run.sequences[-1:] > [run.sequence] else None


def _require_sequence(run: Run, wanted: int) -> None:
    if run.sequence != wanted:
        raise LlmdumpError(f"{run.path} was opened at sequence {run.sequence}, but sequence {wanted} is to be compared")


def _check_arguments(run: Run | StrPath, describe: StrPath | None, tokens: Tokens | None) -> None:
    """Whatever can be refused is, before the work takes its time."""
    for keyword, value in (("describe", describe), ("tokens", tokens)):
        if isinstance(run, Run) and value is not None:
            raise LlmdumpError(f"{run.path} is open already; give `{keyword}` to `llmdump.open`")


def _source(run: Run | StrPath) -> _native.Handle | StrPath:
    return run._handle if isinstance(run, Run) else os.fspath(run)


def _finish(native: _native.Verdict, html: StrPath | None, csv: StrPath | None, description: StrPath | None) -> Verdict:
    verdict = Verdict(native)
    if html is not None:
        verdict.write_html(html)
    if csv is not None:
        verdict.write_csv(csv)
    if description is not None:
        native.write_description(description)
    return verdict
