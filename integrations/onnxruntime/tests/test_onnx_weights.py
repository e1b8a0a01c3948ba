"""`--weights` with an ONNX model. A match needs the very values that the runtime computed with."""

import numpy as np
import onnx
import pytest
from conftest import copy_of

import llmdump

EXPORTS = {
    "tied": (("llama", "int4"), {"tie_word_embeddings": True}, "int8 in blocks of 32"),
    "zero points": (("llama", "int4", "is_symmetric=false", "block_size=16"), {}, "int8 in blocks of 16"),
    "blocks past a row's end": (("llama", "int4", "block_size=128"), {}, "int8 in blocks of 128"),
    "a table of its own": (("qwen3", "int4", "op_types_to_quantize=MatMul/Gather", "block_size=64"), {}, "of 64"),
    "8 bits, with biases": (("qwen2", "int8"), {}, "int8 in blocks of 32"),
    "float products": (("gemma", "int4", "accuracy_level=1"), {}, "take f"),
    "floats, fused in the original": (("phi3", "fp32"), {"original_max_position_embeddings": 64}, "take f"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_a_healthy_export_is_a_match(name, export, run, tmp_path):
    arguments, changes, arithmetic = EXPORTS[name]
    model = export(*arguments, **changes)
    assert run(model.tapped(), level=1) == run(model.plain)
    verdict = model.diagnose(tmp_path / "run")
    assert (verdict.verdict, [warning.code for warning in verdict.warnings]) == ("match", [])
    assert "weights" not in verdict.unchecked
    assert arithmetic in next(note.text for note in verdict.notes if note.code == "arithmetic")


def test_wrong_scales_are_the_files_fault_or_else_the_runtimes(export, run, tmp_path):
    clean = export()
    faulty = copy_of(clean, tmp_path)
    graph = onnx.load(faulty.plain)
    scales = next(
        each
        for each in graph.graph.initializer
        if each.name.startswith("model.layers.1.mlp.down_proj") and "scales" in each.name
    )
    scales.raw_data = (onnx.numpy_helper.to_array(scales) * np.float32(1.1)).tobytes()
    onnx.save(graph, faulty.plain)
    run(faulty.tapped(), level=1)
    for model, stage in ((faulty, "weights"), (clean, "layer")):
        first = model.diagnose(tmp_path / "run").first
        assert (first.stage, first.chunk, first.cause.confirmed) == (stage, 1, True)


def test_a_file_that_cannot_be_used_is_refused_with_the_cause(export, run, tmp_path):
    model = copy_of(export(), tmp_path)
    run(model.tapped(), level=1)

    def refusal(weights=model.plain):
        with pytest.raises(llmdump.LlmdumpError) as raised:
            model.diagnose(tmp_path / "run", weights=weights)
        return str(raised.value)

    assert "it has 4 layers" in refusal(export(num_hidden_layers=4).plain)
    graph = onnx.load(model.plain, load_external_data=False)
    for node in graph.graph.node:
        node.ClearField("name")
    onnx.save(graph, model.folder / "nameless.onnx")
    assert "is named after model.embed_tokens.weight" in refusal(model.folder / "nameless.onnx")
    data = model.folder / "model.onnx.data"
    data.write_bytes(data.read_bytes()[:-1000])
    assert "model.onnx.data is cut short" in refusal()
    data.unlink()
    assert "model.onnx.data, which holds the weights" in refusal()
    model.plain.write_bytes(model.plain.read_bytes()[:-100])
    assert "no ONNX model, or is cut short" in refusal()
