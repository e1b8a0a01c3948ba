#!/usr/bin/env python3
"""Copies an ONNX decoder, and adds the operator that dumps its tokens, layer outputs and logits."""

import argparse
import re
import sys
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "common"))
from residual import Node, TapError, residual_stream, sums_per_layer

DOMAIN = "llmdump"
# These add their first two inputs before they normalize, and give the sum as an optional output.
_FUSED_SUMS = ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
_SUM_OUTPUT = 3


def _describe(node: onnx.NodeProto, number: int) -> Node[str]:
    inputs, outputs = list(node.input), [name for name in node.output if name]
    if node.op_type in _FUSED_SUMS:
        total = "".join(node.output[_SUM_OUTPUT:]) or f"{DOMAIN}/sum_{number}"
        return Node(inputs, [*outputs, total], sum=total)
    if node.op_type == "Add":
        return Node(inputs, outputs, sum=outputs[0])
    # What is computed from a tensor's shape alone, such as a mask, is no update of it.
    return Node([] if node.op_type == "Shape" else inputs, outputs, is_copy=node.op_type in ("Cast", "Identity"))


def _find_states(graph: onnx.GraphProto, layers: int) -> list[str]:
    """The first layer's input and each layer's output. Fused sums that the graph left out are turned on."""
    nodes = [_describe(node, number) for number, node in enumerate(graph.node)]
    stream = residual_stream(nodes)
    states = stream[:: sums_per_layer(stream, layers)]
    for node, described in zip(graph.node, nodes, strict=True):
        if described.sum in states and described.sum not in node.output:
            node.output.extend([""] * (_SUM_OUTPUT + 1 - len(node.output)))
            node.output[_SUM_OUTPUT] = described.sum
    return states


def _find_positions(graph: onnx.GraphProto) -> str:
    """A tensor whose last value is the last token's position."""
    if any(each.name == "position_ids" for each in graph.input):
        return "position_ids"
    for node in graph.node:
        if node.op_type == "GroupQueryAttention":
            return str(node.input[5])
    raise TapError("the model has neither an input position_ids nor a GroupQueryAttention to give the positions")


def add_taps(model: onnx.ModelProto, *, layers: int | None = None, caches: bool = False) -> int:
    """Changes `model`, and returns its number of layers."""
    graph = model.graph
    if any(node.domain == DOMAIN for node in graph.node):
        raise TapError("the model has taps already")
    inputs, outputs = ([each.name for each in listed] for listed in (graph.input, graph.output))
    if "input_ids" not in inputs or "logits" not in outputs:
        raise TapError("the model must have an input input_ids and an output logits")
    layers = layers or sum(bool(re.fullmatch(r"present\.\d+\.key", name)) for name in outputs)
    tapped = ["input_ids", _find_positions(graph), "logits", *_find_states(graph, layers)]
    if caches:
        names = [f"present.{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
        if missing := [name for name in names if name not in outputs]:
            raise TapError(f"the model has no output {missing[0]}; leave out --caches")
        tapped += names
    record = onnx.helper.make_node("Record", tapped, [f"{DOMAIN}/nothing"], DOMAIN, domain=DOMAIN, layers=layers)
    graph.node.append(record)
    model.opset_import.append(onnx.helper.make_opsetid(DOMAIN, 1))
    return layers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("output", type=Path, help="in the same folder, if the weights are in a file of their own")
    parser.add_argument("--caches", action="store_true", help="tap the keys and values too, for level 2")
    parser.add_argument("--layers", type=int, help="how many it has (default: as many as it has caches)")
    options = parser.parse_args()
    try:
        model = onnx.load(options.model, "protobuf", load_external_data=False)
        if options.output.exists() and options.output.samefile(options.model):
            raise TapError("the output would replace it; give another name")
        is_elsewhere = options.output.resolve().parent != options.model.resolve().parent
        if is_elsewhere and any(tensor.external_data for tensor in model.graph.initializer):
            raise TapError("its weights are in a file beside it, so the output must be in the same folder")
        layers = add_taps(model, layers=options.layers, caches=options.caches)
        options.output.write_bytes(model.SerializeToString())
    except DecodeError:
        parser.exit(2, f"{options.model} is no ONNX model, or is cut short\n")
    except OSError as error:
        parser.exit(2, f"{error}\n")
    except TapError as error:
        parser.exit(2, f"{options.model}: {error}\n")
    print(f"Tapped {layers} layers in {options.output}")


if __name__ == "__main__":
    main()
