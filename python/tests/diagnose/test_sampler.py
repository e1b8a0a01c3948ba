from types import SimpleNamespace

import numpy as np
import pytest

from llmdump_torch._diagnose.sampler import Choice, check_sampler

VOCABULARY, END = 4000, 7
MODEL = SimpleNamespace(tokenizer=None, config=SimpleNamespace(eos_token_id=END))


def logits_of(steps, seed=0):
    """Probability falls as a power of the rank, as a language model's does."""
    random = np.random.default_rng(seed)
    return [random.permutation(-random.uniform(2, 3) * np.log(np.arange(1, VOCABULARY + 1))) for _ in range(steps)]


def check(logits, tokens):
    pairs = enumerate(zip(logits, tokens, strict=True))
    return check_sampler(MODEL, [Choice(step, step + 9, int(token), row) for step, (row, token) in pairs])


def greedy(logits):
    return [row.argmax() for row in logits]


@pytest.mark.parametrize(("temperature", "top_k"), [(0.01, None), (0.8, None), (1.0, None), (1.3, None), (5.0, 40)])
def test_ordinary_sampling_is_no_fault(temperature, top_k):
    random = np.random.default_rng(1)
    for seed in range(10):
        logits = logits_of(30, seed)
        kept = [np.where(row >= np.sort(row)[-(top_k or 0)], row, -np.inf) for row in logits]
        outcome = check(logits, [(row / temperature + random.gumbel(size=VOCABULARY)).argmax() for row in kept])
        assert (outcome.is_checked, outcome.faults) == (True, [])


def test_one_token_that_is_ruled_out():
    logits = logits_of(8)
    tokens = greedy(logits)
    tokens[5] = np.argsort(-logits[5])[2999]
    (fault,) = check(logits, tokens).faults
    assert (fault.stage, fault.step, fault.chunk, fault.positions, fault.cause) == ("sampler", 5, None, [14], None)
    probability = np.exp(logits[5][tokens[5]]) / np.exp(logits[5]).sum()
    assert f"rank 3,000 of 4,000 and probability {probability:.1e}" in fault.evidence[0]


@pytest.mark.parametrize(("choose", "code"), [(lambda row: row.argmax() - 1, "shift"), (np.argmin, "sampler_order")])
def test_a_sampler_that_is_always_wrong(choose, code):
    logits = logits_of(8)
    (fault,) = check(logits, map(choose, logits)).faults
    assert (fault.step, fault.cause.code, fault.cause.confirmed) == (0, code, True)


def test_an_id_that_is_always_one_off_is_a_fault_even_if_likely():
    logits = [-np.abs(np.arange(VOCABULARY) - 100.0 * step) for step in range(1, 5)]
    (fault,) = check(logits, [token + 1 for token in greedy(logits)]).faults
    assert (fault.step, fault.cause.code) == (0, "shift")


@pytest.mark.parametrize("token", [-1, VOCABULARY])
def test_a_token_outside_the_logits(token):
    (fault,) = check(logits_of(1), [token]).faults
    assert "have only 4,000 tokens" in fault.evidence[0]


def test_a_forced_end_is_no_fault():
    logits = logits_of(4)
    logits[-1][END] = -50
    assert check(logits, [*greedy(logits[:-1]), END]).faults == []


def test_nothing_to_check():
    assert not check([], []).is_checked
    assert not check([np.full(VOCABULARY, np.nan)], [0]).is_checked
