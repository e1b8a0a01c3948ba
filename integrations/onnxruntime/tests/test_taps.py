"""The operator in ONNX Runtime's own wheel, and with it what all three integrations share."""

import json
import os
import shutil
import subprocess
import sys

import onnx
import pytest
from add_taps import main
from conftest import PROMPT, copy_of

import llmdump


def tokens_of(run, name="input_tokens"):
    return {each.step: run[each.path].tolist() for each in run.dumps(names=name)}


def test_a_property_switches_a_running_session(export, run, tmp_path):
    model = export()
    steps = [*PROMPT[:2], "debug.llm.dumplevel=1", *PROMPT[2:], "debug.llm.dumplevel=0 ", [11, [3]]]
    assert run(model.tapped(), steps) == run(model.plain, steps)
    dumped = llmdump.open(tmp_path / "run")
    assert tokens_of(dumped) == {2: [71], 3: [12]}
    assert tokens_of(dumped, "earlier_tokens") == {2: [*PROMPT[0][1], 30]}
    assert (dumped.facts["runtime"], dumped.facts["model.layers"]) == ("onnxruntime", "3")
    assert model.diagnose(dumped).verdict == "match"


def test_a_rejected_draft_goes_on_and_other_jumps_start_a_sequence(export, run, tmp_path):
    model = export()
    run(model.tapped(), [PROMPT[0], [8, [30, 31, 32]], [9, [71]], [0, [1, 9, 9, 4]], [4, [7]], [2, [5, 6]]], level=1)
    runs = [llmdump.open(tmp_path / "run", sequence=number) for number in range(3)]
    assert [list(tokens_of(each).values()) for each in runs] == [
        [PROMPT[0][1], [30, 31, 32], [71]],
        [[1, 9, 9, 4], [7]],
        [[5, 6]],
    ]
    # The last may follow another conversation's cache, so it claims no earlier tokens.
    assert [model.diagnose(each).verdict for each in runs] == ["match", "match", "inconclusive"]


def test_a_batch_is_left_out_and_the_run_says_so(export, run, tmp_path):
    run(export().tapped(), [[0, [[1, 2], [3, 4]]], PROMPT[0]], level=1)
    dumped = llmdump.open(tmp_path / "run")
    assert tokens_of(dumped) == {0: PROMPT[0][1]}
    assert "batch" in dumped.facts["runtime.skipped"]


def test_a_long_step_dumps_only_its_last_logits(export, run, tmp_path):
    model = export()
    run(model.tapped(), [[0, list(range(1, 41))]], level=1)
    dumped = llmdump.open(tmp_path / "run")
    assert dumped["inference/0/response/logits"].shape == (32, 96)
    assert model.diagnose(dumped).verdict == "match"


def test_a_graph_with_plain_sums_and_position_ids(export, run, tmp_path):
    model = copy_of(export(), tmp_path)
    loaded, nodes = onnx.load(model.plain), []
    for node in loaded.graph.node:
        if node.op_type == "SkipSimplifiedLayerNormalization":
            total = "".join(node.output[3:]) or "last sum"
            nodes.append(onnx.helper.make_node("Add", node.input[:2], [total]))
            node = onnx.helper.make_node(
                "SimplifiedLayerNormalization", [total, node.input[2]], node.output[:1], epsilon=1e-6
            )
        nodes.append(node)
    loaded.graph.ClearField("node")
    loaded.graph.node.extend(nodes)
    loaded.graph.input.append(onnx.helper.make_tensor_value_info("position_ids", onnx.TensorProto.INT64, [1, None]))
    onnx.save(loaded, model.plain)
    assert run(model.tapped(), level=1) == run(model.plain)
    verdict = model.diagnose(tmp_path / "run")
    assert (verdict.verdict, "layer" in verdict.unchecked) == ("match", False)


def test_genai_loads_the_library_from_its_config_and_gives_its_caches(export, tmp_path):
    model = export()
    folder = shutil.copytree(model.tapped(caches=True).parent, tmp_path / "model")
    shutil.copy(os.environ["LLMDUMP_ONNXRUNTIME_OPS"], folder / "ops.so")
    config = json.loads((folder / "genai_config.json").read_bytes())
    config["model"]["decoder"]["filename"] = "tapped.onnx"
    config["model"]["decoder"]["session_options"] |= {"custom_ops_library": "ops.so", "intra_op_num_threads": 1}
    (folder / "genai_config.json").write_text(json.dumps(config))
    program = f"""
import onnxruntime_genai as genai
model = genai.Model({str(folder)!r})
generator = genai.Generator(model, genai.GeneratorParams(model))
for _, tokens in {PROMPT}:
    generator.append_tokens(tokens)
"""
    settings = {"LLMDUMP_LEVEL": "2", "LLMDUMP_DIR": str(tmp_path / "run")}
    subprocess.run([sys.executable, "-c", program], env=os.environ | settings, check=True)
    dumped = llmdump.open(tmp_path / "run")
    assert dumped["inference/1/chunk_2/cache_outputs/v"].shape == (2, 64, 32)
    verdict = model.diagnose(dumped)
    assert (verdict.verdict, [warning.code for warning in verdict.warnings]) == ("match", [])


def test_the_command_refuses_with_the_cause(export, tmp_path, monkeypatch, capsys):
    model = export()
    output = model.folder / "refused.onnx"
    (tmp_path / "text.onnx").write_text("no model")
    onnx.save(onnx.helper.make_model(onnx.GraphProto()), tmp_path / "empty.onnx")
    for arguments, cause in (
        ([model.tapped(), output], "has taps already"),
        ([model.plain, model.plain], "would replace it"),
        ([model.plain, tmp_path / "elsewhere.onnx"], "same folder"),
        ([model.plain, output, "--layers", "4"], "6 residual sums, which does not fit 4 layers"),
        ([tmp_path / "text.onnx", output], "no ONNX model"),
        ([tmp_path / "empty.onnx", output], "input_ids"),
        ([tmp_path / "missing.onnx", output], "No such file"),
    ):
        monkeypatch.setattr(sys, "argv", ["add_taps.py", *map(str, arguments)])
        with pytest.raises(SystemExit, match="2"):
            main()
        assert cause in capsys.readouterr().err
    assert not output.exists()
