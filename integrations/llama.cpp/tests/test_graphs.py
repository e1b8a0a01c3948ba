"""Shapes, names and positions, for each way in which llama.cpp builds and splits a graph."""

import os

import numpy as np
import pytest
from runtime import assert_caches_are, assert_same_bits, positions, weights
from tiny_models import HEAD_DIM, HEADS, KV_HEADS, LAYERS, WIDTH, write_model

INNER = {"LLMDUMP_LLAMA_INNER": 1}


@pytest.mark.parametrize("architecture", ["llama", "gemma", "gpt2", "bloom", "mamba"])
def test_architectures(start, tiny, architecture):
    model = tiny(architecture)
    driver = start(model, level=2, env=INNER)
    steps = [[5, 6, 7, 8, 9], [10], [11, 12]]
    logits = [(driver.decode(tokens), driver.logits())[1] for tokens in steps]
    saved = None if architecture == "mamba" else driver.saved_caches()
    tree = driver.tree()

    assert tree.drops == {}
    assert tree.facts["model.path"] == str(model)
    for step, expected in enumerate([[0, 1, 2, 3, 4], [5], [6, 7]]):
        assert [dump["dump"] for dump in tree.find(step=step)[:2]] == ["input_tokens", "embeddings"]
        assert [dump["chunk"] for dump in tree.find("output", step=step)] == list(range(LAYERS))
        assert positions(tree.entry("output", step=step, chunk=0)) == expected
        assert positions(tree.entry("logits", step=step)) == expected[-1:]
        assert_same_bits(tree.load("logits", step=step)[0], logits[step])
    if saved:
        assert_caches_are(tree, saved, step=2)

    # `embeddings` is what the first layer gets.
    embeddings = weights(model, "token_embd.weight")[steps[2]]
    if architecture == "gemma":
        embeddings = embeddings * WIDTH**0.5
    elif architecture == "gpt2":
        embeddings = embeddings + weights(model, "position_embd.weight")[6:8]
    elif architecture == "bloom":
        embeddings = (embeddings - embeddings.mean(1, keepdims=True)) / np.sqrt(embeddings.var(1, keepdims=True) + 1e-5)
        embeddings = embeddings * weights(model, "token_embd_norm.weight") + weights(model, "token_embd_norm.bias")
    np.testing.assert_allclose(tree.load("embeddings", step=2), embeddings, atol=1e-5)


@pytest.mark.parametrize("flash", ["on", "off"])
@pytest.mark.parametrize("count", [1, KV_HEADS, HEADS, HEAD_DIM])
def test_inner_token_axes_hold_when_another_axis_is_as_long(start, tiny, flash, count):
    """A token's rows must be the same in a batch of any length."""
    trees = []
    for length in (count, HEAD_DIM + 3):
        driver = start(tiny(), "--flash-attn", flash, "--cache-type", "f32", level=1, env=INNER)
        driver.decode(range(length), outputs=range(length))
        trees.append(driver.tree())
    short, long = trees
    assert len(short.find(chunk=1)) > 20
    for dump in short.find(form="tensor"):
        place = {key: dump[key] for key in ("kind", "chunk") if key in dump}
        assert positions(dump) == list(range(count))
        # Before the mask, a token also has scores for later tokens.
        columns = slice(count if dump["dump"] == "kq" else None)
        expected = long.rows(dump["dump"], **place)[:count, ..., columns].reshape(count, -1)
        actual = short.rows(dump["dump"], **place)[..., columns].reshape(count, -1)
        np.testing.assert_allclose(actual, expected, atol=0.01, err_msg=dump["file"])


def test_repeats_are_told_apart_and_views_are_gathered(start, tiny):
    driver = start(tiny(), level=1)
    driver.decode([1, 2])
    driver.send("inner", 0, 1)
    driver.decode([3, 4, 5])
    tree = driver.tree()

    assert not tree.find("Qcur", step=0)
    layer = {dump["dump"]: tree.read(dump) for dump in tree.find(step=1, chunk=0)}
    np.testing.assert_allclose(layer["Qcur"], layer["attn_norm"] @ weights(tiny(), "blk.0.attn_q.weight").T, atol=1e-4)
    assert_same_bits(layer["Qcur.1"], layer["Qcur"].reshape(3, HEADS, HEAD_DIM))
    turns = np.exp(1j * np.arange(2, 5)[:, None, None] * 1e4 ** -(np.arange(0, HEAD_DIM, 2) / HEAD_DIM))
    np.testing.assert_allclose(
        layer["Qcur.2"].view(np.complex64), layer["Qcur.1"].view(np.complex64) * turns, atol=1e-4
    )
    assert_same_bits(layer["Qcur (view) (permuted)"], layer["Qcur.2"].swapaxes(0, 1))
    assert_same_bits(layer["output"], layer["ffn_inp"] + layer["ffn_out"])
    assert [dump["dump"] for dump in tree.find(step=1, kind="response")] == ["norm", "result_norm", "logits"]
    assert not [dump for dump in tree.dumps if dump["dump"].startswith(("node_", "cache_"))]


def test_views_into_a_fused_matrix(start, tiny):
    driver = start(tiny("gpt2"), level=1, env=INNER)
    driver.decode([1, 2, 3])
    tree = driver.tree()
    fused = tree.load("attn_norm", chunk=0) @ weights(tiny("gpt2"), "blk.0.attn_qkv.weight").T
    fused += weights(tiny("gpt2"), "blk.0.attn_qkv.bias")
    for name, expected in zip(["Qcur", "Kcur", "Vcur"], np.split(fused, 3, axis=1), strict=True):
        np.testing.assert_allclose(tree.load(name, chunk=0).reshape(3, -1), expected, atol=1e-4)


def test_any_rows_may_want_logits(start, tiny):
    driver = start(tiny(), level=1, env=INNER)
    driver.decode([1, 2, 3], outputs=[])
    driver.decode([1, 2, 3, 4], outputs=[1, 2])
    middle = np.array([driver.logits(1), driver.logits(2)])
    driver.decode([1, 2, 3], outputs=[0, 2])
    tree = driver.tree()

    assert tree.drops == {}
    assert not tree.find("logits", step=0)
    assert positions(tree.entry("output", step=0, chunk=LAYERS - 2)) == [0, 1, 2]
    assert positions(tree.entry("logits", step=1)) == [4, 5]
    assert positions(tree.entry("attn_out", step=1, chunk=LAYERS - 1)) == [3, 4, 5, 6]
    assert_same_bits(tree.load("logits", step=1), middle)
    assert "tokens" not in tree.entry("logits", step=2)
    assert tree.load("output_positions") == [7, 9]


def test_a_batch_of_embeddings_has_no_tokens(start, tiny):
    driver = start(tiny(), level=1)
    given = np.random.default_rng(0).normal(size=(3, WIDTH)).astype(np.float32)
    given.tofile(driver.folder / "given")
    driver.decode([1, 2])
    driver.decode([0, 0, 0], embeddings=driver.folder / "given")
    tree = driver.tree()
    assert not tree.find("input_tokens", step=1)
    assert_same_bits(tree.load("embeddings", step=1), given)
    assert positions(tree.entry("embeddings", step=1)) == [2, 3, 4]


def test_a_quantized_cache_keeps_its_blocks(start, tiny):
    driver = start(tiny(), "--cache-type", "q8_0", "--flash-attn", "on", level=2)
    driver.decode([1, 2, 3])
    _, caches = driver.saved_caches()
    tree = driver.tree()
    for name in "kv":
        entry = tree.entry(name, chunk=1)
        assert (entry["dtype"], entry["shape"]) == ("ggml_q8_0", [256, KV_HEADS, HEAD_DIM])
        assert (tree.folder / entry["file"]).read_bytes().startswith(caches[name][1].tobytes())
        assert tree.facts[f"cache.{name}.rotated"] == "true"


def test_settings_and_types_are_those_of_the_graph(start, tiny):
    driver = start(tiny(), "--cache-type", "q8_0", "--flash-attn", "on", level=1)
    driver.decode([1, 2])
    facts = {key: value for key, value in driver.tree().facts.items() if not key.startswith(("model.", "runtime"))}
    assert facts == {
        "settings.rope_base": "10000",
        "settings.rope_scale": "1",
        "settings.rope_dimensions": str(HEAD_DIM),
        "settings.norm_epsilon": "1e-05",
        "settings.attention_scale": "0.125",
        "settings.flash_attention": "on",
        "cache.k.type": "q8_0",
        "cache.v.type": "q8_0",
        "cache.k.rotated": "true",
        "cache.v.rotated": "true",
        "weights.types": "f32",
    }


def test_weights_of_another_type_are_listed(start, tmp_path):
    halves = ("token_embd", "blk.0.ffn_up", "blk.1.ffn_up", "blk.0.attn_v", "blk.2.attn_v")
    write_model(tmp_path / "mixed.gguf", "llama", halves=[f"{name}.weight" for name in halves])
    driver = start(tmp_path / "mixed.gguf", level=1)
    driver.decode([1, 2])
    assert driver.tree().facts["weights.types"] == "f32; attn_v f16 0,2; ffn_up f16 0-1; token_embd f16"


@pytest.mark.parametrize("hidden", ["l_out", "l_out-0", "l_out-2"])
@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mamba"])
def test_outputs_with_no_name_are_found(start, tiny, architecture, hidden):
    trees = []
    for name in ("nothing", hidden):
        driver = start(tiny(architecture), level=2)
        driver.send("hide", 0, name)
        driver.decode([1, 2, 3], outputs=[])
        driver.decode([4, 5])
        driver.decode([6])
        trees.append(driver.tree())
    named, unnamed = trees
    assert (unnamed.dumps, unnamed.drops) == (named.dumps, {})
    for dump in named.find(form="tensor"):
        assert_same_bits(unnamed.read(dump), named.read(dump))


@pytest.mark.parametrize("architecture", ["bert", "eurobert"])
def test_encoders_name_no_output(start, tiny, architecture):
    trees = []
    for inner in ({}, INNER):
        driver = start(tiny(architecture), level=2, env=inner)
        driver.decode([1, 2, 3], outputs=range(3))
        trees.append(driver.tree())
    plain, tree = trees
    assert plain.drops == tree.drops == {}
    outputs = [plain.load("output", chunk=chunk) for chunk in range(LAYERS)]
    assert positions(plain.entry("output", chunk=LAYERS - 1)) == [0, 1, 2]
    for chunk, output in enumerate(outputs):
        if architecture == "eurobert":
            expected = output / np.sqrt((output**2).mean(1, keepdims=True) + 1e-5)
            place = {"chunk": chunk + 1} if chunk + 1 < LAYERS else {"kind": "response"}
            np.testing.assert_allclose(tree.load("norm", **place), expected, atol=1e-5)
        else:
            scale, bias = (weights(tiny("bert"), f"blk.{chunk}.layer_output_norm.{end}") for end in ("weight", "bias"))
            summed = tree.load("ffn_inp", chunk=chunk) + tree.load("ffn_out", chunk=chunk)
            normed = (summed - summed.mean(1, keepdims=True)) / np.sqrt(summed.var(1, keepdims=True) + 1e-5)
            np.testing.assert_allclose(output, normed * scale + bias, atol=1e-4)


@pytest.mark.parametrize(
    ("architecture", "hidden", "word"),
    [
        ("llama", "inp_tokens", "start"),
        ("llama", "cache_", "caches"),
        ("bloom", "cache_", "positions,caches"),
        ("llama", "l_out-1", "layers"),
        ("llama", "result_output", "logits"),
    ],
)
def test_a_graph_that_is_not_understood_is_logged_and_recorded(start, tiny, capfd, architecture, hidden, word):
    driver = start(tiny(architecture), level=2)
    driver.send("hide", 0, hidden)
    driver.decode([1, 2])
    driver.decode([3])
    tree = driver.tree()
    assert tree.facts["runtime.not_understood"] == word
    assert tree.drops
    assert capfd.readouterr().err.count("is not understood: ") == len(word.split(","))


@pytest.mark.skipif("VK_ICD_FILENAMES" not in os.environ, reason="needs a Vulkan driver; .ci/full has one")
@pytest.mark.parametrize(("flash", "gpu_layers"), [("on", "99"), ("off", "2")])
def test_tensors_in_a_devices_memory(start, tiny, flash, gpu_layers, capfd):
    def run(**settings):
        driver = start(tiny(), "--flash-attn", flash, "--gpu-layers", gpu_layers, **settings)
        driver.decode([1, 2, 3, 4, 5])
        driver.decode([6, 7])
        return driver, driver.logits()

    device = {"GGML_VK_VISIBLE_DEVICES": 0}
    host = run(level=2, env=INNER)[0].tree()
    assert "Vulkan0 KV buffer" not in capfd.readouterr().err
    _, untapped = run(tapped=False, env=device)
    assert "Vulkan0 KV buffer" in capfd.readouterr().err
    assert_same_bits(run(level=2, env=device)[1], untapped)

    driver, logits = run(level=2, env=device | INNER)
    saved = driver.saved_caches()
    tree = driver.tree()
    assert tree.drops == {}
    assert_caches_are(tree, saved, step=1)
    assert_same_bits(tree.load("logits", step=1)[0], logits)
    twins = {dump["file"]: dump for dump in tree.dumps}
    for dump in host.dumps:
        assert twins[dump["file"]] == dump
        np.testing.assert_allclose(tree.read(dump), host.read(dump), atol=0.1, err_msg=dump["file"])
