"""Checks a run against the model itself, from text to text, and names the first stage that is wrong."""

import os
from typing import Any

import llmdump
from llmdump._extra import require_torch

StrPath = str | os.PathLike[str]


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

    return run_stages(run, model, weights=weights, map=map, device=torch_device, advise=advise)
