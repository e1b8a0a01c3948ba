"""The real model: its dumps against what llama.cpp gives by other routes."""

import numpy as np
import pytest
from runtime import PROMPT, SMOLLM2, assert_caches_are, assert_same_bits, positions, weights

LAYERS = 30


def generate(driver, levels):
    """One step at each level. Returns the steps' tokens, logits and numbers of tensors asked for."""
    tokens, logits, asked = [PROMPT], [], []
    for level in levels:
        driver.set(level=level)
        asked.append(driver.decode(tokens[-1]))
        logits.append(driver.logits())
        tokens.append([int(logits[-1].argmax())])
    return tokens[:-1], logits, asked


def test_the_level_changes_while_it_generates(start):
    driver = start(SMOLLM2)
    tokens, logits, asked = generate(driver, [0, 0, 1, 2, 1, 0, 0])
    tree = driver.tree()

    # The first dumped graph also stops wherever its first or last layer might end without a name.
    assert LAYERS + 2 <= asked.pop(2) < LAYERS + 10
    assert asked == [0, 0, LAYERS + 2, LAYERS + 2, 0, 0]
    assert sorted(folder.name for folder in (tree.folder / "inference").iterdir()) == ["2", "3", "4"]
    assert {dump["step"] for dump in tree.find(kind="cache")} == {3}
    assert len(tree.find(kind="cache")) == 2 * LAYERS
    assert tree.load("earlier_tokens") == PROMPT + tokens[1]
    assert tree.drops == {}
    for step in (2, 3, 4):
        assert tree.load("input_tokens", step=step) == tokens[step]
        assert [dump["chunk"] for dump in tree.find("output", step=step)] == list(range(LAYERS))
        assert_same_bits(tree.load("logits", step=step)[0], logits[step])
        for dump in tree.find(step=step):
            if dump["kind"] != "cache" and dump["dump"] != "earlier_tokens":
                assert positions(dump) == [len(PROMPT) + step - 1]


@pytest.mark.parametrize("flash", ["on", "off"])
def test_logits_are_bit_identical_whatever_is_dumped(start, flash):
    _, untapped, _ = generate(start(SMOLLM2, "--flash-attn", flash, tapped=False), [0] * 3)
    for level, inner in [(0, 0), (2, 0), (2, 1)]:
        driver = start(SMOLLM2, "--flash-attn", flash, format="recording", env={"LLMDUMP_LLAMA_INNER": inner})
        _, logits, asked = generate(driver, [level] * 3)
        assert_same_bits(np.array(logits), np.array(untapped))
        assert (min(asked) > 15 * LAYERS) == bool(inner)
        assert driver.run.exists() == bool(level)


@pytest.mark.parametrize("flash", ["on", "off"])
def test_files_match_the_runtimes_own_tensors(start, flash):
    driver = start(SMOLLM2, "--flash-attn", flash)
    tokens, logits, _ = generate(driver, [2, 2])
    saved = driver.saved_caches()
    tree = driver.tree()

    assert_caches_are(tree, saved, step=1)
    assert tree.load("k", step=1, chunk=0).shape == (256, 3, 64)
    assert tree.load("v", step=1, chunk=0).shape == ((256, 3, 64) if flash == "on" else (3, 64, 256))
    table = weights(SMOLLM2, "token_embd.weight")
    for step in (0, 1):
        assert_same_bits(tree.load("embeddings", step=step), table[tokens[step]].astype(np.float32))
        assert_same_bits(tree.load("logits", step=step)[0], logits[step])
    assert positions(tree.entry("output", step=0, chunk=LAYERS - 2)) == [0, 1, 2, 3, 4]
    assert positions(tree.entry("output", step=0, chunk=LAYERS - 1)) == positions(tree.entry("logits", step=0)) == [4]

    expected = {"runtime": "llama.cpp", "model.layers": "30", "model.heads": "9", "model.kv_heads": "3"}
    expected |= {"model.head_dim": "64", "model.backend": "gguf", "model.path": str(SMOLLM2.resolve())}
    assert expected.items() <= tree.facts.items()
    assert "model.fingerprint" in tree.facts


def test_each_layers_output_gives_the_next_layers_saved_values_and_the_last_the_logits(start):
    driver = start(SMOLLM2, "--cache-type", "f32", "--flash-attn", "off", level=1)
    driver.decode(PROMPT)
    logits, (_, caches) = driver.logits(), driver.saved_caches()
    tree = driver.tree()
    for chunk in range(LAYERS):
        is_last = chunk == LAYERS - 1
        norm, matrix = (
            ("output_norm", "token_embd") if is_last else (f"blk.{chunk + 1}.{n}" for n in ("attn_norm", "attn_v"))
        )
        output = tree.load("output", chunk=chunk)
        normed = output / np.sqrt((output**2).mean(1, keepdims=True) + 1e-5) * weights(SMOLLM2, f"{norm}.weight")
        computed = normed @ weights(SMOLLM2, f"{matrix}.weight").astype(np.float32).T
        expected = logits[None] if is_last else caches["v"][chunk + 1].copy().view(np.float32)
        # ggml rounds the activations to f16 for an f16 matrix.
        assert (np.linalg.norm(computed - expected, axis=1) < 5e-3 * np.linalg.norm(expected, axis=1)).all()


@pytest.mark.parametrize("flash", ["on", "off"])
def test_caches_come_back_exactly_from_a_recording(start, flash, capsys):
    runs = {}
    for store in ("tree", "recording"):
        driver = start(SMOLLM2, "--flash-attn", flash, format=store, names="k,v")
        generate(driver, [2] * 12)
        runs[store] = driver.tree()
    tree, exported = runs["tree"], runs["recording"]

    assert len(tree.dumps) == 12 * LAYERS * 2
    assert exported.dumps == tree.dumps
    for dump in tree.dumps:
        assert (exported.folder / dump["file"]).read_bytes() == (tree.folder / dump["file"]).read_bytes()
    size = (driver.run / "recording.llmdump").stat().st_size
    ratio = sum(dump["bytes"] for dump in tree.dumps) / size
    with capsys.disabled():
        print(f"\n12 steps of 256-cell caches, flash attention {flash}: the recording is {ratio:.0f} times smaller")
    # At most each cache once, then one cell and a record's head a step.
    cell_bytes, head_bytes = 3 * 64 * 2, 128
    assert size < LAYERS * 2 * (256 * cell_bytes + 12 * (cell_bytes + head_bytes))
