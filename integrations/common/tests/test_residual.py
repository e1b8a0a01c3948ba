"""Finding layers in graphs that are written out by hand."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent.parent))
from residual import Node, TapError, residual_stream, sums_per_layer


def apply(output, *inputs):
    return Node(inputs, [output])


def add(output, *inputs):
    return Node(inputs, [output], sum=output)


def block(output, stream):
    """With sums that are not the stream's: RoPE's, a mask's, a bias and the one inside GELU."""
    name = f"{output}.{{}}".format
    return [
        apply(name("norm"), stream),
        apply(name("cos"), name("norm")),
        apply(name("sin"), name("norm")),
        add(name("rope"), name("cos"), name("sin")),
        add(name("masked"), "mask", name("rope")),
        add(name("biased"), name("masked"), "bias"),
        apply(name("cube"), name("biased")),
        add(name("gelu"), name("biased"), name("cube")),
        apply(name("update"), name("gelu")),
    ]


START = [apply("mask", "ids"), apply("words", "ids"), apply("places", "ids"), add("x0", "words", "places")]


def test_other_sums_are_passed_over_whichever_operand_is_the_stream():
    nodes = list(START)
    for number in range(1, 5):
        operands = [f"x{number - 1}", f"x{number}.update"][:: (-1) ** number]
        nodes += [*block(f"x{number}", f"x{number - 1}"), add(f"x{number}", *operands)]
    assert residual_stream([*nodes, apply("head", "x4"), add("logits", "head", "bias")]) == [f"x{n}" for n in range(5)]


def test_the_stream_is_followed_through_a_cast():
    nodes = [*START, *block("x1", "x0"), add("x1", "x0", "x1.update"), *block("x2", "x1")]
    nodes += [Node(["x1"], ["wide"], is_copy=True), add("x2", "wide", "x2.update")]
    assert residual_stream(nodes) == ["x0", "x1", "x2"]


def test_a_chain_must_fit_the_layers():
    assert [sums_per_layer(range(7), layers) for layers in (3, 6)] == [2, 1]
    for stream, layers in ((range(7), 2), (range(7), 4), ([], 1), (range(7), 0)):
        with pytest.raises(TapError, match="--layers"):
            sums_per_layer(stream, layers)
