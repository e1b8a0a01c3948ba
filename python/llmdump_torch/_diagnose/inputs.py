"""Opens what a diagnosis needs, and refuses what does not belong together."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch

import llmdump

from .._errors import LlmdumpError
from .original import Original
from .replay.dumps import LOGITS, Dumped, Dumps

# Runtimes pad a vocabulary to a multiple of their tile.
_MOST_PADDING = 1024
_ADVICE = "give the model that the run was made with"


def torch_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or "cpu")
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # PyTorch raises another type for each backend that it lacks.
        reason = str(error).partition("\n")[0]
        raise LlmdumpError(
            f"PyTorch cannot use the device {name} ({reason}); leave --torch-device out for the CPU"
        ) from error
    return device


def weights_from_facts(facts: Mapping[str, str]) -> Path | None:
    """The file that the run says it loaded, if it is here and still has the size that the run saw."""
    path = Path(facts.get("model.path", ""))
    try:
        files = [path] if path.is_file() else sorted(path.glob("*.safetensors")) if path.name else []
        is_same = all(facts.get(f"model.file.{file.name}") == str(file.stat().st_size) for file in files)
    except (OSError, ValueError):
        return None
    return path if files and is_same and files[0].suffix in (".gguf", ".safetensors") else None


def require_tokens(dumps: Dumps, run: llmdump.Run) -> None:
    if not any(token is not None for token in dumps.timeline.tokens):
        if "kept.tokens" in run.facts:
            raise LlmdumpError(f"{run.path} has given up the tokens that its steps follow from; raise its budget")
        raise LlmdumpError(
            f"{run.path} has no tokens; dump the values of `input_tokens` in each step, as an input and not as a "
            "summary, or give them with --tokens"
        )


def require_positions(dumps: Dumps, run: llmdump.Run) -> None:
    """Where even tokens were given up, counting the rest would give each the wrong position."""
    step, slots = next(iter(dumps.timeline.step_slots.items()))
    if "kept.tokens" in run.facts and step > 0 and slots.start == 0:
        raise LlmdumpError(
            f"{run.path} has given up its tokens before step {step}, and no dump says at which position that is; "
            "raise its budget, or mark the token axis and dump the caches"
        )


def require_same_model(dumps: Dumps, facts: Mapping[str, str], original: Original) -> None:
    layers = facts.get("model.layers", "")
    if layers.isdecimal() and int(layers) != len(original.layers):
        raise LlmdumpError(f"the run's model has {layers} layers and {original.name} {len(original.layers)}; {_ADVICE}")
    vocabulary = original.shape_of(original.vocabulary_parameters[0])[0]
    for token in dumps.timeline.tokens:
        if token is not None and not 0 <= token < vocabulary:
            raise LlmdumpError(f"the run has token {token}, and {original.name} only {vocabulary} tokens; {_ADVICE}")
    # Only a table of positions has an end; rotary embeddings go on.
    last = max(dumps.timeline.positions)
    for name in original.parameter_names:
        if name.endswith(("wpe.weight", "embed_positions.weight")) and last >= (count := original.shape_of(name)[0]):
            raise LlmdumpError(f"the run has position {last}, and {original.name} only {count}; {_ADVICE}")


def take_logits(dumps: Dumps, original: Original) -> Dumped | None:
    """Without padding. Where a runtime has no separate head they are its last chunk's output, which they replace."""
    vocabulary, width = original.shape_of(original.vocabulary_parameters[1])
    logits = dumps.read(LOGITS)
    last = dumps.output(dumps.chunks[-1]) if dumps.chunks else None
    if last and last.width > width and abs(last.width - vocabulary) <= _MOST_PADDING:
        first = dumps.output(dumps.chunks[0]) if len(dumps.chunks) > 1 else None
        if first is None or first.width != last.width:
            dumps.chunks.pop()
            logits = logits or last
    if logits is None:
        return None
    # The model's own table may be padded too.
    if logits.width > vocabulary + _MOST_PADDING or (
        logits.width < vocabulary and (original.tokenizer is None or logits.width < len(original.tokenizer))
    ):
        raise LlmdumpError(f"the run has {logits.width} logits a token, and {original.name} {vocabulary}; {_ADVICE}")
    return replace(logits, values=logits.values[:, :vocabulary])
