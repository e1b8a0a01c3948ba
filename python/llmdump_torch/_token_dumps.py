"""Finds a tree's `input_tokens` dumps, as they were stored."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ._errors import LlmdumpError
from ._tree import TREE_VERSION, TokenAxis

NAME = "input_tokens"
# All the tokens before its step, from a runtime that knows that it skipped some steps.
EARLIER = "earlier_tokens"
REPLACED = "a later dump of that step replaced them"

Line = dict[str, Any]


class RawTokensError(LlmdumpError):
    """Only a description says what they hold."""


@dataclass(frozen=True)
class TokenDump:
    """`tokens` is without padding. It is None where the data is gone, and `loss` then says why."""

    step: int
    position: int | None
    tokens: tuple[int, ...] | None
    loss: str = ""
    name: str = NAME


@dataclass(frozen=True)
class TokenDumps:
    """Those of one sequence, in the order in which they were made."""

    dumps: list[TokenDump]
    sequence: int = 0
    sequence_count: int = 1
    # The step at which the sequence began, if the process kept counting from the one before.
    continued_step: int = 0


def read_tree(run: Path, sequence: int | None) -> TokenDumps:
    if (run / "meta/index.jsonl").is_file():
        return _read_indexed_tree(run, sequence)
    if (run / "inference").is_dir():
        _choose_sequence([0], sequence)
        return _read_plain_tree(run)
    raise LlmdumpError(f"{run} is not a run: it has no meta/index.jsonl, recording.llmdump or inference/")


def _choose_sequence(present: list[int], wanted: int | None) -> int:
    if wanted is not None and wanted not in present:
        raise LlmdumpError(f"the run has no sequence {wanted}; it has {', '.join(map(str, present))}")
    return max(present) if wanted is None else wanted


def _read_values(file: Path) -> list[int]:
    try:
        if file.suffix == ".txt":
            text = file.read_text(encoding="utf-8-sig").strip()
            if not re.fullmatch(r"\{[^{}]*\}|[^{},]+", text):
                raise ValueError("it is not a whole list, such as {1, 2, 3}")
            return [int(item) for item in text.strip("{}").split(",")] if text.strip("{} ") else []
        if file.suffix != ".npy":
            raise RawTokensError(f"the run's {NAME} are raw bytes; give their dtype with --describe")
        array = np.load(file)
        if array.dtype.kind not in "iu":
            raise ValueError(f"it holds {array.dtype}, not integers")
        if sum(size > 1 for size in array.shape) > 1:
            raise ValueError(f"its shape {list(array.shape)} is a batch, and a reference follows one sequence")
        return [int(token) for token in array.flat]
    except (OSError, ValueError, EOFError) as error:
        raise LlmdumpError(f"cannot read tokens from {file}: {error}") from error


def _read_plain_tree(run: Path) -> TokenDumps:
    dumps = []
    folders = [folder for folder in (run / "inference").iterdir() if folder.name.isdecimal()]
    for folder in sorted(folders, key=lambda folder: int(folder.name)):
        files = [folder / f"{NAME}.{suffix}" for suffix in ("txt", "npy", "bin")]
        if file := next(filter(Path.is_file, files), None):
            dumps.append(TokenDump(int(folder.name), None, tuple(_read_values(file))))
    return TokenDumps(dumps)


def _whole_lines(file: Path) -> Iterator[Line]:
    with file.open("rb") as stream:
        for text in stream:
            try:
                line = json.loads(text)
            except (ValueError, RecursionError):
                continue
            # What follows the last newline is torn.
            if isinstance(line, dict) and text.endswith(b"\n"):
                yield line


def _read_index(file: Path) -> list[Line]:
    """The dumps that tell of tokens. A run may have millions of others, which repeat their step's shapes."""
    lines = _whole_lines(file)
    head = next(lines, {})
    if head.get("llmdump") != "tree":
        raise LlmdumpError(f"{file} is empty, or is not the index of a tree")
    if head.get("version") != TREE_VERSION:
        raise LlmdumpError(f"{file} has version {head.get('version')}; this package reads {TREE_VERSION}")
    kept, seen, place = [], set[str](), None
    for line in (line for line in lines if "dump" in line):
        if line["dump"] in (NAME, EARLIER) or place != (line.get("sequence"), line.get("step")):
            place = line.get("sequence"), line.get("step")
            seen.clear()
        if (layout := repr([line.get(key) for key in ("kind", "shape", "tokens")])) not in seen:
            kept.append(line)
            seen.add(layout)
    return kept


def token_axis(line: Line) -> TokenAxis | None:
    if not (tokens := line.get("tokens")):
        return None
    keys = ("axis", "first_position", "padding_before", "padding_after")
    return TokenAxis(*(int(tokens.get(key, 0)) for key in keys))


def _borrowed_token_axis(lines: list[Line], at: int) -> TokenAxis | None:
    """A list has no token axis, but a tensor of its step with a row for each of its tokens may."""
    count = int(np.prod(lines[at]["shape"]))
    for index in range(at + 1, len(lines)):
        line = lines[index]
        if line["dump"] == NAME or line.get("step") != lines[at]["step"]:
            break
        if (axis := token_axis(line)) and line["kind"] in ("inputs", "chunk_output"):
            rows = line["shape"][axis.axis]
            if rows - axis.padding_before - axis.padding_after == count:
                return TokenAxis(0, axis.first_position)
            if rows == count:
                return axis
    return None


def without_padding(values: list[int], axis: TokenAxis | None) -> tuple[int, ...]:
    return tuple(values[axis.padding_before : max(0, len(values) - axis.padding_after)] if axis else values)


def _read_dump(run: Path, line: Line, axis: TokenAxis | None, replaced: bool) -> TokenDump:
    step, position = int(line["step"]), axis.first_position if axis else None
    if "file" not in line:
        return TokenDump(step, position, None, "only a summary of them was stored")
    if replaced:
        return TokenDump(step, position, None, REPLACED)
    file = run / line["file"]
    if not file.resolve().is_relative_to(run.resolve()):
        raise LlmdumpError(f"the index names {line['file']!r}, which is outside the run")
    if not file.is_file() or file.stat().st_size != line["bytes"]:
        return TokenDump(step, position, None, "their file is missing or damaged")
    return TokenDump(step, position, without_padding(_read_values(file), axis))


def _read_indexed_tree(run: Path, wanted: int | None) -> TokenDumps:
    index = run / "meta/index.jsonl"
    every_line = _read_index(index)
    try:
        present = sorted({line["sequence"] for line in every_line}) or [0]
        sequence = _choose_sequence(present, wanted)
        newest = {line.get("file"): line for line in every_line}
        lines = [line for line in every_line if line["sequence"] == sequence]
        dumps = []
        for at, line in enumerate(lines):
            if line["dump"] in (NAME, EARLIER) and line["kind"] == "inputs":
                axis = token_axis(line) or (
                    _borrowed_token_axis(lines, at) if line["dump"] == NAME else TokenAxis(0, 0)
                )
                dump = _read_dump(run, line, axis, replaced=newest[line.get("file")] is not line)
                dumps.append(replace(dump, name=line["dump"]))
        earlier = [line["step"] for line in every_line if line["sequence"] == sequence - 1 and "step" in line]
        return TokenDumps(dumps, sequence, len(present), earlier[-1] + 1 if earlier else 0)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise LlmdumpError(f"{index} is damaged: {error!r}") from error
