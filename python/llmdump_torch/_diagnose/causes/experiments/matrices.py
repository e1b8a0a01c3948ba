"""Mistakes in how a runtime reads a matrix or its bias. Those in the file itself are the stage `weights`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...original import Weights
from ...weights.noise import BLOCK
from ...weights.schemes import fits, rounded
from ..experiment import Experiment, Live, Number, Plant
from ..scene import Scene, matrix

# Those whose rounding leaves a quantizer no choice.
_SIMPLE_TYPES = ("Q8_0", "Q5_0", "Q5_1", "Q4_0", "Q4_1")
_UNPACKING = "how the kernel unpacks a block of weights"


def experiments(scene: Scene) -> Iterator[Experiment]:
    biased = [module for module in scene.parts.matrices if module.bias is not None]
    of_attention = [module for module in biased if scene.parts.part_of(module) == "attention"]
    groups = {"every matrix": biased, "each matrix of the attention": of_attention}
    groups = {name: modules for name, modules in groups.items() if len(modules) > 1}
    for name, modules in (groups | {scene.parts.name(module): [module] for module in biased}).items():
        look_at = "whether the converter writes the bias, and the graph adds it"
        part = scene.parts.part_of(modules[0]) if modules is not biased else None
        plant = partial(_without_biases, modules)
        yield Experiment("missing_bias", f"the bias of {name} is left out", look_at, plant, part, family="bias")
    for module in scene.parts.matrices:
        yield from _of_matrix(scene, module)


def _without_biases(modules: list[Any], live: Live) -> None:
    for module in modules:
        live.weights(module.bias.data, torch.zeros_like)


def _transposed(weights: Tensor) -> Tensor:
    return weights.T.reshape(weights.shape)


def _read_transposed(weights: Tensor) -> Tensor:
    return weights.reshape(weights.shape[::-1]).T


def _with_earlier_scales(weights: Tensor) -> Tensor:
    blocks = weights.reshape(-1, BLOCK)
    scales = blocks.abs().amax(1, keepdim=True).clamp_min(1e-30)
    return (blocks * (scales.roll(1, 0) / scales)).view(weights.shape)


def _of_matrix(scene: Scene, module: Any) -> Iterator[Experiment]:
    name, parameter = scene.parts.name(module), scene.parameter(module)
    own, stored_type = scene.matrix(module), scene.weights.type_of(parameter)
    width, columns = own.shape[1], torch.arange(own.shape[1], device=scene.timeline.device)
    row = partial(Experiment, part=scene.parts.part_of(module))

    def edited(change: Callable[[Tensor], Tensor]) -> Plant:
        return lambda live: live.weights(matrix(module), change)

    def reading(order: Tensor) -> Plant:
        """Reordering the input does what reordering the columns would, for less."""
        return lambda live: live.input(module, lambda rows: rows[..., order])

    def without_last(count: int) -> Plant:
        return lambda live: live.input(module, lambda rows: rows * (columns < width - count))

    def quantized(change: Callable[[Tensor], Tensor], source: Weights) -> Plant:
        """Blocks follow the rows, so a matrix that is quantized after the change has other rounding errors."""
        return edited(lambda _: rounded(change(scene.matrix(module, source)).half().float().contiguous(), stored_type))

    for verb, change in (("stored", _transposed), ("read", _read_transposed)):
        text, family = f"{name} is {verb} transposed", f"transposed {name}"
        yield row("transpose", text, "the order of the matrix's two axes", edited(change), family=family)
        if stored_type in _SIMPLE_TYPES and fits(width, stored_type):
            look_at = "code that converts or repacks the matrix, and whether the device loaded the file that was given"
            for when, source in (("before it is quantized", scene.original), ("and quantized again", scene.weights)):
                yield row("transpose", f"{text} {when}", look_at, quantized(change, source), family=family)
    for layer, which in ((scene.index - 1, "previous"), (scene.index + 1, "next")):
        other = scene.parameter(module, layer) if 0 <= layer < len(scene.original.layers) else ""
        if other in scene.original.parameter_names and scene.original.shape_of(other) == module.weight.shape:
            plant = partial(_borrowing, scene, module, other)
            yield row(
                "swapped_tensors", f"{name} is that of the {which} layer", "the index of the layer's tensors", plant
            )
    for count in sorted({BLOCK, *(width % tile for tile in (BLOCK, 64, 128, 256))} - {0, width}):
        text = f"{name} leaves out the last {count} of its {width} inputs"
        yield row("zeros", text, "the end of the product's inner loop", without_last(count))
    if width % BLOCK == 0:
        blocks = columns.view(-1, BLOCK)
        for text, order in (
            ("each pair of its weights swapped", columns ^ 1),
            ("the halves of each block of 32 weights swapped", columns ^ (BLOCK // 2)),
            ("the halves of each block of 32 weights interleaved", blocks.view(-1, BLOCK // 2, 2).mT.flatten()),
            ("each block of 32 weights split into its even and odd ones", blocks.view(-1, 2, BLOCK // 2).mT.flatten()),
        ):
            yield row("permutation", f"{name} has {text}, as nibbles in the wrong order", _UNPACKING, reading(order))
        text = f"each block of {name} has the scale of the block before"
        yield row("block_scales", text, _UNPACKING, edited(_with_earlier_scales))
    yield row(
        "offset",
        f"each row of {name} is offset by {{}} times its largest weight, as by a wrong zero point",
        "the zero point with which the weights are dequantized",
        lambda live: live.weights(matrix(module), lambda rows: rows + live.value * rows.abs().amax(1, keepdim=True)),
        number=Number((1 / 127, -1 / 127), 0, is_ratio=False),
    )
    yield row(
        "saturation",
        f"the weights of {name} are clipped at ±{{}}",
        "the range in which the weights are dequantized or repacked",
        lambda live: live.weights(matrix(module), lambda rows: rows.clamp(-live.value, live.value)),
        number=Number((2 * float(own.std()),), float(own.abs().max())) if own.any() else None,
    )


def _borrowing(scene: Scene, module: Any, parameter: str, live: Live) -> None:
    live.weights(module.weight.data, lambda _: scene.weights.tensor(parameter))
