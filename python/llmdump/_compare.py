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
    """Finds where `run` first departs from `reference`, as `llmdump diff` does.

    Each run is a path or a `Run`, which keeps the sequence, description and tokens that it was opened with.

    Args:
        run: The run to check.
        reference: The run to check it against, such as PyTorch's in f32.
        baseline: A known-good run of the same tokens at about the run's precision, best with the same weights.
            With it, smaller faults are seen. It does not go with `exact`, `atol` or `rtol`.
        map: A TOML file that maps the run's names and chunks to the reference's.
        exact: Requires equal values.
        atol: Requires |run - reference| <= atol + rtol * |reference| of every value.
        rtol: See `atol`. The one that is not given is 0.
        sequence: Which prompt of the process to read, by default the last. The same is read of every run that has
            several, and a `Run` that was opened at another is refused.
        describe: As for `open`, if `run` is a path.
        html: Where to write the page, as `Verdict.write_html` does.
        csv: Where to write the figures by layer, as `Verdict.write_csv` does.
        tokens: As for `open`, if `run` is a path.
        save_description: A new file for what was inferred about raw dumps, which `describe` then takes.
    """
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
    """Finds where `run` first departs from the model itself, and why, as `llmdump diagnose` does.

    It needs the extra `torch`. Calls from several threads take turns.

    Args:
        run: A path, or a `Run`, which keeps the sequence, description and tokens that it was opened with.
        model: The model as it should be: a Hugging Face name or folder. No code that comes with it is run.
        weights: What the device loaded: a GGUF file, an ONNX model, or safetensors. The default is the file that the
            run names, if that is on this machine. Otherwise the weights are guessed, and less may be seen.
        map: A TOML file that maps the run's names and chunks to the model's.
        torch_device: Where PyTorch computes, such as "cuda" or "mps". The default is the CPU.
        advise: Also ranks the tensors by what a wider type would gain, in the verdict's `advice`.
        sequence: Which prompt of the process to read, by default the last.
        describe: As for `open`, if `run` is a path.
        html: Where to write the page, as `Verdict.write_html` does.
        csv: Where to write the figures by layer, as `Verdict.write_csv` does.
        tokens: As for `open`, if `run` is a path.
        save_description: A new file for what was inferred about raw dumps, which `describe` then takes.
    """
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
