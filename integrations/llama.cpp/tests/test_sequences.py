"""Several sequences in one batch."""

import os

import numpy as np
import pytest
from runtime import assert_caches_are, positions, sequence_of, tokens_of
from tiny_models import HEAD_DIM, KV_HEADS, LAYERS

STEPS = [[[1, 7, 8], [9], [3]], [[2, 7, 8], [9], [4], [5]]]


def take_turns(driver):
    """Both sequences are at the same positions, and the second is first in the second batch."""
    ends = [0, 0]
    for step in range(4):
        rows = []
        for sequence in (1, 0) if step == 1 else (0, 1):
            tokens = STEPS[sequence][step] if step < len(STEPS[sequence]) else []
            rows += [
                (token, ends[sequence] + row, sequence, row == len(tokens) - 1) for row, token in enumerate(tokens)
            ]
            ends[sequence] += len(tokens)
        driver.batch(rows)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("flash", ["on", "off"])
def test_each_sequence_is_as_if_it_were_alone(start, tiny, flash, shared):
    options = tiny(), "--flash-attn", flash
    driver = start(*options, level=2, sequences=2, shared=shared, format="recording", env={"LLMDUMP_LLAMA_INNER": 1})
    take_turns(driver)
    saved = driver.saved_caches(1)
    driver.stop()

    for number, steps in enumerate(STEPS):
        alone = start(*options, level=2, env={"LLMDUMP_LLAMA_INNER": 1}, names="embeddings,output,logits,Qcur.2,k")
        for tokens in steps:
            alone.decode(tokens)
        expected, tree = alone.tree(), sequence_of(driver.run, number)
        assert (tokens_of(tree), tree.drops) == (steps, {})
        for dump in expected.dumps:
            place = {key: dump[key] for key in ("step", "chunk") if key in dump}
            found = tree.rows(dump["dump"], **place)
            assert positions(tree.entry(dump["dump"], **place)) == positions(dump)[-len(found) :]
            np.testing.assert_allclose(found, expected.rows(dump["dump"], **place)[-len(found) :], atol=0.02)
    assert tree.entry("k", step=0, chunk=LAYERS - 1)["shape"] == [256, KV_HEADS, HEAD_DIM]
    if not shared:
        assert_caches_are(tree, saved, step=3)


@pytest.mark.parametrize("inner", [0, 1])
@pytest.mark.parametrize("backend", ["cpu", "vulkan"])
def test_sequences_that_take_turns_in_one_cache(start, tiny, backend, inner):
    options, env = [], {"LLMDUMP_LLAMA_INNER": inner}
    if backend == "vulkan":
        if "VK_ICD_FILENAMES" not in os.environ:
            pytest.skip("needs a Vulkan driver; .ci/full has one")
        options, env = ["--flash-attn", "on", "--gpu-layers", "99"], env | {"GGML_VK_VISIBLE_DEVICES": 0}
    driver = start(tiny(), *options, level=1, sequences=2, shared=True, format="recording", env=env)
    for position, sequence in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1), (2, 0)]:
        driver.batch([(10 * sequence + position, position, sequence, 1)])
    driver.stop()
    assert [tokens_of(sequence_of(driver.run, number)) for number in (0, 1)] == [[[0], [1], [2]], [[10], [11], [12]]]
