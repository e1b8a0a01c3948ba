"""A recording is told which cells a graph wrote, and still holds the caches as they are."""

import pytest
from runtime import assert_caches_are

LAYOUTS = [("--flash-attn", "off"), ("--flash-attn", "on")]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("exact", ["0", "1"])
def test_every_step_has_the_cache_of_that_step(start, tiny, layout, exact):
    driver = start(tiny(), *layout, level=2, format="recording", env={"LLMDUMP_LLAMA_EXACT_CACHES": exact})
    saved = []
    for tokens in ([5, 6, 7], [8], [9, 10], None, [11], [12]):
        if tokens:
            driver.decode(tokens)
            saved.append(driver.saved_caches())
        else:
            driver.go_back(5)
    tree = driver.tree()
    for step, caches in enumerate(saved):
        assert_caches_are(tree, caches, step=step)
    assert tree.facts.get("cache.checked_within_steps") == {"0": "64", "1": None}[exact]
    assert "cache.stray_write" not in tree.facts


@pytest.mark.parametrize("layout", LAYOUTS)
def test_keys_that_a_shift_rotates_are_stored_at_once(start, tiny, layout):
    trees = []
    for exact in "01":
        driver = start(tiny(), *layout, level=2, format="recording", env={"LLMDUMP_LLAMA_EXACT_CACHES": exact})
        driver.decode([5, 6, 7, 8, 9])
        driver.decode([10])
        driver.send("remove", 0, 1, 3)
        driver.send("shift", 0, 3, -2)
        driver.position -= 2
        for token in (11, 12, 13):
            driver.decode([token])
        trees.append(driver.tree())
    hinted, whole = ([tree.read(dump).tobytes() for dump in tree.find("k")] for tree in trees)
    assert hinted == whole
    assert len(set(whole)) == len(whole) > 0
    assert "cache.stray_write" not in trees[0].facts
