"""What replay passes over is no match either."""

import pytest
import torch
from tiny_runs import Bench, codes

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
