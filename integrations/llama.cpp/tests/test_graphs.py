"""Shapes, names and positions, for each way in which llama.cpp builds and splits a graph."""

import os

import numpy as np
import pytest
from runtime import assert_caches_are, assert_same_bits, positions, weights
from tiny_models import HEAD_DIM, HEADS, KV_HEADS, LAYERS, WIDTH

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


@pytest.mark.parametrize("flash", ["on", "off"])
def test_sequences_with_caches_of_their_own(start, tiny, flash):
    driver = start(tiny(), "--flash-attn", flash, level=2, sequences=2)
    driver.batch(
        [(token, position, sequence, 1) for sequence in (0, 1) for position, token in enumerate([sequence, 7])]
    )
    driver.batch([(9, 2, 1, 1)])
    saved = driver.saved_caches(1)
    tree = driver.tree()

    assert tree.load("input_positions", step=0) == [0, 1, 0, 1]
    assert "tokens" not in tree.entry("output", step=0, chunk=0)
    assert tree.entry("k", step=0, chunk=0)["shape"] == [2, 256, KV_HEADS, HEAD_DIM]
    assert positions(tree.entry("k", step=0, chunk=0)) == []
    assert_caches_are(tree, saved, step=1)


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
