"""What replay passes over is no match either."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_runs import Bench, codes, faults, scale_mlp

import llmdump
from llmdump_torch._diagnose import diagnose


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"))


@pytest.fixture(scope="module")
def healthy(bench):
    return bench.run(caches=True)


@pytest.mark.parametrize("first_missing", [0, 3])
def test_a_run_that_died_in_its_last_step(bench, healthy, first_missing):
    last = max(step for *_, step in healthy)
    died = healthy.without(
        lambda kind, chunk, _, step: (
            step == last and kind != "inputs" and (kind == "response" or chunk >= first_missing)
        )
    )
    document = bench.diagnose(died)
    assert document["verdict"] == "inconclusive"
    assert "stops_early" in codes(document, "reasons")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("model.layers.1.mlp.up_proj.weight", torch.nan),
        ("model.layers.5.mlp.up_proj.weight", torch.inf),
        ("model.norm.weight", torch.nan),
    ],
)
def test_a_model_that_holds_nan_or_infinity(bench, healthy, name, value, tmp_path):
    model = shutil.copytree(bench.model, tmp_path / "model")
    tensors = load_file(bench.model / "model.safetensors")
    save_file(tensors | {name: tensors[name].index_fill(0, torch.tensor(0), value)}, model / "model.safetensors")
    document = diagnose(llmdump.open(bench.store(healthy)), model)
    assert document["verdict"] == "inconclusive"
    assert document["reasons"][0]["code"] == "nan_in_replay"
    assert name in document["reasons"][0]["text"]


def test_threads_do_not_disturb_one_another(bench, healthy):
    runs = [llmdump.open(bench.store(dumps)) for dumps in (healthy, bench.run(scale_mlp(2), [3]), healthy)]
    with ThreadPoolExecutor(len(runs)) as pool:
        documents = pool.map(lambda run: diagnose(run, bench.model, weights=bench.weights), runs)
    assert list(map(faults, documents)) == [[], [("layer", 3)], []]


def test_a_torn_index(bench, healthy):
    folder = bench.store(healthy)
    with (folder / "meta/index.jsonl").open("ab") as index:
        index.write(b'{"dump":"out')
    document = diagnose(llmdump.open(folder), bench.model, weights=bench.weights)
    assert (document["verdict"], codes(document, "reasons")) == ("inconclusive", {"damaged"})


def test_nan_in_a_cache_that_is_not_replayed(bench, healthy):
    keys_alone = healthy.without(lambda kind, chunk, name, step: name == "v")
    document = bench.diagnose(keys_alone.edited(("cache", 2), lambda keys: keys * torch.nan))
    assert (document["verdict"], document["first"]["chunk"], document["first"]["name"]) == ("diverged", 2, "k")
