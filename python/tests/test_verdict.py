"""`llmdump.diff` and `llmdump.diagnose`, against the tool's commands."""

import copy
import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import llmdump
from llmdump import LlmdumpError
from llmdump._native import Placed
from llmdump_torch import Step, write_reference

STORED = Path(__file__).parents[2] / "tests/stored/v1"
STEPS = [Step(0, 0, tuple(range(3, 15))), Step(1, 12, (20,))]


@pytest.fixture(scope="module")
def runs(llama, tmp_path_factory):
    folder, faulty = tmp_path_factory.mktemp("runs"), copy.deepcopy(llama)
    with torch.no_grad():
        faulty.model.layers[1].mlp.down_proj.weight *= 30
    write_reference(llama, STEPS, folder / "reference", caches=True)
    write_reference(faulty, STEPS, folder / "faulty", caches=True)
    shutil.copytree(folder / "reference", folder / "good")
    (folder / "map.toml").write_text('ignore = "k,v"\n')
    return folder


@pytest.fixture(autouse=True)
def among_the_runs(runs, monkeypatch):
    monkeypatch.chdir(runs)


def tool(*arguments):
    return subprocess.run([sys.executable, "-m", "llmdump", *arguments], capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("run", "options", "answer"),
    [
        ("good", {}, "match"),
        ("good", {"exact": True}, "match"),
        ("faulty", {}, "diverged"),
        ("faulty", {"baseline": "good", "map": "map.toml", "sequence": 0}, "diverged"),
        ("faulty", {"atol": 1e3}, "match"),
        ("faulty", {"rtol": 1e-3}, "diverged"),
    ],
)
def test_it_says_what_the_tool_says(run, options, answer, tmp_path):
    verdict = llmdump.diff(run, "reference", **options, html=tmp_path / "ours.html", csv=tmp_path / "ours.csv")
    words = ["diff", run, "reference", *(f"--{key}={value}".removesuffix("=True") for key, value in options.items())]
    document = json.loads(tool(*words, "--json", "--html", tmp_path / "tools.html", "--csv", tmp_path / "tools.csv"))
    assert verdict.verdict == answer
    assert json.loads(verdict.to_json()) == document
    assert {key: getattr(verdict, key) for key in inspect.get_annotations(llmdump.Verdict)} == document
    assert f"{verdict}\n" == tool(*words)
    assert (tmp_path / "ours.html").read_bytes() == (tmp_path / "tools.html").read_bytes()
    assert (tmp_path / "ours.csv").read_bytes() == (tmp_path / "tools.csv").read_bytes()


def test_a_diagnosis_is_the_tools(llama_folder, tmp_path):
    verdict = llmdump.diagnose("faulty", llama_folder, html=tmp_path / "ours.html")
    assert (verdict.first.stage, verdict.first.chunk) == ("layer", 1)
    assert f"{verdict}\n" == tool("diagnose", "faulty", llama_folder, "--html", tmp_path / "tools.html")
    assert (tmp_path / "ours.html").read_bytes() == (tmp_path / "tools.html").read_bytes()
    assert llmdump.diagnose(llmdump.open("good"), llama_folder).verdict == "match"


def test_open_runs_and_the_place_of_a_fault():
    run = llmdump.open("faulty")
    verdict = llmdump.diff(run, llmdump.open("reference"))
    assert (verdict.first.chunk, verdict.first["step"]) == (1, 0)
    assert run[verdict.first.path].shape == (1, 12, 32)
    assert "layer 1" in repr(verdict)
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(verdict)


def test_an_open_run_keeps_its_sequence():
    first, last = (llmdump.open(STORED / "recording", sequence=sequence) for sequence in (0, 1))
    for run in (first, last):
        assert {pair.sequence for pair in llmdump.diff(run, run.path, exact=True).pairs} == {run.sequence}
    for run, reference, sequence in [(first, last, None), (last, first, None), (first, first, 1)]:
        with pytest.raises(LlmdumpError, match="was opened at sequence"):
            llmdump.diff(run, reference, sequence=sequence)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exact": True, "atol": 0}, "cannot be used"),
        ({"baseline": "good", "rtol": 0}, "cannot be used"),
        ({"atol": -1}, "0 or more"),
        ({"rtol": float("nan")}, "0 or more"),
        ({"baseline": "missing"}, "cannot read missing"),
        ({"map": "missing.toml"}, "missing.toml"),
        ({"describe": "missing.toml"}, "missing.toml"),
        ({"sequence": -1}, "no sequence -1"),
        ({"html": "map.toml"}, "is not a page"),
        ({"csv": "map.toml"}, "is not a table"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(LlmdumpError, match=message):
        llmdump.diff("faulty", "reference", **options)


def test_a_run_by_position():
    run = llmdump.open("reference")
    placed = Placed(run._handle)
    assert placed.steps == [(0, 0, 12), (1, 12, 1)]
    assert list(placed.tokens.values()) == [*range(3, 15), 20]
    assert ("chunk_output", 2, "output") in placed.series
    keys = placed.rows("cache", 2, "k", 1)
    assert (keys.first, keys.head_dim, keys.dtype) == (0, 8, "f32")
    np.testing.assert_array_equal(keys.values, run[keys.path][0].transpose(1, 0, 2).reshape(13, 16), strict=True)
    assert placed.rows("chunk_output", 2, "output", 1).first == 12
    assert placed.rows("chunk_output", 3, "output", 1) is None


@pytest.mark.parametrize("layers", [None, 3, [2, 1]])
def test_the_layers_of_a_mapping_files_chunks(layers, tmp_path):
    (tmp_path / "map.toml").write_text(f"layers_per_chunk = {layers}" if layers else "")
    assert Placed(llmdump.open("reference")._handle, tmp_path / "map.toml").layers_per_chunk == layers
