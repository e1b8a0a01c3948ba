"""Runs that have only the tokens of their early steps, as `dumpkeep=last` leaves them."""

import pytest
from tiny_runs import LAYERS, PROMPT, Bench, codes, evidence, faults, scale_mlp, steps_of

import llmdump

STEPS = steps_of(decoded=40)
KEPT = 29


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"))


@pytest.fixture(scope="module")
def healthy(bench):
    return bench.run(steps=STEPS, caches=True)


def newest(dumps, *, caches):
    return dumps.without(
        lambda kind, _, name, step: (step < KEPT and name != "input_tokens") or (kind == "cache" and not caches)
    )


def faulty(bench, is_on, factor=1.3):
    """Layer 3's MLP is too strong in the steps that `is_on`."""
    now = [0]

    def plant(site):
        site.change_output(site.layer.mlp, lambda _, output: output * (factor if is_on(now[0]) else 1))

    return bench.run(plant, [3], steps=STEPS, caches=True, before_step=lambda step, _: now.insert(0, step.number))


@pytest.mark.parametrize("caches", [False, True])
def test_a_healthy_run_is_a_match(bench, healthy, caches):
    document = bench.diagnose(newest(healthy, caches=caches))
    assert (document["verdict"], document["compared"]["layer_count"]) == ("match", LAYERS)


@pytest.mark.parametrize("caches", [False, True])
def test_a_fault_that_starts_in_the_steps_that_are_kept_has_its_step(bench, caches):
    document = bench.diagnose(newest(faulty(bench, lambda step: step >= 35), caches=caches))
    assert (faults(document), document["first"]["step"]) == ([("layer", 3)], 35)
    assert "earlier" not in evidence(document)


@pytest.mark.parametrize("caches", [False, True])
def test_a_fault_in_every_step_is_not_blamed_on_the_layers_that_read_it(bench, caches):
    document = bench.diagnose(newest(bench.run(scale_mlp(2), [3], steps=STEPS, caches=True), caches=caches))
    assert faults(document) == [("layer", 3)]
    assert f"no values from before step {KEPT}" in evidence(document)


def test_a_fault_that_ended_before_them_is_traced_through_the_caches_or_else_not_pinned_down(bench):
    dumps = faulty(bench, lambda step: step < 20, factor=3)
    cached, bare = (bench.diagnose(newest(dumps, caches=caches)) for caches in (True, False))
    assert faults(cached) == [("layer", 3)] and "written right" not in evidence(cached)
    assert bare["verdict"] == "diverged" and "an earlier layer that was wrong only in those steps" in evidence(bare)


def test_tokens_that_were_given_up_too_give_no_verdict(bench, healthy):
    dumps = newest(healthy, caches=False).without(lambda *key: key[3] < 10)
    assert codes(bench.diagnose(dumps), "reasons") == {"late_start"}
    unplaced = {key: (tensor, None) for key, (tensor, _) in dumps.items()}
    with pytest.raises(llmdump.LlmdumpError, match="given up its tokens before step 10"):
        bench.diagnose(unplaced, {"kept.tokens": "the oldest were given up"})


def test_an_old_entry_that_a_kept_step_overwrites_names_that_step(bench):
    def overwrite(step, session):
        if step.number == 35:
            session.cache.layers[4].keys[0, 0, PROMPT] = 0

    first = bench.diagnose(newest(bench.run(steps=STEPS, caches=True, before_step=overwrite), caches=True))["first"]
    assert (first["chunk"], first["name"], first["step"], first["positions"]) == (4, "k", 35, [PROMPT])
