"""Copies a Llama GGUF file with a converter's mistake in one layer: its query rows are left in Transformers' order."""

import argparse
import shutil
import sys
from pathlib import Path

import gguf


def plant(source: Path, output: Path, layer: int) -> None:
    name = f"blk.{layer}.attn_q.weight"
    model = gguf.GGUFReader(source)
    heads = model.get_field("llama.attention.head_count")
    queries = next((tensor for tensor in model.tensors if tensor.name == name), None)
    if heads is None or queries is None:
        raise ValueError(f"it is no Llama model with a layer {layer}")
    # Whole rows move, so this works on quantized weights too.
    pairs = queries.data.reshape(heads.contents(), -1, 2, queries.data.shape[-1])
    shutil.copyfile(source, output)
    with output.open("r+b") as file:
        file.seek(queries.data_offset)
        file.write(pairs.swapaxes(1, 2).tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--layer", type=int, required=True)
    arguments = parser.parse_args()
    try:
        plant(arguments.source, arguments.output, arguments.layer)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot plant a fault in {arguments.source}: {error}")


if __name__ == "__main__":
    main()
