import shutil

import numpy as np
import pytest
import torch
from conftest import ARCHITECTURES, Written, plain_tree, tiny_model
from recent_models import LAYERS, RECENT, recent_model
from safetensors.torch import load_file, save_file

from llmdump_torch import LlmdumpError, Step, load_model, read_steps, write_reference
from llmdump_torch._cli import _glob_filter, main

TOKENS = (3, 14, 15, 9, 26, 5, 35)
# Step 0 has as many tokens as the models have heads.
STEPS = [Step(0, 0, TOKENS[:4]), Step(1, 4, TOKENS[4:6]), Step(2, 6, TOKENS[6:])]


def one_pass(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([tokens]), output_hidden_states=True)


def assert_close(actual, expected):
    np.testing.assert_allclose(np.squeeze(actual), np.squeeze(np.asarray(expected)), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_steps_give_the_logits_of_one_pass(model_type, tmp_path):
    model = tiny_model(model_type)
    write_reference(model, STEPS, tmp_path, inner=True, caches=True)
    tree = Written(tmp_path)
    assert_close(tree.by_position("logits"), one_pass(model, TOKENS).logits)
    assert tree.by_position("output", chunk=2).shape == (7, 1, 32)
    assert read_steps(tmp_path) == STEPS
    assert tree.lines[-1] == {"end": True}


@pytest.mark.parametrize("model_type", RECENT)
def test_a_recent_model_is_loaded_and_its_text_layers_are_the_chunks(model_type, tmp_path):
    model = recent_model(model_type)
    model.save_pretrained(tmp_path / "model")
    write_reference(load_model(tmp_path / "model"), STEPS, tmp_path / "run", inner=True, caches=True)
    tree = Written(tmp_path / "run")
    np.testing.assert_allclose(tree.by_position("logits")[:, 0], one_pass(model, TOKENS).logits[0], atol=1e-3)
    assert tree.facts["model.layers"] == str(LAYERS)
    assert tree.facts.get("model.head_dim") == (None if model_type == "gemma4_text" else "32")
    streams = (4,) if model_type == "gemma3n_text" else ()
    assert tree.by_position("output", chunk=LAYERS - 1).shape == (7, *streams, 1, 128)
    assert tree.by_position("embeddings").shape == (7, *streams, 1, 128)


def test_rotary_positions_have_no_end(tmp_path):
    write_reference(tiny_model("llama", max_position_embeddings=4), STEPS, tmp_path)
    assert len(Written(tmp_path).by_position("logits")) == 7


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_embeddings_and_outputs_are_the_residual_stream(model_type, tmp_path):
    model = tiny_model(model_type)
    write_reference(model, STEPS, tmp_path, inner=True)
    tree, states = Written(tmp_path), one_pass(model, TOKENS).hidden_states
    assert_close(tree.by_position("embeddings"), states[0])
    assert_close(tree.by_position("output", chunk=1), states[2])
    # The last of Transformers' hidden states is after the final norm.
    assert_close(tree.by_position("norm"), states[3])
    assert not np.allclose(tree.by_position("output", chunk=2), tree.by_position("norm"), atol=0.1)


def test_inner_tensors_come_in_the_order_computed_and_keep_their_token_axis(tmp_path):
    write_reference(tiny_model("gemma3_text"), STEPS, tmp_path, inner=True)
    tree = Written(tmp_path)
    names = [line["dump"] for line in tree.find(step=0, chunk=1)]
    assert names[:2] == ["input_layernorm", "self_attn.q_proj"]
    assert names[-1] == "output"
    assert [line["tokens"]["axis"] for line in tree.find("self_attn.q_norm", chunk=1)] == [2, 2, 2]


def test_caches_hold_every_position_so_far(llama, tmp_path):
    write_reference(llama, STEPS, tmp_path, inner=True, caches=True)
    tree = Written(tmp_path)
    assert [line["shape"] for line in tree.find("k", chunk=2)] == [[1, 2, 4, 8], [1, 2, 6, 8], [1, 2, 7, 8]]
    assert_close(tree.by_position("v", chunk=2).reshape(7, 16), tree.by_position("self_attn.v_proj", chunk=2))


def test_a_sliding_cache_says_where_it_starts(tmp_path):
    write_reference(tiny_model("gemma3_text"), STEPS, tmp_path, caches=True)
    [line] = Written(tmp_path).find("k", step=2, chunk=0)
    assert 0 < line["tokens"]["first_position"] == 7 - line["shape"][2]


@pytest.mark.parametrize("model_type", ["llama", "gemma3_text", "mamba", "openai-gpt"])
def test_a_step_that_goes_back_forgets_the_tokens_after_it(model_type, tmp_path):
    model = tiny_model(model_type)
    write_reference(model, [*STEPS, Step(3, 5, (40, 41))], tmp_path)
    assert_close(Written(tmp_path).by_position("logits"), one_pass(model, (*TOKENS[:5], 40, 41)).logits)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Step(0, 0, (50,)), "token 50, outside"),
        (Step(0, 0, (-1,)), "token -1, outside"),
        (Step(0, 0, (1,) * 33), "only 32 positions"),
        (Step(0, 2, (1,)), "a position after the end"),
    ],
)
def test_steps_that_do_not_fit_are_refused_before_anything_is_written(step, message, tmp_path):
    with pytest.raises(LlmdumpError, match=message):
        write_reference(tiny_model("gpt2"), [step], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_bf16_model_is_loaded_as_f32(tmp_path):
    tiny_model("llama").bfloat16().save_pretrained(tmp_path)
    assert {weight.dtype for weight in load_model(str(tmp_path)).parameters()} == {torch.float32}


def test_a_model_with_missing_weights_is_refused(llama_folder, tmp_path):
    shutil.copy(llama_folder / "config.json", tmp_path)
    weights = load_file(llama_folder / "model.safetensors")
    del weights["model.layers.1.mlp.up_proj.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(LlmdumpError, match=r"layers\.1\.mlp\.up_proj"):
        load_model(str(tmp_path))


def test_the_command(llama, llama_folder, tmp_path):
    run, out = plain_tree(tmp_path / "run", {5: "{9, 26}", 6: "5"}), tmp_path / "out"
    options = ["--earlier-tokens", "{3, 14, 15}", "--inner-only", "*.q_proj", "--caches"]
    assert main([str(llama_folder), str(run), "--out", str(out), *options]) == 0
    tree = Written(out)
    assert tree.facts == {
        "runtime": "pytorch",
        "model.path": str(llama_folder),
        "model.layers": "3",
        "model.heads": "4",
        "model.kv_heads": "2",
        "model.head_dim": "8",
    }
    assert [line["dump"] for line in tree.find(step=5, chunk=0)] == ["self_attn.q_proj", "output", "k", "v"]
    [logits] = tree.find("logits", step=6)
    assert logits["tokens"]["first_position"] == 5
    assert_close(tree.load(logits), one_pass(llama, TOKENS[:6]).logits[0, -1])


def test_the_command_names_what_is_wrong_and_overwrites_nothing(llama_folder, tmp_path, capsys):
    run, out = plain_tree(tmp_path / "run", {0: "{1, 2}"}), tmp_path / "out"
    tokens = run / "inference/0/input_tokens.txt"
    for model, source, target, message in [
        (llama_folder, run, run, "not an empty folder"),
        (llama_folder, run, tokens, "not an empty folder"),
        (llama_folder, tmp_path / "nowhere", out, "nowhere does not exist"),
        (llama_folder, llama_folder, out, "is not a run"),
        (tmp_path / "nowhere", run, out, "model folder"),
        (tokens, run, out, "is a file"),
        (run, run, out, "cannot load the model"),
    ]:
        assert main([str(model), str(source), "--out", str(target)]) == 2
        assert message in capsys.readouterr().err
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tokens]
    assert tokens.read_text() == "{1, 2}"


@pytest.mark.parametrize(
    ("globs", "accepted"),
    [(["a.*"], "a.q a.o"), (["a.*, -*.o", "b[0]"], "a.q b[0]"), (["-a.?"], "b[0]"), (["-*,a.o"], "a.o")],
)
def test_globs_are_those_of_the_tool(globs, accepted):
    assert list(filter(_glob_filter(globs), ["a.q", "a.o", "b[0]"])) == accepted.split()


def test_any_failure_exits_2_and_cannot_steer_the_terminal(llama_folder, tmp_path, capsys, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("out of \x1b[2Jmemory")

    monkeypatch.setattr("llmdump_torch._reference.write_reference", fail)
    for run in [tmp_path / "\x1b[2Jmemory", plain_tree(tmp_path / "run", {0: "{1}"})]:
        assert main([str(llama_folder), str(run), "--out", str(tmp_path / "out")]) == 2
        assert r"\x1b[2Jmemory" in capsys.readouterr().err
