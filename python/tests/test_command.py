"""The wheel's `llmdump` behaves as Cargo's, from the folder that LLMDUMP_BUILD names."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

BUILD = os.environ.get("LLMDUMP_BUILD", "")
STORED = Path(__file__).parents[2] / "tests/stored/v1"
COMMANDS = ([sys.executable, "-m", "llmdump"], [f"{BUILD}/llmdump"])
pytestmark = pytest.mark.skipif(not BUILD, reason="LLMDUMP_BUILD is not set")


def in_both(*arguments, **options):
    """The exit code and the two streams, which must be the same."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    ours, cargos = (subprocess.run([*command, *arguments], check=False, **options) for command in COMMANDS)
    assert (ours.returncode, ours.stdout, ours.stderr) == (cargos.returncode, cargos.stdout, cargos.stderr)
    return ours


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], 2),
        (["--help"], 0),
        (["--version"], 0),
        (["ls", "--no-such-option"], 2),
        (["completions", "bash"], 0),
        (["ls", STORED / "tree", "--json"], 0),
        (["ls", "missing"], 2),
    ],
)
def test_output_and_exit_codes(arguments, code):
    assert in_both(*arguments).returncode == code


def test_verdicts_and_a_path_that_is_not_utf_8(tmp_path):
    runs = [tmp_path / os.fsdecode(name) for name in (b"caf\xe9", b"other")]
    for run, value in zip(runs, "12", strict=True):
        (run / "inference/0/chunk_0").mkdir(parents=True)
        (run / "inference/0/chunk_0/output.bin").write_text(value)
    assert in_both("verify", runs[0]).returncode == 0
    assert in_both("diff", *runs).returncode == 3
    assert in_both("diff", *runs, "--exact").returncode == 1


def test_a_closed_pipe_changes_no_exit_code():
    reader, writer = os.pipe()
    os.close(reader)
    done = in_both("ls", STORED / "tree", "--sequence=0", "--dumps", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_closed_streams():
    assert in_both("ls", STORED / "tree", preexec_fn=lambda: os.closerange(0, 3)).returncode == 0


@pytest.mark.parametrize("command", COMMANDS, ids=["wheel", "cargo"])
def test_ctrl_c_ends_it_at_once(command, tmp_path):
    adb = tmp_path / "adb"
    adb.write_text(f"#!/bin/sh\nread -r _ <'{tmp_path}/answer'\n")
    adb.chmod(0o700)
    os.mkfifo(tmp_path / "answer")
    tool = subprocess.Popen(
        [*command, "status"],
        env={"PATH": str(tmp_path), "PYTHONPATH": os.environ.get("PYTHONPATH", "")},
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    # It opens once the tool is waiting for this adb, which says nothing.
    with (tmp_path / "answer").open("w"):
        tool.send_signal(signal.SIGINT)
        assert tool.wait(30) == -signal.SIGINT
