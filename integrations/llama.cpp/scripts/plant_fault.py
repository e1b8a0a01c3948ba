"""Copies a Llama GGUF file, with one of a converter's mistakes in it."""

import argparse
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
BLOCK = 32


class Layer:
    """One layer of a file that is open for writing."""

    def __init__(self, model: gguf.GGUFReader, number: int) -> None:
        self._model = model
        self._tensors = {tensor.name: tensor for tensor in model.tensors}
        self._number = number

    def setting(self, key: str) -> NDArray[np.generic]:
        field = self._model.fields[f"llama.{key}"]
        return field.parts[field.data[0]]

    def heads(self, name: str) -> int:
        return int(self.setting("attention.head_count" if name == "attn_q" else "attention.head_count_kv")[0])

    def change(self, name: str, change: Callable[[Matrix], Matrix]) -> None:
        tensor = self._tensors[f"blk.{self._number}.{name}.weight"]
        changed = change(gguf.quants.dequantize(tensor.data, tensor.tensor_type).copy())
        tensor.data[:] = gguf.quants.quantize(changed.astype(np.float32), tensor.tensor_type)

    def undo_rope_order(self, *names: str) -> None:
        for name in names:
            # Whole rows move, so this works on weights of any type.
            rows = self._tensors[f"blk.{self._number}.{name}.weight"].data
            rows[:] = rows.reshape(self.heads(name), -1, 2, rows.shape[-1]).swapaxes(1, 2).reshape(rows.shape)


def _round_to_two_bits(layer: Layer) -> None:
    def rounded(weights: Matrix) -> Matrix:
        blocks = weights.reshape(-1, BLOCK)
        step = np.abs(blocks).max(1, keepdims=True).clip(1e-30) / 1.5
        return np.reshape((np.floor(blocks / step) + 0.5) * step, weights.shape)

    for name in MATRICES:
        layer.change(name, rounded)


def _zero_rows(weights: Matrix, rows: slice) -> Matrix:
    weights[rows] = 0
    return weights


def _zero_first_head(layer: Layer) -> None:
    layer.change("attn_v", lambda weights: _zero_rows(weights, slice(len(weights) // layer.heads("attn_v"))))


@dataclass(frozen=True)
class Fault:
    description: str
    plant: Callable[[Layer], None]
    every_layer: bool = False


def _edit(name: str, what: str, change: Callable[[Matrix], Matrix]) -> Fault:
    return Fault(f"{name} {what}", lambda layer: layer.change(name, change))


def _set(key: str, value: float, description: str) -> Fault:
    return Fault(f"{description} in every layer", lambda layer: layer.setting(key).fill(value), every_layer=True)


def _other_rope_order(layer: Layer) -> None:
    layer.undo_rope_order("attn_q", "attn_k")


FAULTS = {
    "query-order": Fault("Q rows in the other RoPE order", lambda layer: layer.undo_rope_order("attn_q")),
    "rope-base": _set("rope.freq_base", 10000, "RoPE base 10000"),
    "epsilon": _set("attention.layer_norm_rms_epsilon", 1e-3, "RMS-norm epsilon 1e-3"),
    "rope-order-everywhere": Fault("Q and K rows in the other RoPE order in every layer", _other_rope_order, True),
    "rope-order": Fault("Q and K rows in the other RoPE order", _other_rope_order),
    "two-bits": Fault("every matrix rounded to 2 bits", _round_to_two_bits),
    "down-1.5": _edit("ffn_down", "scaled by 1.5", lambda weights: weights * 1.5),
    "down-1.1": _edit("ffn_down", "scaled by 1.1", lambda weights: weights * 1.1),
    "output-0.5": _edit("attn_output", "scaled by 0.5", lambda weights: weights * 0.5),
    "transposed": _edit("ffn_down", "stored transposed", lambda weights: weights.T.reshape(weights.shape)),
    "shuffled": _edit("ffn_down", "with its rows shuffled", lambda rows: np.random.default_rng(0).permutation(rows)),
    "zero-rows": _edit("ffn_down", "with its last 64 rows zero", lambda rows: _zero_rows(rows, slice(-64, None))),
    "zero-head": Fault("attn_v with its first head zero", _zero_first_head),
    "clipped": _edit("ffn_up", "clipped at one standard deviation", lambda rows: rows.clip(-rows.std(), rows.std())),
}


def plant(source: Path, output: Path, fault: Fault, layer: int) -> None:
    # Under another name until the fault is in, so that a failure leaves no healthy file under the faulty one's name.
    partial = output.with_name(output.name + ".partial")
    shutil.copyfile(source, partial)
    try:
        model = gguf.GGUFReader(partial, "r+")
        layers = model.get_field("llama.block_count")
        if layers is None or not 0 <= layer < layers.contents():
            raise ValueError(f"it is no Llama model with a layer {layer}")
        for number in range(layers.contents()) if fault.every_layer else [layer]:
            fault.plant(Layer(model, number))
        model.data.flush()
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)


def main() -> None:
    listed = "\n".join(f"  {name:23}{fault.description}" for name, fault in FAULTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"faults:\n{listed}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--fault", choices=FAULTS, default="query-order", metavar="NAME", help="(default: query-order)")
    parser.add_argument("--layer", type=int, help="needed unless the fault is in every layer")
    arguments = parser.parse_args()
    fault = FAULTS[arguments.fault]
    if (arguments.layer is None) != fault.every_layer:
        parser.error(f"the fault {arguments.fault} {'takes no' if fault.every_layer else 'needs'} --layer")
    try:
        plant(arguments.source, arguments.output, fault, arguments.layer or 0)
    except KeyError as error:
        sys.exit(f"cannot plant a fault in {arguments.source}: it has no {error}")
    except (OSError, ValueError, NotImplementedError) as error:
        sys.exit(f"cannot plant a fault in {arguments.source}: {error}")


if __name__ == "__main__":
    main()
