"""Against the real library and tool, from the folder that LLMDUMP_BUILD names."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import plain_tree, tiny_model

import npu
import plant
from device import W8A16, Device
from llmdump_torch import LlmdumpError, read_steps, write_reference

BUILD = os.environ.get("LLMDUMP_BUILD", "")
TOOL = f"{BUILD}/llmdump"
STEPS = plant.split_into_steps(list(range(3, 15)))
pytestmark = pytest.mark.skipif(not BUILD, reason="LLMDUMP_BUILD is not set")


def steps_of(run, **options):
    return [(step.number, step.position, *step.tokens) for step in read_steps(run, **options)]


def tool(*arguments):
    return subprocess.run([TOOL, *arguments], capture_output=True, text=True, check=False)


@pytest.fixture(scope="session")
def dumper(tmp_path_factory):
    here, program = Path(__file__).parent, tmp_path_factory.mktemp("dumper") / "dump_tokens"
    flags = [f"-I{here.parents[1]}/crates/capi/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lllmdump"]
    subprocess.run(["cc", here / "dump_tokens.c", "-o", program, *flags], check=True)
    return program


@pytest.fixture
def dump(dumper, tmp_path):
    def run(run_format, script):
        settings = {"LLMDUMP_LEVEL": "1", "LLMDUMP_FORMAT": run_format, "LLMDUMP_DIR": str(tmp_path / "run")}
        subprocess.run([dumper, *script.split()], env=settings, check=True)
        return tmp_path / "run"

    return run


@pytest.mark.parametrize("run_format", ["tree", "recording"])
class TestBothFormats:
    def test_padded_tensors_and_sequences(self, dump, run_format):
        run = dump(run_format, "0:0:5 1:1:6 next 2:0:7 3:1:8 4:1:9")
        assert steps_of(run) == [(2, 0, 7), (3, 1, 8), (4, 1, 9)]
        assert steps_of(run, sequence=0) == [(0, 0, 5), (1, 1, 6)]
        with pytest.raises(LlmdumpError, match="sequence 7"):
            steps_of(run, sequence=7)

    def test_lists_whose_steps_count_on(self, dump, run_format):
        assert steps_of(dump(run_format, "0:-1:5 next 1:-1:6 2:-1:7 2:-1:8")) == [(1, 0, 6), (2, 1, 8)]

    @pytest.mark.parametrize("script", ["3:-1:5", "3:9:5"])
    def test_a_late_start(self, dump, run_format, script):
        with pytest.raises(LlmdumpError, match="--earlier-tokens"):
            steps_of(dump(run_format, script))


def test_a_recording_keeps_a_step_that_was_set_twice(dump):
    recording = dump("recording", "0:0:5 0:1:6 1:2:7") / "recording.llmdump"
    assert steps_of(recording) == [(0, 0, 5), (1, 1, 6), (2, 2, 7)]
    assert read_steps(recording, llmdump="no tool is needed") == read_steps(recording)


def test_a_file_that_is_no_recording(tmp_path):
    (tmp_path / "notes").write_text("some notes")
    with pytest.raises(LlmdumpError, match="notes"):
        steps_of(tmp_path / "notes")


def test_raw_tokens_need_a_description(tmp_path):
    (tmp_path / "run/inference/0").mkdir(parents=True)
    np.array([5, 6], "<i4").tofile(tmp_path / "run/inference/0/input_tokens.bin")
    with pytest.raises(LlmdumpError, match="--describe"):
        steps_of(tmp_path / "run")
    (tmp_path / "raw.toml").write_text('[[tensor]]\nname = "input_tokens"\ndtype = "i32"\n')
    assert steps_of(tmp_path / "run", describe=tmp_path / "raw.toml") == [(0, 0, 5, 6)]


def test_a_description_marks_padding_in_a_list_and_hides_no_late_start(tmp_path):
    run = plain_tree(tmp_path, {0: "{0, 5, 6}"})
    np.zeros((3, 4), "<i2").tofile(run / "inference/0/embeddings.bin")
    rule = '[[tensor]]\nname = "embeddings"\ndtype = "i16"\nshape = [3, 4]\ntoken_axis = 0\npadding_before = 1\n'
    (run / "describe.toml").write_text(rule)
    assert steps_of(run) == [(0, 0, 5, 6)]
    (run / "inference/0").rename(run / "inference/4")
    with pytest.raises(LlmdumpError, match="start at step 4"):
        steps_of(run)


def test_the_tool_finds_a_reference_whole(llama, tmp_path):
    write_reference(llama, STEPS, tmp_path, inner=True, caches=True)
    done = tool("verify", tmp_path)
    assert done.returncode == 0, done.stdout


def test_an_npu_run_reads_back_as_the_reference(tmp_path):
    model = tiny_model("llama", num_hidden_layers=7)
    write_reference(model, STEPS, tmp_path / "reference")
    device, chip = Device(model), npu.Npu(tmp_path / "reference", 7)
    device.set_precision(W8A16)
    with chip.rounding_between_chunks(device):
        plant.run_device(device, STEPS, tmp_path / "tree", "plain")
    chip.store(tmp_path / "tree", tmp_path / "npu")

    assert read_steps(tmp_path / "npu") == STEPS
    shown = json.loads(tool("show", tmp_path / "npu", "inference/0/chunk_1/output", "--json").stdout)
    assert (shown["dtype"], shown["shape"], shown["tokens"]["padding_before"]) == ("i16", [1, 32, 32], 23)
    rows = np.reshape(shown["values"], (32, 32))[23:]
    np.testing.assert_allclose(rows, plant.read_rows(tmp_path / "reference", 6)[:9], atol=1e-3)
