"""Reading a run."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._errors import LlmdumpError, NoSuchDumpError
from ._record import Record, parse

StrPath: TypeAlias = str | os.PathLike[str]
# Ids, a list of ids for each step, or what `--tokens` takes.
Tokens: TypeAlias = Iterable[int] | Iterable[Iterable[int]] | StrPath


@dataclass(frozen=True, kw_only=True, slots=True)
class Dump:
    """A dump without its values, which are `run[dump.path]`.

    The fields are keys of `llmdump ls --json`. An object of that JSON is a `dict` whose keys are attributes too, as in
    `dump.tokens.first_position`.

    Attributes:
        path: Such as `inference/3/chunk_7/output`. Where a name has several forms, it ends in `.npy`, `.bin` or `.txt`.
        name: Such as `output`.
        kind: `prompt`, `inputs`, `chunk_output`, `cache` or `response`.
        sequence: Which of the process's prompts it belongs to.
        step: None where its kind has none.
        chunk: None where its kind has none.
        stored: What the run holds of it: `data`, only a `summary`, or nothing, as a later dump `replaced` its file.
        form: What was dumped, such as a `tensor`, a `number` or `text`.
        dtype: The type that it is stored in, such as `f16`.
        shape: With any padding.
        quantization: How its integers stand for real values, or None.
        tokens: Its token axis, with the first position and the padding, or None.
        context: Its place in the runtime's source, or None.
        summary: The figures that the run stored of it, or None.
    """

    path: str
    name: str
    kind: str
    sequence: int
    step: int | None
    chunk: int | None
    stored: str
    form: str
    dtype: str | None
    shape: tuple[int, ...] | None
    quantization: Record | None
    tokens: Record | None
    context: Record | None
    summary: Record | None


class Run(Mapping[str, Any]):
    """One sequence of a run, as a read-only mapping from each dump's path to its values, in the order made.

    `open` makes one. Of a name that was dumped twice in one place, it has the last.
    """

    def __init__(self, path: Path, handle: _native.Handle) -> None:
        self._path = path
        self._handle = handle

    @property
    def path(self) -> Path:
        """What was opened."""
        return self._path

    @property
    def sequence(self) -> int:
        """Which of the process's prompts this is."""
        return self._handle.sequence

    @property
    def sequences(self) -> list[int]:
        """All the sequences of the run that have dumps."""
        return self._handle.sequences()

    @property
    def facts(self) -> dict[str, str]:
        """What the runtime said of the whole run, such as `model.path`."""
        return self._handle.facts()

    @property
    def drops(self) -> dict[str, int]:
        """How many dumps were lost, by cause."""
        return self._handle.drops()

    def dumps(
        self, *, steps: int | str | None = None, chunks: int | str | None = None, names: str | None = None
    ) -> list[Dump]:
        """The dumps in the order made, without their values.

        Args:
            steps: A number, or ranges such as "0,5-9".
            chunks: Likewise.
            names: Globs, such as "*,-cache_*". The last that matches decides, and `-` excludes.
        """
        indices = self._handle.select(_as_text(steps), _as_text(chunks), names)
        described = parse(self._handle.describe(indices))
        return [_dump(self._paths[index], keys) for index, keys in zip(indices, described, strict=True)]

    def __getitem__(self, path: str) -> Any:
        """Reads a dump's values, into a copy that you may change. The end of a path will do if only one dump has it.

        A tensor or a list is an array of its own dtype and shape, padding included, in which 4- and 2-bit integers
        take a byte each. One with a scale, in GGML's blocks, in bf16 or in fp8 gives its real values, as `float32`.
        A number is an array with no axes. Text is a `str`, with U+FFFD for what is not UTF-8. Raw bytes, and a dtype
        that cannot be decoded, are an array of `uint8`.

        Raises:
            LlmdumpError: If the run has only a summary of it. For a path that the run lacks, it is a `KeyError` too.
        """
        index = self._find(path)
        if index is None:
            raise NoSuchDumpError(f"{self._path} has no dump {path!r}")
        return self._handle.read(index)

    def __contains__(self, path: object) -> bool:
        try:
            return self._find(path) is not None
        except LlmdumpError:  # There are several.
            return True

    def __iter__(self) -> Iterator[str]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._handle)

    def __repr__(self) -> str:
        return f"<llmdump.Run {str(self._path)!r}, sequence {self.sequence}, {len(self)} dumps>"

    # A mapping's would read every dump. `diff` compares runs.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @cached_property
    def _indices(self) -> dict[str, int]:
        return dict(self._handle.paths())

    @cached_property
    def _paths(self) -> dict[int, str]:
        return {index: path for path, index in self._indices.items()}

    def _find(self, path: object) -> int | None:
        if not isinstance(path, str) or path != path.encode(errors="replace").decode():  # Names are UTF-8.
            return None
        return self._indices[path] if path in self._indices else self._handle.find(path)


def _as_text(numbers: int | str | None) -> str | None:
    return None if numbers is None else str(numbers)


def _dump(path: str, keys: Record) -> Dump:
    keys.update(path=path, shape=None if keys.shape is None else tuple(keys.shape))
    return Dump(**{field: keys[field] for field in Dump.__slots__})


def open(
    path: StrPath, *, sequence: int | None = None, describe: StrPath | None = None, tokens: Tokens | None = None
) -> Run:
    """Opens a run. Its dumps are read when they are asked for.

    Args:
        path: A dump folder, a recording or an exported safetensors file.
        sequence: Which prompt of the process to read, from 0. The default is the last.
        describe: A TOML file that names another tool's files, or gives raw dumps a dtype and shape. The default is
            the run's own `describe.toml`.
        tokens: For a run that has no `input_tokens`, the ids that were fed to the model, without padding: a list,
            a list for each step, a file that holds them, or text such as "1,2,3/4/5", where `/` parts the steps.
    """
    return Run(Path(path), _native.Handle(path, checked_sequence(sequence), describe, tokens_as_text(tokens)))


def tokens_as_text(tokens: Tokens | None) -> str | None:
    if tokens is None:
        return None
    if isinstance(tokens, str | os.PathLike):
        return os.fspath(tokens)
    items = [np.asarray(item).tolist() for item in tokens]
    return "/".join(map(str, items)) if items and isinstance(items[0], list) else str(items)


def checked_sequence(sequence: int | None) -> int | None:
    if sequence is not None and not 0 <= sequence < 1 << 32:
        raise LlmdumpError(f"there is no sequence {sequence}; they count from 0")
    return sequence
