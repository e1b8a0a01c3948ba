"""`--advise`: where more bits would do most good, when nothing is broken and the answers are still bad."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import gguf
import torch

from ..original import Original, Weights
from ..weights.device import FolderWeights, GgufWeights
from ..weights.layout import ARCHITECTURES, Converter, Layout
from ..weights.noise import level_count
from .activations import Activation, watch_activations
from .plan import Tensor, Widening, choose, options_for, usual_budget, widenings
from .sensitivity import measure_costs

# The backward pass keeps every layer's input, and a layer's attention scores.
_MOST_TOKENS = 512
_FEW_TOKENS = 128
_SHOWN = 10
_PROBLEMS = {
    "f16_overflow": "overflow f16, whose largest value is 65,504",
    "int16_saturation": "saturate int16, or lose their ordinary values if the scale is set for the largest",
}


def _gguf_layouts(original: Original, weights: Weights) -> Callable[[str], Layout | None]:
    if isinstance(weights, GgufWeights):
        return weights.layout
    architecture = ARCHITECTURES.get(original.config.model_type.removesuffix("_text"), gguf.MODEL_ARCH.LLAMA)
    embeddings, head = map(original.keys_of, original.vocabulary_parameters)
    return Converter(original, architecture, [] if embeddings == head else ["output.weight"]).layout


def _types(original: Original, weights: Weights, parameter: str) -> list[str]:
    if isinstance(weights, GgufWeights):
        return weights.stored_types(parameter)
    if not isinstance(weights, FolderWeights):
        return [weights.type_of(parameter)]
    found, right = (source.rows(parameter, slice(64)).flatten(0, -2) for source in (weights, original))
    # bf16 itself loses less than this, and 8 bits more.
    is_rounded = (found - right).norm() > 0.003 * right.norm()
    return [("INT4" if level_count(found) <= 16 else "INT8") if is_rounded else weights.type_of(parameter)]


def stored_tensors(original: Original, weights: Weights, costs: dict[str, torch.Tensor]) -> list[Tensor]:
    """By the names of the device's file, where tied matrices are one tensor, and so are a layer's experts."""
    layout_of = _gguf_layouts(original, weights)
    tensors: dict[str, Tensor] = {}
    for parameter, by_row in costs.items():
        types, shape = _types(original, weights, parameter), original.shape_of(parameter)
        layout = None if types[0].startswith("INT") or isinstance(weights, FolderWeights) else layout_of(parameter)
        names = layout.names if layout else original.keys_of(parameter)[:1]
        width, count = shape[0 if original.is_transposed(parameter) else -1], math.prod(shape) // len(names)
        for index, (name, part) in enumerate(zip(names, by_row.chunk(len(names), -1), strict=True)):
            known = tensors.get(name, Tensor(name, types[min(index, len(types) - 1)], 0, width, 0.0))
            is_tied = name in tensors and parameter in original.vocabulary_parameters
            kl = known.kl + float(part.sum().nan_to_num(0, 0))
            tensors[name] = replace(known, count=known.count + count * (not is_tied), kl=kl)
    return list(tensors.values())


def _megabytes(size: float) -> str:
    return f"{size / 1e6:.3g} MB" if size < 1e9 else f"{size / 1e6:,.0f} MB"


def _weights_text(tensors: list[Tensor], ranked: list[Widening], chosen: list[Widening], token_count: int) -> list[str]:
    if not ranked:
        return ["The weights are not quantized, so wider types would gain nothing."]
    total = sum(tensor.kl for tensor in tensors)
    lines = [
        f"On this run's {token_count} tokens, rounding the weights moves the model's predictions by about {total:.2g} "
        "nats a token (KL divergence; 0 is no change). A wider type would win back most for its bytes here:",
        *(
            f"  {item.name}: {item.type} to {item.wider_type} wins {item.kl:.2g} for {_megabytes(item.added_bytes)}"
            for item in ranked[:_SHOWN]
        ),
    ]
    if chosen:
        lines.append(
            f"Widening the best {len(chosen)} adds {_megabytes(sum(item.added_bytes for item in chosen))}, "
            f"and would win back about {sum(item.kl for item in chosen) / total:.0%}."
        )
    if token_count < _FEW_TOKENS:
        lines.append("That is little text. A run with a few hundred tokens of your real input gives better advice.")
    return lines


def _activations_text(activations: list[Activation]) -> list[str]:
    lines = []
    for problem, meaning in _PROBLEMS.items():
        found = sorted((item for item in activations if item["problem"] == problem), key=lambda item: -item["largest"])
        if found:
            lines.append(f"{len(found)} of the activations would {meaning}. The largest:")
            lines += [f"  {item['name']} reaches {item['largest']:,.0f}" for item in found[: _SHOWN // 2]]
        else:
            lines.append(f"No activation of this run would {meaning.partition(',')[0]}.")
    return lines


def make_advice(
    original: Original,
    weights: Weights,
    tokens: Sequence[int],
    device: torch.device,
    progress: Callable[[Sequence[int]], Iterable[int]] = iter,
) -> dict[str, Any]:
    """The verdict's `advice`. It needs gradients, so `original` must not have been made in inference mode."""
    tokens = tokens[:_MOST_TOKENS]
    with watch_activations(original) as activations:
        tensors = stored_tensors(original, weights, measure_costs(original, weights, tokens, device, progress))
    chosen = choose(tensors, usual_budget(tensors))
    best = {tensor.name: max(steps, key=lambda step: step.worth) for tensor in tensors if (steps := widenings(tensor))}
    ranked = sorted((best | {item.name: item for item in chosen}).values(), key=lambda item: -item.worth)
    options = options_for(chosen, tensors)
    text = _weights_text(tensors, ranked, chosen, len(tokens))
    if options:
        text += ["For that, add these options to the llama-quantize command that made the file:"]
        text += [f"  {option}" for option in options]
    text += _activations_text(activations)
    return {"tensors": list(map(asdict, ranked)), "activations": activations, "options": options, "text": text}
