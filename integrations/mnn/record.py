"""Saves each layer's output from an MNN model, through MNN's Python package. A module can output any of its tensors."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import MNN
import numpy as np
from numpy.typing import NDArray

_TYPES = {"i": ("int32", MNN.expr.int), "f": ("float32", MNN.expr.float)}


def record(
    model: Path, steps: Iterable[Mapping[str, NDArray[Any]]], layers: Sequence[str], logits: str, folder: Path
) -> None:
    """Each step has the model's inputs by name. `layers` and `logits` name its tensors. `folder` must be new."""
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("describe.toml"), folder)
    files = [*(f"layer_{number}.npy" for number in range(len(layers))), "logits.npy"]
    module = None
    for number, inputs in enumerate(steps):
        module = module or MNN.nn.load_module_from_file(str(model), list(inputs), [*layers, logits])
        outputs = module.forward([_variable(values) for values in inputs.values()])
        (step := folder / f"step_{number}").mkdir()
        for file, output in zip(files, outputs, strict=True):
            # A backend may keep channels in groups of four.
            np.save(step / file, MNN.expr.convert(output, MNN.expr.NCHW).read())


def _variable(values: NDArray[Any]) -> Any:
    dtype, mnn_type = _TYPES[values.dtype.kind]
    return MNN.expr.const(np.ascontiguousarray(values, dtype), list(values.shape), MNN.expr.NCHW, mnn_type)
