#!/usr/bin/env python3
"""Copies a LiteRT decoder, and gives each of its signatures one more output, with the state after each layer."""

import argparse
import mmap
import re
import struct
import sys
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "common"))
from residual import Node, TapError, residual_stream, sums_per_layer

# LiteRT sorts outputs by name, and this one must not move `logits` from its place.
OUTPUT = b"tapped_states"
_LARGE = 1 << 16
_ALIGNMENT = 64
_Operator = schema.BuiltinOperator
_COPIES = (_Operator.RESHAPE, _Operator.CAST, _Operator.QUANTIZE, _Operator.DEQUANTIZE)


def _codes(model: Any) -> list[int]:
    return [flatbuffer_utils.get_builtin_code_from_operator_code(code) for code in model.operatorCodes]


def _stream(model: Any, graph: Any) -> list[int]:
    codes, nodes = _codes(model), []
    for operator in graph.operators:
        code, outputs = codes[operator.opcodeIndex], [int(tensor) for tensor in operator.outputs]
        inputs = [] if code == _Operator.SHAPE or operator.inputs is None else [int(each) for each in operator.inputs]
        nodes.append(Node(inputs, outputs, outputs[0] if code == _Operator.ADD else None, code in _COPIES))
    # An input has no maker, and the embeddings may be one.
    return residual_stream([*(Node([], [int(tensor)]) for tensor in graph.inputs), *nodes])


def _append(model: Any, graph: Any, code: int, options: Any, inputs: list[int], shape: list[int]) -> int:
    """Adds an operator, and returns its f32 result."""
    if code not in _codes(model):
        model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
    result = len(graph.tensors)
    graph.tensors.append(schema.TensorT(shape, schema.TensorType.FLOAT32, name=b"%b_%d" % (OUTPUT, result)))
    kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
    graph.operators.append(schema.OperatorT(_codes(model).index(code), inputs, [result], kind, options))
    return result


def _join(model: Any, graph: Any, states: list[int]) -> int:
    """As [states, tokens, width]."""
    tensors = [graph.tensors[state] for state in states]
    if any(tensor.type != schema.TensorType.FLOAT32 for tensor in tensors):
        raise TapError("its layers' outputs are not f32; only weights may be quantized")
    if any(tensor.shapeSignature is not None and -1 in tensor.shapeSignature for tensor in tensors):
        raise TapError("its steps have dynamic shapes; export it with fixed lengths")
    *batch, tokens, width = (int(size) for size in tensors[-1].shape)
    if any(size != 1 for size in batch):
        raise TapError("it takes a batch of several sequences")
    shape = [1, tokens, width]
    parts = [
        state
        if list(tensor.shape) == shape
        else _append(model, graph, _Operator.RESHAPE, schema.ReshapeOptionsT(shape), [state], shape)
        for state, tensor in zip(states, tensors, strict=True)
    ]
    options = schema.ConcatenationOptionsT(axis=0)
    return _append(model, graph, _Operator.CONCATENATION, options, parts, [len(parts), tokens, width])


def add_taps(model: Any, *, layers: int | None = None) -> dict[str, int]:
    """Changes `model`, and returns how many layers each signature shows. A prefill leaves the last one unfinished."""
    signatures = model.signatureDefs or []
    if not signatures:
        raise TapError("the model has no signatures")
    if any(output.name == OUTPUT for signature in signatures for output in signature.outputs):
        raise TapError("the model has taps already")
    names = {each.name for signature in signatures for each in signature.inputs}
    layers = layers or sum(bool(re.fullmatch(rb"kv_cache_k_\d+", name)) for name in names)
    streams = [_stream(model, model.subgraphs[signature.subgraphIndex]) for signature in signatures]
    stride = sums_per_layer(max(streams, key=len), layers)
    shown = {}
    for signature, stream in zip(signatures, streams, strict=True):
        if len(states := stream[::stride]) > 1:
            graph = model.subgraphs[signature.subgraphIndex]
            joined = _join(model, graph, states)
            graph.outputs = [*graph.outputs, joined]
            signature.outputs.append(schema.TensorMapT(OUTPUT, joined))
            shown[signature.signatureKey.decode()] = len(states) - 1
    return shown


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        if file.read(8)[4:] != b"TFL3":
            raise TapError("this is no .tflite model; a .litertlm bundle must be unpacked first")
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    try:
        header = schema.Model.GetRootAs(content)
        buffers = map(header.Buffers, range(header.BuffersLength()))
        if any(buffer.Offset() + buffer.Size() > len(content) for buffer in buffers):
            raise TapError("the file is cut short")
        return flatbuffer_utils.read_model_from_bytearray(content)
    except (struct.error, ValueError, IndexError, TypeError) as error:
        raise TapError("the file is cut short or damaged") from error


def _write(model: Any, path: Path) -> None:
    """The weights follow the flatbuffer, which cannot hold 2 GB."""
    large = [(each, each.data) for each in model.buffers if each.data is not None and len(each.data) >= _LARGE]
    for buffer, data in large:
        # A field of 0 would take no room.
        buffer.data, buffer.offset, buffer.size = None, 1, len(data)
    end = len(flatbuffer_utils.convert_object_to_bytearray(model))
    for buffer, _ in large:
        buffer.offset = end + -end % _ALIGNMENT
        end = buffer.offset + buffer.size
    with path.open("wb") as file:
        file.write(flatbuffer_utils.convert_object_to_bytearray(model))
        for buffer, data in large:
            file.seek(buffer.offset)
            file.write(data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--layers", type=int, help="how many it has (default: as many as it has caches)")
    options = parser.parse_args()
    try:
        model = _read(options.model)
        if options.output.exists() and options.output.samefile(options.model):
            raise TapError("the output would replace it; give another name")
        shown = add_taps(model, layers=options.layers)
        _write(model, options.output)
    except OSError as error:
        parser.exit(2, f"{error}\n")
    except TapError as error:
        parser.exit(2, f"{options.model}: {error}\n")
    for signature, count in shown.items():
        print(f"Tapped {count} layers in {signature!r} of {options.output}")


if __name__ == "__main__":
    main()
