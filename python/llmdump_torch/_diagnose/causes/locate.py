"""Where no experiment reproduces the run: the part of the layer that its error points to."""

import torch
from torch import Tensor

from ..findings import Cause
from ..judge.evidence import percent
from .bench import Bench
from .experiment import Part
from .scene import Scene
from .search import Screened
from .words import clause

_NOTHING = "No known mistake reproduces the run."
_NAMES: dict[Part, str] = {"attention": "the attention", "mlp": "the MLP"}
# An experiment that leaves less than this share of the fault has found its part.
_CLOSE = 0.25
# The share of the error that has to lie along the parts' right outputs. Where one is replaced, half does.
_LEANING = 0.25


def locate(bench: Bench, screened: list[Screened]) -> Cause | None:
    scene = bench.scenes[-1]
    if len(bench.scenes) == 1 and (cause := _one_head(scene) or _missing_part(scene)):
        return cause
    close = sorted((each for each in screened if each.share_left < _CLOSE), key=lambda each: each.share_left)
    parts = {each.mistake.experiment.part for each in close}
    if len(parts) == 1 and (part := parts.pop()):
        text = (
            f"{_NOTHING} The error points to {_NAMES[part]}: most of it goes when "
            f"{clause(close[0].mistake, bench.span.layers)}, but that does not prove the cause."
        )
        return Cause(part, text, False, f"{_NAMES[part]} of this layer")
    return None


def _unit(rows: Tensor) -> Tensor:
    return torch.nn.functional.normalize(rows.double(), dim=1)


def _one_head(scene: Scene) -> Cause | None:
    """Each head writes into a few directions of its own, those of its columns of the output matrix."""
    parts, attended = scene.parts, scene.right.attended
    if not (attended and parts.attention_out and parts.attention_end is parts.attention):
        return None
    weights, heads = scene.matrix(parts.attention_out).double(), attended.query.shape[1]
    if len(weights) != scene.difference.shape[1] or heads < 4:
        return None
    # Each channel counts alike, or the few massive ones would decide.
    scale = scene.right.outputs[parts.attention_out].square().median(0).values.sqrt().clamp_min(1e-12)
    error = _unit(scene.difference / scale)
    bases = torch.linalg.qr((weights / scale[:, None]).unflatten(1, (heads, -1)).transpose(0, 1)).Q
    (most, second), (head, _) = (error @ bases).square().sum(2).mean(1).topk(2)
    if most < max(0.5, 2 * second):
        return None
    text = f"{_NOTHING} {percent(most)} of the error lies in what attention head {int(head)} writes."
    return Cause("attention", text, False, f"head {int(head)} of this layer's attention")


def _missing_part(scene: Scene) -> Cause | None:
    """A wrong part's right output is partly missing from the run. A wrong attention also upsets the MLP after it."""
    outputs = [scene.right.outputs.get(end) for end in (scene.parts.attention_end, scene.parts.mlp_end)]
    added = [each[scene.wrong].double() for each in outputs if each is not None]
    if len(added) < 2 or added[0].shape != scene.difference.shape:
        return None
    terms = torch.stack(added, 2)
    scale = terms.square().sum(2).median(0).values.sqrt()[:, None].clamp_min(1e-12)
    terms, error = terms / scale, scene.difference.double()[..., None] / scale
    gains = torch.linalg.lstsq(terms, error).solution
    if ((terms @ gains).square().sum(1) / error.square().sum(1)).median() < _LEANING:
        return None
    attention, mlp = (1 + gains[..., 0].median(0).values).tolist()
    if abs(attention - 1) > max(0.25, abs(mlp - 1)):
        part: Part = "attention"
    elif abs(mlp - 1) > max(0.25, 4 * abs(attention - 1)):
        part = "mlp"
    else:
        return None
    text = (
        f"{_NOTHING} The error points to {_NAMES[part]}: the run holds {max(attention, 0):.0%} of what the attention "
        f"should add, and {max(mlp, 0):.0%} of what the MLP should."
    )
    return Cause(part, text, False, f"{_NAMES[part]} of this layer")
