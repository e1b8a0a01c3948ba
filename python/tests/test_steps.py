import json
import tracemalloc

import numpy as np
import pytest
from conftest import plain_tree

from llmdump_torch import LlmdumpError, Step, read_steps


class Run:
    """Writes trees as the library does, with lists, sequences and replaced files."""

    def __init__(self, folder, is_typed):
        self.folder = folder
        self.is_typed = is_typed
        (folder / "meta").mkdir()
        self.index = folder / "meta/index.jsonl"
        self.index.write_text('{"llmdump":"tree","version":1}\n')

    def add(self, step, values, position=None, *, padding=(0, 0), name="input_tokens", sequence=0, stored=True):
        is_list = isinstance(values, list) and position is None
        file = self.folder / f"inference/{step}/{name}.{'txt' if is_list else 'npy'}"
        file.parent.mkdir(parents=True, exist_ok=True)
        line = {"dump": name, "kind": "inputs", "sequence": sequence, "step": step, "shape": np.shape(values)}
        dtype = np.asarray(values, int if is_list else None).dtype
        if self.is_typed:
            line |= {"form": "list" if is_list else "tensor", "dtype": f"{dtype.kind}{dtype.itemsize * 8}"}
        if is_list:
            file.write_text("{" + ", ".join(map(str, values)) + "}")
        else:
            np.save(file, values)
        if stored:
            line |= {"file": str(file.relative_to(self.folder)), "bytes": file.stat().st_size}
        if position is not None:
            before, after = padding
            line["tokens"] = {"axis": 0, "first_position": position, "padding_before": before, "padding_after": after}
        with self.index.open("a") as index:
            print(json.dumps(line), file=index)
        return self

    def steps(self, **options):
        return [(step.number, step.position, *step.tokens) for step in read_steps(self.folder, **options)]


# 0.1.0 needed no form or dtype in a line.
@pytest.fixture(params=[True, False], ids=["typed", "untyped"])
def run(tmp_path, request):
    return Run(tmp_path, request.param)


def test_lists_follow_each_other(run):
    assert run.add(0, [5, 6]).add(1, [7]).steps() == [(0, 0, 5, 6), (1, 2, 7)]


def test_padding_is_dropped(run):
    run.add(0, [0, 0, 5, 6], 0, padding=(2, 0)).add(1, [7, 0, 0], 2, padding=(0, 2))
    assert run.steps() == [(0, 0, 5, 6), (1, 2, 7)]


@pytest.mark.parametrize("tokens", [[5, 6], [0, 0, 5, 6]])
def test_a_list_takes_position_and_padding_from_the_embeddings(run, tokens):
    run.add(4, tokens).add(4, np.zeros((4, 8)), 1, padding=(2, 0), name="embeddings")
    assert run.steps(earlier_tokens=[9]) == [(None, 0, 9), (4, 1, 5, 6)]


def test_positions_that_go_back(run):
    assert run.add(0, [5, 6, 7], 0).add(1, [8], 1).steps() == [(0, 0, 5, 6, 7), (1, 1, 8)]


def test_a_step_that_goes_back_replaces_its_file_and_what_followed_from_it(run, caplog):
    run.add(0, [5, 6], 0).add(1, [7], 2).add(2, [8], 3).add(1, [9], 2)
    assert run.steps() == [(0, 0, 5, 6), (1, 2, 9)]
    assert "2 of the run's steps are left out" in caplog.text


def test_a_step_dumped_twice_without_positions_was_done_again(run):
    assert run.add(0, [5]).add(1, [6]).add(2, [7]).add(1, [8]).steps() == [(0, 0, 5), (1, 1, 8), (2, 2, 7)]


def test_the_last_sequence_is_the_default(run, caplog):
    run.add(0, [5]).add(1, [6]).add(2, [7, 8], sequence=1)
    assert run.steps() == [(2, 0, 7, 8)]
    assert "has 2 sequences (0 to 1); reading the last" in caplog.text
    assert run.steps(sequence=0) == [(0, 0, 5), (1, 1, 6)]
    with pytest.raises(LlmdumpError, match="sequence 2; its sequences run from 0 to 1"):
        run.steps(sequence=2)


def test_a_sequence_that_a_later_one_replaced(run):
    with pytest.raises(LlmdumpError, match="step 0 are gone: a later dump"):
        run.add(0, [5]).add(0, [6], sequence=1).steps(sequence=0)


@pytest.mark.parametrize(("position", "message"), [(None, "start at step 3"), (2, "start at position 2")])
def test_a_run_switched_on_late(run, position, message):
    run.add(3, [7], position)
    with pytest.raises(LlmdumpError, match=f"{message}.*--earlier-tokens"):
        run.steps()
    assert run.steps(earlier_tokens=[5, 6]) == [(None, 0, 5, 6), (3, 2, 7)]


def test_a_run_that_dumps_the_tokens_it_skipped(run):
    run.add(2, [5, 6], name="earlier_tokens").add(2, [7], 2).add(4, [5, 6, 7, 8], 0, name="earlier_tokens").add(4, [9])
    assert run.steps() == [(None, 0, 5, 6), (2, 2, 7), (None, 0, 5, 6, 7, 8), (4, 4, 9)]


def test_earlier_tokens_must_reach_the_first_position(run):
    with pytest.raises(LlmdumpError, match="position 2, but --earlier-tokens has 3"):
        run.add(3, [7], 2).steps(earlier_tokens=[4, 5, 6])


@pytest.mark.parametrize("positions", [(None, None), (0, 6)])
def test_steps_after_a_gap_are_left_out(run, positions, caplog):
    assert run.add(0, [5, 6], positions[0]).add(5, [7], positions[1]).steps() == [(0, 0, 5, 6)]
    assert "missing" in caplog.text


def test_a_long_index_is_not_held_in_memory(run):
    run.add(0, [5]).add(0, np.zeros((1, 8)), 0, name="output")
    head, tokens, other = run.index.read_text().splitlines(keepends=True)
    run.index.write_text(head + tokens + other * 2000)
    tracemalloc.start()
    steps, peak = run.steps(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert steps == [(0, 0, 5)]
    assert peak < run.index.stat().st_size / 4


@pytest.mark.parametrize("key", ["form", "dtype"])
def test_a_line_with_half_a_type_is_damaged(tmp_path, key):
    run = Run(tmp_path, is_typed=True).add(0, [5])
    run.index.write_text(run.index.read_text().replace(f'"{key}"', '"other"'))
    with pytest.raises(LlmdumpError, match=f"damaged: it has no {key}"):
        run.steps()


def test_a_torn_line_is_no_dump(run):
    run.add(0, [5]).add(1, [6])
    run.index.write_bytes(run.index.read_bytes()[:-1])
    assert run.steps() == [(0, 0, 5)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda run: run.add(0, [5], name="other"), "has no input_tokens"),
        (lambda run: run.add(0, []), "all empty"),
        (lambda run: run.add(0, [5], stored=False), "only a summary"),
        (lambda run: run.add(0, np.ones(2)), "not integers"),
        (lambda run: run.add(0, np.ones((2, 3), int)), "is a batch"),
        (lambda run: (run.add(0, [5]).folder / "inference/0/input_tokens.txt").write_text("{"), "damaged"),
        (lambda run: run.index.write_text(""), "damaged"),
        (lambda run: run.index.write_text('{"llmdump":"tree","version":2}\n'), "version 2"),
        (lambda run: run.index.write_text('{"llmdump":"tree","version":1}\n{"dump":"x"}\n'), "damaged"),
    ],
)
def test_runs_without_usable_tokens(run, make, message):
    make(run)
    with pytest.raises(LlmdumpError, match=message):
        run.steps()


@pytest.mark.parametrize("text", ["{5, 6}", "\ufeff{5,6}\r\n", " { 5 ,\n6 } \n"])
def test_plain_trees_as_editors_save_them(text, tmp_path):
    assert read_steps(plain_tree(tmp_path, {0: text})) == [Step(0, 0, (5, 6))]


@pytest.mark.parametrize("text", ["{5, 6", "", "{5, x}", "{5.5}"])
def test_a_broken_list_is_refused(text, tmp_path):
    with pytest.raises(LlmdumpError, match=r"input_tokens\.txt"):
        read_steps(plain_tree(tmp_path, {0: text}))


def test_plain_steps_are_in_numeric_order_and_may_be_positions(tmp_path):
    steps = read_steps(plain_tree(tmp_path, {0: "{" + "1, " * 8 + "1}", 9: "2", 10: "3"}))
    assert steps[1:] == [Step(9, 9, (2,)), Step(10, 10, (3,))]
