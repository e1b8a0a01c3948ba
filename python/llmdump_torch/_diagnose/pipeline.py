"""The stages in their order."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch

import llmdump
from llmdump._run import StrPath

from .._errors import LlmdumpError
from .advice import make_advice
from .causes import explain
from .document import Document, make_document
from .findings import Outcome, Remark
from .inference import as_inferred, infer, report
from .inputs import require_positions, require_same_model, require_tokens, torch_device, weights_from_facts
from .original import Original
from .progress import progress
from .replay.dumps import Dumps
from .soundness import add_soundness
from .stages import replay_run
from .text import prompt_length, sampler_stage, tokens_stage
from .weights import DeviceWeights, OtherModelError, add_facts, check_weights, open_weights


@contextmanager
def _in_full_precision() -> Iterator[None]:
    """TF32 has the precision of f16, and would put the judge's own noise into the exact replay."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            yield
    finally:
        torch.set_float32_matmul_precision(before)


def _weights_stage(path: Path, original: Original) -> tuple[DeviceWeights, Outcome]:
    weights = open_weights(path, original)
    with _in_full_precision():
        return weights, check_weights(original, weights, partial(progress, doing="Comparing the weights"))


def _named_weights_stage(run: llmdump.Run, original: Original) -> tuple[DeviceWeights | None, Outcome]:
    """With the file that the run names. The user cannot leave that out, so one that cannot be read is no error."""
    unchecked = Outcome("weights", False, "No file of the device's weights was given.")
    if path := weights_from_facts(run.facts):
        try:
            return _weights_stage(path, original)
        except OtherModelError:
            raise
        except LlmdumpError as error:
            unchecked.warnings.append(
                Remark("weights_unread", f"the weights that the run names were not used: {error}")
            )
    return None, unchecked


def run_stages(
    run: llmdump.Run, model: StrPath, *, weights: StrPath | None, map: StrPath | None, device: str | None, advise: bool
) -> Document:
    placed = llmdump._native.Placed(run._handle, map)
    dumps = Dumps(run, placed, torch_device(device))
    require_tokens(dumps, run)
    require_positions(dumps, run)
    original = Original(model)
    require_same_model(dumps, run.facts, original)
    device_weights, stored = _weights_stage(Path(weights), original) if weights else _named_weights_stage(run, original)
    with _in_full_precision():
        tokens = tokens_stage(run, dumps, original, prompt_length(run, dumps, original))
        if inference := infer(placed, dumps.timeline, original, None if stored.faults else device_weights):
            run = as_inferred(run, inference)
            placed = llmdump._native.Placed(run._handle, map)
            dumps = Dumps(run, placed, dumps.timeline.device)
        replay = replay_run(dumps, original, device_weights, placed.layers_per_chunk, explain)
        sampler = sampler_stage(run, dumps, original, replay.logits)
    add_facts(run.facts, original, stored, replay.layer, is_file_given=bool(weights))
    outcomes = [tokens, stored, replay.embeddings, replay.layer, replay.head, sampler]
    path = device_weights.name if device_weights else None
    if path and not weights:
        replay.layer.notes.append(Remark("weights_found", f"the weights are those that the run names: {path}"))
    add_soundness(placed, outcomes)
    inferred = inference and report(inference, replay.scales, replay.layer)
    document = make_document(run, dumps, original, outcomes, replay, path)
    document["inferred"] = inferred
    if advise:
        ids = [token for slot in dumps.timeline.final if (token := dumps.timeline.tokens[slot]) is not None]
        # A model of its own, as replay has put its attention into the first.
        fresh, shown = Original(model), partial(progress, doing="Weighing the tensors")
        document["advice"] = make_advice(fresh, replay.device.weights, ids, dumps.timeline.device, shown)
        if document["first"]:
            document["advice"]["text"].insert(0, "Mend the fault first: no wider type will cure it.")
    return document
