"""Steps and sequences, filters, and sharing a context or a process."""

import pytest
from runtime import assert_same_bits, positions
from tiny_models import LAYERS


def steps_of(tree):
    return [(dump["sequence"], dump["step"], positions(dump)) for dump in tree.find("input_tokens")]


def test_a_new_prompt_starts_a_sequence_and_a_rejected_draft_does_not(start, tiny):
    driver = start(tiny(), level=1)
    driver.decode([1, 2])
    driver.decode([3, 4, 5])
    driver.go_back(3)
    driver.decode([6])
    driver.go_back(0)
    driver.decode([7, 8])
    driver.decode([9])
    driver.go_back(1)
    driver.decode([10])
    tree = driver.tree()
    assert steps_of(tree) == [(0, 0, [0, 1]), (0, 1, [2, 3, 4]), (0, 2, [3]), (1, 0, [0, 1]), (1, 1, [2]), (2, 0, [1])]
    assert not tree.find("earlier_tokens")


@pytest.mark.parametrize("first_level", [0, 1])
def test_the_programs_prompt_text_stays_with_its_steps(start, tiny, first_level):
    driver = start(tiny(), level=first_level)
    driver.send("prompt", "first")
    driver.decode([1, 2])
    driver.set(level=1)
    driver.go_back(0)
    driver.send("prompt", "second")
    driver.decode([3, 4])
    driver.send("prompt", "and-a-next-turn")
    driver.decode([5])
    tree = driver.tree()
    assert [dump["sequence"] for dump in tree.find("text")][-2:] == [first_level, first_level + 1]
    assert steps_of(tree)[-2:] == [(first_level, 0, [0, 1]), (first_level + 1, 0, [2])]
    assert tree.load("earlier_tokens") == [3, 4]


def test_a_long_prompt_takes_several_steps(start, tiny):
    driver = start(tiny(), level=1)
    for tokens in ([1, 2, 3], [4, 5, 6]):
        driver.decode(tokens, outputs=[])
    driver.decode([7])
    assert steps_of(driver.tree()) == [(0, 0, [0, 1, 2]), (0, 1, [3, 4, 5]), (0, 2, [6])]


def test_a_context_shift_is_no_step_and_moved_cells_are_not_tokens(start, tiny):
    driver = start(tiny(), level=2, env={"LLMDUMP_LLAMA_INNER": 1})
    driver.decode([1, 2, 3, 4, 5])
    driver.decode([6])
    driver.send("remove", 0, 1, 3)
    driver.send("shift", 0, 3, -2)
    driver.position = 4
    driver.decode([7])
    tree = driver.tree()
    assert steps_of(tree) == [(0, 0, [0, 1, 2, 3, 4]), (0, 1, [5]), (0, 2, [4])]
    assert tree.drops == {}
    assert positions(tree.entry("k", step=2, chunk=0)) == [4]
    assert_same_bits(tree.rows("k", step=2, chunk=0), tree.load("Kcur.2", step=2, chunk=0).astype("f2"))


def test_only_tensors_that_pass_the_filters_are_asked_for(start, tiny):
    driver = start(tiny(), level=2, steps="0,2", chunks=1, names="output,embeddings,earlier_tokens")
    assert [driver.decode([token]) for token in (1, 2, 3)] == [2, 1, 2]
    driver.go_back(0)
    assert driver.decode([4]) == 2
    found = [(dump["sequence"], dump["step"], dump["dump"], dump.get("chunk")) for dump in driver.tree().dumps]
    assert found == [
        (0, 0, "embeddings", None),
        (0, 0, "output", 1),
        (0, 2, "earlier_tokens", None),
        (0, 2, "embeddings", None),
        (0, 2, "output", 1),
        (1, 0, "embeddings", None),
        (1, 0, "output", 1),
    ]


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("name", ["Qcur-1", "l_out-1"])
def test_the_programs_own_callback_sees_just_what_it_asks_for(start, tiny, level, name):
    alone, shared = (start(tiny(), level=level, watch=name, tapped=tapped) for tapped in (False, True))
    for driver in (alone, shared):
        driver.decode([1, 2])
    assert shared.send("seen") == alone.send("seen") != ""
    assert_same_bits(shared.logits(), alone.logits())
    if level:
        assert len(shared.tree().find("output")) == LAYERS


def test_the_programs_own_callback_can_still_stop_a_graph(start, tiny):
    driver = start(tiny(), level=1, watch="l_out-0")
    driver.send("watch", "l_out-0", 0)
    driver.decode([1, 2])
    driver.send("watch", "l_out-0", 1)
    driver.decode([3])
    tree = driver.tree()
    assert [len(tree.find("output", step=step)) for step in (0, 1)] == [1, LAYERS]


def test_paused_graphs_do_not_count(start, tiny):
    driver = start(tiny(), level=1)
    driver.send("pause", 0, 1)
    assert driver.decode([1, 2]) == 0
    driver.send("pause", 0, 0)
    driver.go_back(0)
    driver.decode([3])
    assert steps_of(driver.tree()) == [(0, 0, [0])]


def test_one_context_dumps_until_another_is_attached(start, tiny):
    driver = start(tiny(), level=1)
    driver.send("open", 1, 1, 1, 0)
    driver.decode([1, 2])
    assert driver.batch([(3, 0, 0, 1)], context=1) == 0
    driver.decode([4])
    driver.send("open", 2, 1, 1, 0)
    driver.batch([(5, 0, 0, 1)], context=2)
    tree = driver.tree()
    assert steps_of(tree) == [(0, 0, [0, 1]), (0, 1, [2]), (1, 0, [0])]
    assert tree.facts["runtime.other_contexts"] == "not dumped"


def test_inference_goes_on_when_nothing_can_be_written(start, tiny, capfd):
    healthy, blocked = start(tiny(), tapped=False), start(tiny(), level=2)
    blocked.set(dir=blocked.folder / "props" / "below a file")
    for driver in (healthy, blocked):
        driver.decode([1, 2])
    assert_same_bits(blocked.logits(), healthy.logits())
    assert capfd.readouterr().err.count("lost the dump") == 1
