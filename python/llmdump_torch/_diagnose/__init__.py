"""Checks a run against the model itself, from text to text, and names the first stage that is wrong."""

from threading import Lock
from typing import Any

import llmdump
from llmdump._extra import require_torch
from llmdump._run import StrPath

# A replay changes PyTorch's settings and classes, which all threads share.
_ONE_AT_A_TIME = Lock()


def diagnose(
    run: llmdump.Run,
    model: StrPath,
    *,
    weights: StrPath | None = None,
    map: StrPath | None = None,
    torch_device: str | None = None,
    advise: bool = False,
) -> dict[str, Any]:
    """The verdict's JSON document. Bad input raises `LlmdumpError`."""
    require_torch("gguf", "safetensors")
    from .pipeline import run_stages

    with _ONE_AT_A_TIME:
        return run_stages(run, model, weights=weights, map=map, device=torch_device, advise=advise)
