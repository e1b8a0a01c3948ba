"""Opens a run of any format. Recordings and descriptions are left to the llmdump tool, which exports a small tree."""

import json
import shutil
import subprocess
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ._errors import LlmdumpError
from ._token_dumps import (
    EARLIER,
    NAME,
    REPLACED,
    Line,
    RawTokensError,
    TokenDump,
    TokenDumps,
    read_tree,
    token_axis,
    without_padding,
)


def read_token_dumps(run: Path, sequence: int | None, description: Path | None, tool: str) -> TokenDumps:
    if not run.exists():
        raise LlmdumpError(f"{run} does not exist")
    is_described = description is not None or (run / "describe.toml").is_file()
    if run.is_dir() and not (run / "recording.llmdump").is_file():
        try:
            found = read_tree(run, sequence)
            # Where the tokens have no axis of their own, a description may mark some of them as padding.
            if not is_described or all(dump.position is not None for dump in found.dumps):
                return found
        except RawTokensError:
            if not is_described:
                raise
    found = _export(_Tool(tool, run, description), sequence)
    return _without_counted_positions(found) if is_described else found


class _Tool:
    def __init__(self, program: str, run: Path, description: Path | None) -> None:
        if shutil.which(program) is None:
            raise LlmdumpError(f"reading {run} takes the llmdump tool, and {program} was not found; use --llmdump PATH")
        self._program = program
        self._run = run
        self._options = [f"--describe={description}"] if description else []

    def __call__(self, command: str, sequence: int | None, *options: str) -> Any:
        words = [self._program, command, str(self._run.absolute()), "--json", *self._options, *options]
        if sequence is not None:
            words.append(f"--sequence={sequence}")
        done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
        try:
            if done.returncode == 0:
                return json.loads(done.stdout)
        except ValueError:
            pass
        raise LlmdumpError(f"{self._program} {command} failed on {self._run}: {done.stderr.strip()}")


def _export(tool: _Tool, wanted: int | None) -> TokenDumps:
    listing = tool("ls", wanted, f"--names={NAME},{EARLIER}")
    sequence, count = listing["sequence"] or 0, listing["sequence_count"]
    found = TokenDumps([], sequence)
    if listing["dumps"]:
        with tempfile.TemporaryDirectory() as scratch:
            tool("export", sequence, "--to=tree", f"--out={scratch}/tree", f"--names={NAME},{EARLIER},embeddings")
            found = read_tree(Path(scratch, "tree"), None)
    continued_step = 0
    if sequence > 0 and found.dumps and found.dumps[0].position is None:
        # The sequence before may have no dumps.
        with suppress(LlmdumpError):
            earlier = tool("ls", sequence - 1, f"--names={NAME}")["dumps"]
            continued_step = next((line["step"] + 1 for line in reversed(earlier) if line.get("kind") == "inputs"), 0)
    dumps = _with_repeats(tool, sequence, listing["dumps"], found.dumps)
    return TokenDumps(dumps, sequence, count, continued_step)


def _with_repeats(tool: _Tool, sequence: int, listed: list[Line], exported: list[TokenDump]) -> list[TokenDump]:
    """An export has only a step's last dump. A recording has the others too, and their positions may differ."""
    lines = [line for line in listed if line.get("kind") == "inputs"]
    last = {(dump.step, dump.name): dump for dump in exported}
    totals, seen, dumps = Counter(line["path"] for line in lines), Counter[str](), []
    for line in lines:
        path, axis = line["path"], token_axis(line)
        dump = TokenDump(line["step"], axis.first_position if axis else None, None, REPLACED, path.rpartition("/")[2])
        seen[path] += 1
        if seen[path] == totals[path]:
            dump = last.get((dump.step, dump.name)) or replace(dump, loss="they are damaged")
        elif axis and line["stored"] == "data":
            values = tool("show", sequence, path, f"--repeat={seen[path] - 1}")["values"]
            dump = replace(dump, tokens=without_padding(values, axis))
        dumps.append(dump)
    return dumps


def _without_counted_positions(found: TokenDumps) -> TokenDumps:
    """For a described dump the tool counts from the first step that it sees, which would hide a late start."""
    end = 0
    for dump in found.dumps:
        if dump.position not in (None, end) or dump.name == EARLIER:
            return found
        end += len(dump.tokens or ())
    return replace(found, dumps=[replace(dump, position=None) for dump in found.dumps])
