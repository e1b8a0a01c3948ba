"""Runs that cannot be diagnosed get one clear message, and never a match."""

import json
import sys

import pytest
import torch
from tiny_runs import Bench, faults

from llmdump_torch import LlmdumpError
from llmdump_torch._diagnose.__main__ import main


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"))


@pytest.fixture(scope="module")
def healthy(bench):
    return bench.run()


def one_more_layer(dumps):
    return type(dumps)({**dumps, ("chunk_output", 6, "output", 0): dumps["chunk_output", 5, "output", 0]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda dumps: dumps.without(lambda *key: "input_tokens" in key), "has no tokens; dump"),
        (lambda dumps: dumps.edited(("inputs", 0, "input_tokens"), lambda ids: ids + 256), "only 256 tokens"),
        (lambda dumps: dumps.edited(("inputs", 0, "embeddings"), lambda rows: rows[..., :64]), "has 64 values a token"),
        (lambda dumps: dumps.edited(("chunk_output",), lambda rows: rows[..., :64]), "has 64 values a token"),
        (lambda dumps: dumps.edited(("response",), lambda rows: rows[..., :200]), "has 200 logits a token"),
        (one_more_layer, "has 7 chunks and the model only 6 layers"),
    ],
)
def test_a_run_of_another_model_or_with_no_tokens(bench, healthy, change, message):
    with pytest.raises(LlmdumpError, match=message):
        bench.diagnose(change(healthy))


def test_a_run_that_says_it_has_other_layers(bench, healthy):
    with pytest.raises(LlmdumpError, match="has 12 layers"):
        bench.diagnose(healthy, {"model.layers": 12})


def test_a_mapping_that_does_not_fit(bench, healthy, tmp_path):
    (tmp_path / "map.toml").write_text("layers_per_chunk = 2")
    with pytest.raises(LlmdumpError, match="does not fit the run's 6 chunks"):
        bench.diagnose(healthy, map=tmp_path / "map.toml")


def test_a_device_that_pytorch_lacks(bench, healthy):
    with pytest.raises(LlmdumpError, match="cannot use the device abacus"):
        bench.diagnose(healthy, torch_device="abacus")


@pytest.mark.parametrize("weights", ["given", None])
@pytest.mark.parametrize("value", [0, torch.nan, torch.inf, 3e38])
def test_layers_that_are_all_one_value(bench, healthy, value, weights):
    dumps = healthy.edited(("chunk_output",), lambda rows: rows.fill_(value))
    assert faults(bench.diagnose(dumps, weights=weights and bench.weights))[0] == ("layer", 0)


def test_the_command_prints_the_document_or_one_line(bench, healthy, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(bench.store(healthy)), str(bench.model)])
    assert main() == 0
    assert json.loads(capsys.readouterr().out)["verdict"] == "match"
    monkeypatch.setattr(sys, "argv", ["", str(bench.store(healthy)), "./no\x1b[2Jmodel"])
    assert main() == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err) == ("", "error: the model folder ./no\\x1b[2Jmodel does not exist\n")


def test_a_deeper_model_of_the_same_width(bench, healthy, tmp_path):
    deeper = Bench(tmp_path, num_hidden_layers=12)
    with pytest.raises(LlmdumpError, match="another number of layers"):
        deeper.diagnose(healthy)
