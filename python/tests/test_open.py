"""`llmdump.open`, on the runs that 0.1.0 stored and on plain trees."""

import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import llmdump
from llmdump import LlmdumpError

STORED = Path(__file__).parents[2] / "tests/stored/v1"


def tool(*arguments):
    return subprocess.run([sys.executable, "-m", "llmdump", *arguments], capture_output=True, check=True).stdout


@pytest.fixture(params=["tree", "recording", "recording/recording.llmdump"])
def run(request):
    return llmdump.open(STORED / request.param, sequence=0)


@pytest.fixture
def step(tmp_path):
    (tmp_path / "inference/0").mkdir(parents=True)
    return tmp_path / "inference/0"


@pytest.mark.parametrize(
    ("path", "dtype", "values"),
    [
        ("inference/0/input_tokens", "i4", [1, 15043, -1]),
        ("seed", "u8", 2**64 - 1),
        ("flags", "?", [True, False]),
        ("层 ☃", "u1", [0, 13, 10, 255]),
        ("dtypes/f16", "f2", [1.5, -2]),
        ("dtypes/bf16", "f4", [1.5, -2]),
        ("dtypes/f8e4m3", "f4", [1.5, -2]),
        ("dtypes/i4", "i1", [1, -1, -8]),
        ("dtypes/ggml_q8_0", "f4", np.arange(-8, 8, 0.5)),
        ("dtypes/other_1000", "u1", [9, 8, 7]),
        ("chunk_7/transposed", "u1", [[0, 3], [1, 4], [2, 5]]),
        ("chunk_7/empty", "u1", np.zeros((0, 3))),
    ],
)
def test_values(run, path, dtype, values):
    np.testing.assert_array_equal(run[path], np.array(values, dtype), strict=True)


def test_every_dump_is_what_the_tool_exports(run, tmp_path):
    tool("export", run.path, "--sequence=0", "--to=npy", "--out", tmp_path / "out")
    whole = [dump for dump in run.dumps() if dump.stored == "data"]
    assert len(whole) > 40
    for dump in whole:
        if dump.form == "text":
            assert run[dump.path] == (tmp_path / f"out/{dump.path}.txt").read_bytes().decode(errors="replace")
        else:
            np.testing.assert_array_equal(run[dump.path], np.load(tmp_path / f"out/{dump.path}.npy"), strict=True)


def test_dumps_are_what_the_tool_lists(run):
    listed = json.loads(tool("ls", run.path, "--sequence=0", "--dumps", "--json"))
    newest = {dump["path"]: dump for dump in listed["dumps"]}
    ours = {dump.path: asdict(dump) | {"shape": list(dump.shape)} for dump in run.dumps()}
    assert ours == {path: {key: dump[key] for key in ours[path]} for path, dump in newest.items()}
    assert (run.facts, run.drops) == (listed["facts"], listed["drops"])
    assert list(run) == list(ours)
    assert len(run) == len(ours)


def test_filters(run):
    assert [(dump.step, dump.chunk) for dump in run.dumps(steps="1-", names="k")] == [(1, 7), (2, 7), (3, 7)]
    assert [dump.name for dump in run.dumps(steps=np.int64(1), chunks=7, names="*,-k")] == ["raw"]
    assert run.dumps(chunks=0, steps=0) == []
    with pytest.raises(LlmdumpError, match="cannot filter by `one`"):
        run.dumps(steps="one")


def test_paths_that_name_no_dump_or_several(run):
    assert "floats" in run
    assert "k" in run
    assert not any(path in run for path in ("loats", "", 3, "\udcff"))
    assert run.get("missing") is None
    with pytest.raises(LlmdumpError, match=r"has no dump 'missing'$"):
        run["missing"]
    with pytest.raises(LlmdumpError, match="matches 4 dumps"):
        run.get("k")
    with pytest.raises(LlmdumpError, match="only a summary"):
        run["inference/4/mixed"]


def test_the_last_sequence_is_read_with_a_warning(caplog):
    run = llmdump.open(STORED / "tree")
    assert (run.sequence, run.sequences) == (1, [0, 1])
    assert [(record.name, record.levelname) for record in caplog.records] == [("llmdump", "WARNING")]
    assert "2 sequences" in caplog.text
    for sequence in (2, -1, 2**40):
        with pytest.raises(LlmdumpError, match=f"sequence {sequence}"):
            llmdump.open(STORED / "tree", sequence=sequence)


def test_an_export_opens():
    assert llmdump.open(STORED / "export.safetensors")["input_tokens"].tolist() == [1, 15043, -1]


def test_raw_dumps_and_their_description(step, tmp_path):
    np.array([2, -4], "<i2").tofile(step / "x.bin")
    assert llmdump.open(tmp_path)["x"].tolist() == [2, 0, 252, 255]
    rule = tmp_path / "raw.toml"
    rule.write_text('[[tensor]]\nname = "x"\ndtype = "i16"\nscale = 0.5\n')
    assert llmdump.open(tmp_path, describe=rule)["x"].tolist() == [1, -2]
    rule.write_text('[[tensor]]\nname = "x"\ndtype = "i16"\nshape = [3]\n')
    with pytest.raises(LlmdumpError, match="takes 6 bytes"):
        llmdump.open(tmp_path, describe=rule)


def test_two_forms_of_one_name(step, tmp_path):
    (step / "x.bin").write_bytes(b"\1")
    np.save(step / "x.npy", [2.0])
    found = {path: values.tolist() for path, values in llmdump.open(tmp_path).items()}
    assert found == {"inference/0/x.bin": [1], "inference/0/x.npy": [2.0]}


def test_an_array_is_the_callers_own(step, tmp_path):
    np.save(step / "x.npy", np.ones(1 << 18))
    run = llmdump.open(tmp_path)
    run["x"][:] = 2
    values = run["x"]
    (step / "x.npy").write_bytes(b"")
    assert values.flags.aligned
    assert (values == 1).all()
    with pytest.raises(LlmdumpError, match="inference/0/x"):
        run["x"]


def test_a_message_cannot_steer_a_terminal(tmp_path):
    with pytest.raises(LlmdumpError, match=r"cannot read .*\\u\{1b\}\[2J"):
        llmdump.open(tmp_path / "\x1b[2J")


def test_threads_share_a_run(run):
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: int(run["input_tokens"][1]), range(40))) == {15043}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_reads(run):
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(int(run["dtypes/u8"][0])), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 255
