"""Writes a run as a tree, in the layout of docs/formats.md."""

import json
import os
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from types import TracebackType
from typing import Literal, Self

import numpy as np
import torch

from llmdump._run import StrPath

from ._errors import LlmdumpError

TREE_VERSION = 1

Kind = Literal["inputs", "chunk_output", "cache", "response"]

_FOLDERS: dict[Kind, str] = {
    "inputs": "inference/{step}",
    "chunk_output": "inference/{step}/chunk_{chunk}",
    "cache": "inference/{step}/chunk_{chunk}/cache_outputs",
    "response": "inference/{step}/response",
}
_NUMPY_DTYPES = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.float16: "f16",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int16: "i16",
    torch.int8: "i8",
    torch.uint64: "u64",
    torch.uint32: "u32",
    torch.uint16: "u16",
    torch.uint8: "u8",
    torch.bool: "bool",
}
_RAW_DTYPES = {torch.bfloat16: "bf16", torch.float8_e4m3fn: "f8e4m3", torch.float8_e5m2: "f8e5m2"}
DTYPES = _NUMPY_DTYPES | _RAW_DTYPES


@dataclass(frozen=True)
class TokenAxis:
    """The axis that runs over tokens. `first_position` is that of the first token after the padding."""

    axis: int
    first_position: int
    padding_before: int = 0
    padding_after: int = 0


def require_unused(folder: Path) -> None:
    if os.path.lexists(folder) and not (folder.is_dir() and next(folder.iterdir(), None) is None):
        raise LlmdumpError(f"{folder} exists and is not an empty folder; nothing is ever overwritten")


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Tree:
    """A new run in an empty or missing folder. Leaving its `with` block without an exception marks it as whole."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)
        require_unused(self.folder)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.folder / "meta").mkdir(mode=0o700)
        self._index = open(self.folder / "meta/index.jsonl", "xb", opener=_open_private)  # noqa: SIM115
        self._append(
            llmdump="tree",
            version=TREE_VERSION,
            id=f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}",
            started_ms=time.time_ns() // 1_000_000,
            pid=os.getpid(),
            process=Path(sys.argv[0]).name,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._index:
            if error is None:
                self._append(end=True)

    def set_fact(self, key: str, value: str | int) -> None:
        """Says something about the whole run."""
        self._append(fact=key, value=str(value))

    def dump(
        self, kind: Kind, name: str, tensor: torch.Tensor, *, step: int, chunk: int = 0, tokens: TokenAxis | None = None
    ) -> None:
        """Stores a tensor in its own dtype. A name can be used once in each place."""
        if kind not in _FOLDERS:
            raise LlmdumpError(f"the kind {kind!r} is not one of {', '.join(_FOLDERS)}")
        numbers = step, chunk, tokens.first_position if tokens else 0
        if not all(isinstance(number, int) and number >= 0 for number in numbers):
            raise LlmdumpError(f"the step, chunk and position of {name} must be integers from 0")
        if tensor.dtype not in DTYPES:
            raise LlmdumpError(f"{name} is {tensor.dtype}, which a tree cannot hold")
        if {"", ".", ".."} & set(name.split("/")) or {"\\", "\0"} & set(name):
            raise LlmdumpError(f"the name {name!r} is empty or would leave its folder")
        is_raw = tensor.dtype in _RAW_DTYPES
        file = f"{_FOLDERS[kind].format(step=step, chunk=chunk)}/{name}.{'bin' if is_raw else 'npy'}"
        if (self.folder / file).exists():
            raise LlmdumpError(f"{file} was dumped already; each call needs a step of its own")
        for parent in reversed(Path(file).parents):
            (self.folder / parent).mkdir(mode=0o700, exist_ok=True)

        values = tensor.detach().cpu().contiguous()
        with open(self.folder / file, "xb", opener=_open_private) as stream:
            if is_raw:
                values.reshape(-1).view(torch.uint8).numpy().tofile(stream)
            else:
                np.save(stream, values.numpy())
            length = stream.tell()
        self._append(
            dump=name,
            kind=kind,
            sequence=0,
            step=step,
            chunk=chunk if kind in ("chunk_output", "cache") else None,
            form="tensor",
            dtype=DTYPES[tensor.dtype],
            shape=list(tensor.shape),
            file=file,
            bytes=length,
            tokens=asdict(tokens) if tokens else None,
        )

    def _append(self, **fields: object) -> None:
        present = {key: value for key, value in fields.items() if value is not None}
        self._index.write(json.dumps(present, separators=(",", ":")).encode() + b"\n")
        self._index.flush()
