import numpy as np
import pytest
import torch
from conftest import Written
from torch import nn

from llmdump_torch import LlmdumpError, capture, read_steps
from llmdump_torch._tree import Tree


def test_any_module(tmp_path):
    shared = nn.ReLU(inplace=True)
    model = nn.Sequential(nn.Linear(4, 6), nn.Sequential(shared, nn.Linear(6, 6), shared))
    x = torch.randn(1, 3, 4)
    with capture(model, tmp_path, inner=True):
        y = model(x)
    model(x)

    tree = Written(tmp_path)
    assert [line["dump"] for line in tree.find()] == ["embeddings", "output", "0", "1", "0#2", "output", "logits"]
    # It was stored before the ReLU overwrote it.
    np.testing.assert_array_equal(tree.load(tree.find("output")[0]), model[0](x).detach())
    np.testing.assert_array_equal(tree.by_position("logits")[:, 0], y[0].detach())


@pytest.mark.parametrize("use_cache", [True, False])
def test_generate(llama, use_cache, tmp_path):
    with capture(llama, tmp_path):
        tokens = llama.generate(torch.tensor([[3, 14, 15]]), max_new_tokens=3, do_sample=False, use_cache=use_cache)
    tree = Written(tmp_path)
    assert tree.by_position("input_tokens").ravel().tolist() == tokens[0, :5].tolist()
    logits = {line["tokens"]["first_position"]: tree.load(line).argmax() for line in tree.find("logits")}
    assert logits == dict(enumerate(tokens[0, 3:].tolist(), 2))


def test_paused_calls_take_positions_but_no_step(llama, tmp_path):
    with capture(llama, tmp_path) as run:
        with run.paused():
            llama(torch.tensor([[1, 2]]))
        llama(torch.tensor([[3]]))
    assert [(step.number, step.position) for step in read_steps(tmp_path, earlier_tokens=[1, 2])] == [(None, 0), (0, 2)]


def test_a_failed_call_keeps_its_dumps_and_leaves_the_run_unfinished(tmp_path):
    model = nn.Sequential(nn.Linear(4, 6), nn.Linear(5, 1))
    with pytest.raises(RuntimeError, match="shapes"), capture(model, tmp_path):
        model(torch.zeros(2, 4))
    assert Written(tmp_path).lines[-1]["file"] == "inference/0/chunk_0/output.npy"


def test_a_module_with_no_list_needs_its_layers_named(tmp_path):
    model = nn.Linear(2, 2)
    with pytest.raises(LlmdumpError, match="no list of layers"), capture(model, tmp_path):
        pass
    with capture(model, tmp_path, layers=[model]):
        model(torch.zeros(2))
    assert Written(tmp_path).find("output")[0]["shape"] == [2]


def test_tensors_are_dense_in_their_own_dtype_and_private(tmp_path):
    transposed = torch.arange(6).reshape(2, 3).T
    with Tree(tmp_path / "run") as tree:
        tree.dump("inputs", "a/b", transposed.short(), step=0)
        tree.dump("cache", "k", transposed.bfloat16(), step=1, chunk=2)
    written = Written(tmp_path / "run")
    npy, raw = written.find()
    assert written.load(npy).ravel(order="K").tolist() == [0, 3, 1, 4, 2, 5]
    assert (raw["dtype"], raw["file"], raw["bytes"]) == ("bf16", "inference/1/chunk_2/cache_outputs/k.bin", 12)
    bits = np.fromfile(written.folder / raw["file"], "<u2").astype(np.uint32) << 16
    assert bits.view(np.float32).tolist() == [0, 3, 1, 4, 2, 5]
    assert npy["bytes"] == (written.folder / npy["file"]).stat().st_size
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


@pytest.mark.parametrize("name", ["", "../x", "/x", "a//b", "a\0"])
def test_a_name_stays_in_its_folder(name, tmp_path):
    with Tree(tmp_path) as tree, pytest.raises(LlmdumpError, match="leave its folder"):
        tree.dump("inputs", name, torch.zeros(1), step=0)


def test_a_dump_of_ones_own_is_kept_or_refused(tmp_path):
    model, x = nn.Sequential(nn.Linear(4, 4)), torch.zeros(1, 3, 4)
    with capture(model, tmp_path) as run:
        with pytest.raises(LlmdumpError, match="belongs to no step"):
            run.dump("inputs", "mask", x)
        model[0](x)
        run.set_fact("model.head_dim", 2)
        with model[0].register_forward_hook(lambda *_: run.dump("cache", "k", x)):
            model(x)
        run.step = 0
        with pytest.raises(LlmdumpError, match="a step of its own"):
            model(x)
    tree = Written(tmp_path)
    assert [line["dump"] for line in tree.find()] == ["embeddings", "output", "k", "logits"]
    assert tree.facts["model.head_dim"] == "2"


@pytest.mark.parametrize(("kind", "chunk", "message"), [("output", 0, "not one of"), ("cache", -1, "from 0")])
def test_a_place_that_the_tool_could_not_read_is_refused(kind, chunk, message, tmp_path):
    with Tree(tmp_path) as tree, pytest.raises(LlmdumpError, match=message):
        tree.dump(kind, "x", torch.zeros(1), step=0, chunk=chunk)
