import json
import sys

import numpy as np
import pytest
import torch
from conftest import Written, tiny_model

import plant
import score
from catalogue import FAULTS
from device import F16, Q4_0, Q8_0, Device, to_q4_0, to_q8_0
from llmdump_torch import write_reference
from scoring import CAUSES, Case, Explanation, Outcome, judge_cause, judge_closely
from unlisted import UNLISTED

STEPS = plant.split_into_steps(list(range(3, 15)))


def lively_model(model_type):
    """With biases that are not zero, and activations large enough to saturate."""
    model = tiny_model(model_type, initializer_range=0.3)
    for name, weights in model.named_parameters():
        if name.endswith("bias"):
            weights.data.normal_(0, 0.3)
    return model


@pytest.mark.parametrize(("ours", "name"), [(to_q8_0, "Q8_0"), (to_q4_0, "Q4_0")])
def test_rounding_is_that_of_ggml(ours, name):
    gguf = pytest.importorskip("gguf")
    weights, kind = torch.randn(8, 64, generator=torch.Generator().manual_seed(0)), gguf.GGMLQuantizationType[name]
    theirs = gguf.quants.dequantize(gguf.quants.quantize(weights.numpy(), kind), kind)
    np.testing.assert_allclose(ours(weights), theirs, rtol=1e-3)


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
@pytest.mark.parametrize("kernel", ["plain", "flash"])
def test_a_healthy_device_differs_by_its_precision(model_type, kernel, tmp_path):
    model = tiny_model(model_type)
    write_reference(model, STEPS, tmp_path / "exact")
    exact, device, errors = plant.read_rows(tmp_path / "exact", 2), Device(model), []
    for precision in (F16, Q8_0, Q4_0):
        device.set_precision(precision)
        plant.run_device(device, STEPS, tmp_path / precision.name, kernel)
        errors.append(np.linalg.norm(plant.read_rows(tmp_path / precision.name, 2) - exact) / np.linalg.norm(exact))
    assert 0 < errors[0] < 1e-3 < errors[1] < 0.02 < errors[2] < 0.3


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_each_fault_starts_in_its_layer_and_is_undone(model_type, tmp_path):
    model = lively_model(model_type)
    # One large value, as real models have, overflows when squared in f16.
    model.get_input_embeddings().weight.data[3, 0] = 300
    device = Device(model)
    plant.run_device(device, STEPS, tmp_path / "before", "plain")
    for number, fault in enumerate([*FAULTS, *UNLISTED]):
        if fault.model_type in (None, model_type):
            layer, folder = 0 if fault.every_layer else 1, tmp_path / str(number)
            plant.run_device(device, STEPS, folder, "plain", plant.Planted(fault, layer, 10, 0))
            assert plant.measure_effect(folder, tmp_path / "before", layer) > 1e-3, fault.description
    plant.run_device(device, STEPS, tmp_path / "after", "plain")
    before, after = (Written(tmp_path / name).by_position("output", chunk=2) for name in ("before", "after"))
    np.testing.assert_array_equal(before, after)


def test_two_seeds_deal_every_fault_once_and_share_no_prompt():
    first, second = plant.deal(0, plant.MODELS), plant.deal(1, plant.MODELS)
    assert first == plant.deal(0, plant.MODELS)
    dealt = [fault.description for group in second for fault in group.faults]
    assert sorted(dealt) == sorted(fault.description for fault in FAULTS)
    assert not {group.prompt for group in first} & {group.prompt for group in second}


# Stands in for the tool: a run's name is the verdict and chunk to give. Without a baseline it finds nothing.
TOOL = """
import json, sys
verdict, chunk = sys.argv[2].split() if "--baseline" in sys.argv else ("match", "null")
print(json.dumps({"verdict": verdict, "first": {"chunk": json.loads(chunk)} if verdict == "diverged" else None}))
sys.exit({"match": 0, "diverged": 1, "inconclusive": 3}.get(verdict, 2))
"""


@pytest.fixture
def run_score(tmp_path, monkeypatch):
    tool = tmp_path / "tool"
    tool.write_text(f"#!{sys.executable}\n{TOOL}")
    tool.chmod(0o700)

    def run(cases, *options):
        shared = {"reference": "r", "baseline": "b", "precision": "f16", "layers_per_chunk": 5}
        entries = [{"run": run, "first_faulty_layer": layer, **shared} for run, layer in cases]
        entries = [entry | {"fault": None if entry["first_faulty_layer"] is None else "x"} for entry in entries]
        (tmp_path / "cases.json").write_text(json.dumps(entries))
        monkeypatch.setattr(sys, "argv", ["score.py", str(tmp_path), "--llmdump", str(tool), *options])
        return score.main()

    return run


def test_score_counts_each_outcome(run_score, capsys):
    faulty = [("diverged 0", 0), ("diverged 1", 9), ("diverged 1", 10), ("diverged null", 0), ("inconclusive null", 3)]
    assert run_score([*faulty, ("match null", None), ("diverged 0", None)]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "with --baseline:    2 hits of 5, 2 wrong layers, 0 missed, 1 cannot tell; 1 false alarms of 2, 0 cannot tell",
        "without --baseline: 0 hits of 5, 0 wrong layers, 5 missed, 0 cannot tell; 0 false alarms of 2, 0 cannot tell",
    ]


@pytest.mark.parametrize(("limits", "code"), [("1 1 1", 0), ("2 1 1", 1), ("1 0 1", 1), ("1 1 0", 1)])
def test_score_fails_past_each_limit(run_score, limits, code):
    cases = [("diverged 0", 0), ("diverged 1", 0), ("diverged 0", None)]
    assert run_score(cases, "--require-with-baseline", *limits.split()) == code


def test_score_fails_on_an_error_and_on_no_cases(run_score):
    assert run_score([("crash null", None)]) == 1
    assert run_score([]) == 2


def diverged(*causes, **first):
    faults = [
        {"stage": "layer", "step": 2, "chunk": 3, "positions": [7], "evidence": ["channels 960-1,023, id 42"]} | first
    ]
    faults = [faults[0] | {"cause": cause} for cause in causes or [None]]
    return {"verdict": "diverged", "first": faults[0], "also": faults[1:]}


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ({}, Outcome.HIT),
        ({"chunk": 4}, Outcome.WRONG_LAYER),
        ({"stage": "weights"}, Outcome.WRONG_LAYER),
        ({"step": 0}, Outcome.WRONG_DETAIL),
        ({"positions": []}, Outcome.WRONG_DETAIL),
        ({"positions": [7, 9]}, Outcome.WRONG_DETAIL),
        ({"evidence": ["channels 960-991, id 42"]}, Outcome.WRONG_DETAIL),
        ({"evidence": ["channels 960-1,055, id 42"]}, Outcome.WRONG_DETAIL),
        ({"evidence": ["channels 960-1,023"]}, Outcome.WRONG_DETAIL),
    ],
)
def test_a_hit_of_diagnose_is_right_in_all_that_the_case_knows(change, outcome):
    case = Case("run", "f16", "x", 3, step=2, positions=[7, 8], channels=[958, 1023], mentions=[42])
    assert judge_closely(case, diverged(**change)) is outcome


BASE = {"code": "rope_base", "confirmed": True, "value": 9100}


@pytest.mark.parametrize(
    ("causes", "explanation"),
    [
        ([BASE], Explanation.RIGHT),
        ([BASE | {"value": 8900}], Explanation.WRONG_NUMBER),
        ([BASE | {"value": None}], Explanation.WRONG_NUMBER),
        ([BASE | {"code": "mask"}], Explanation.WRONG),
        ([BASE | {"code": "mask", "confirmed": False}], Explanation.NONE),
        ([BASE, BASE | {"code": "mask"}], Explanation.WRONG),
        ([None, BASE], Explanation.NONE),
    ],
)
def test_a_confirmed_cause_needs_its_code_and_its_number(causes, explanation):
    case = Case("run", "f16", "RoPE base 10000 in every layer", 0)
    assert judge_cause(case, diverged(*causes)) is explanation


def test_every_fault_says_which_causes_are_right_and_no_unlisted_one_has_any():
    assert {fault.description for fault in FAULTS} <= CAUSES.keys()
    assert not {fault.description for fault in UNLISTED} & CAUSES.keys()
