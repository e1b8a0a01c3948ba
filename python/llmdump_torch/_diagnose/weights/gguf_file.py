"""A GGUF file's settings and tensors, as they are stored."""

import math
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType, GGUFValueType
from numpy.typing import NDArray

from ..._errors import LlmdumpError
from ..original import f32_copy

_FLOATS = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
# The `gguf` package is released later than llama.cpp, and lacks this.
_NEWER_NAMES = {42: "Q2_0"}
_SIZES = {kind.name: sizes for kind, sizes in gguf.GGML_QUANT_SIZES.items()} | {"Q2_0": (64, 18)}
# The decoders make several passes over what they are given, so give them what fits in the processor's cache.
_VALUES_AT_ONCE = 1 << 17


def decode(data: NDArray[np.uint8], type_name: str) -> torch.Tensor:
    """The values of whole blocks, flat."""
    if type_name in _FLOATS:
        return f32_copy(torch.from_numpy(data).view(_FLOATS[type_name]))
    block_values, block_bytes = _SIZES[type_name]
    blocks = data.reshape(-1, block_bytes)
    if type_name == "Q2_0":
        codes = (blocks[:, 2:, None] >> np.arange(0, 8, 2, dtype=np.uint8) & 3).reshape(len(blocks), -1)
        return torch.from_numpy((codes - np.float32(1)) * blocks[:, :2].copy().view(np.float16)).flatten()
    kind = GGMLQuantizationType[type_name]
    values = np.empty((len(blocks), block_values), np.float32)
    step = _VALUES_AT_ONCE // block_values
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, len(blocks), step):
            values[start : start + step].ravel()[:] = gguf.dequantize(blocks[start : start + step].ravel(), kind)
    return torch.from_numpy(values).flatten()


def block_size(type_name: str) -> int:
    return _SIZES[type_name][0]


def byte_count(value_count: int, type_name: str) -> int:
    block_values, block_bytes = _SIZES[type_name]
    return value_count // block_values * block_bytes


@dataclass(frozen=True)
class GgufTensor:
    name: str
    type: str
    # Slowest axis first, as in PyTorch.
    shape: tuple[int, ...]
    file: Path
    offset: int

    @property
    def size(self) -> int:
        return byte_count(math.prod(self.shape), self.type)

    def read(self, rows: slice = slice(None)) -> torch.Tensor:
        """`rows` are of the first axis. They are read, as pages that stay mapped count as memory in use."""
        start, stop, _ = rows.indices(self.shape[0])
        count, row_bytes = max(stop - start, 0), self.size // self.shape[0]
        if len(self.shape) == 1:
            return decode(self._bytes(0, self.size), self.type)[rows]
        if count == 0:
            return torch.empty(0, *self.shape[1:])
        return decode(self._bytes(start * row_bytes, count * row_bytes), self.type).view(count, *self.shape[1:])

    def _bytes(self, start: int, count: int) -> NDArray[np.uint8]:
        data = np.fromfile(self.file, np.uint8, count, offset=self.offset + start)
        if len(data) < count:
            raise LlmdumpError(f"{self.file} was cut short while it was read; try again")
        return data


class _Header(gguf.GGUFReader):
    """GGUFReader makes two arrays for each token of the vocabulary, which takes seconds, and maps every tensor."""

    def __init__(self, path: Path) -> None:
        self.arrays: dict[int, list[Any]] = {}
        self.tensor_fields: list[gguf.ReaderField] = []
        super().__init__(path)

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type != GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        data = self.data.data
        item_type, count = struct.unpack_from("<IQ", data, orig_offs)
        end = orig_offs + 12
        items = []
        if item_type == GGUFValueType.STRING:
            for _ in range(count):
                start = end + 8
                end = start + struct.unpack_from("<Q", data, end)[0]
                items.append(str(data[start:end], "utf-8", "replace"))
        else:
            numbers = self._get(end, self.gguf_scalar_to_np[item_type], count)
            items, end = numbers.tolist(), end + numbers.nbytes
        self.arrays[orig_offs] = items
        return end - orig_offs, [np.array([orig_offs])], [0], [GGUFValueType.ARRAY]

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        self.tensor_fields = fields

    def settings(self) -> dict[str, Any]:
        return {
            key: self.arrays[int(field.parts[-1][0])] if field.types[0] == GGUFValueType.ARRAY else field.contents()
            for key, field in self.fields.items()
        }


def _type_name(path: Path, tensor: str, code: int) -> str:
    name = next((kind.name for kind in GGMLQuantizationType if kind == code), _NEWER_NAMES.get(code))
    try:
        if name is not None:
            decode(np.zeros(byte_count(256, name), np.uint8), name)
            return name
    except NotImplementedError:
        pass
    raise LlmdumpError(
        f"{path} holds {tensor} in type {name or code}, which cannot be decoded; "
        "try `pip install --upgrade gguf`, or leave out --weights"
    )


def _read_part(path: Path) -> tuple[dict[str, Any], list[GgufTensor]]:
    try:
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise LlmdumpError(f"{path} is no GGUF file; give a GGUF file, an ONNX model or safetensors")
        header = _Header(path)
        settings = header.settings()
    except OSError as error:
        raise LlmdumpError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, IndexError, KeyError, OverflowError, struct.error) as error:
        raise LlmdumpError(f"the header of {path} is cut short or damaged; copy the file again") from error
    if header.byte_order == "S":
        raise LlmdumpError(f"{path} is big-endian; convert it with gguf-convert-endian")
    types: dict[int, str] = {}
    tensors = []
    for field in header.tensor_fields:
        *_, sizes, (code,), (offset,) = field.parts
        if code not in types:
            types[code] = _type_name(path, field.name, int(code))
        shape = tuple(reversed(sizes.tolist()))
        tensors.append(GgufTensor(field.name, types[code], shape, path, int(header.data_offset) + int(offset)))
    needed = max((tensor.offset + tensor.size for tensor in tensors), default=0)
    if len(header.data) < needed:
        raise LlmdumpError(f"{path} is cut short: it has {len(header.data):,} bytes of {needed:,}; copy it again")
    return settings, tensors


class GgufFile:
    """One file, or all the parts that llama-gguf-split made of it."""

    def __init__(self, path: Path) -> None:
        split = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", path.name)
        numbers = range(1, int(split[2]) + 1) if split else []
        paths = [path.with_name(f"{split[1]}-{number:05}-of-{split[2]}.gguf") for number in numbers if split]
        parts = [_read_part(part) for part in paths or [path]]
        self.settings = parts[0][0]
        self.tensors = {tensor.name: tensor for _, tensors in parts for tensor in tensors}
        self.architecture = str(self.settings.get("general.architecture"))

    def setting(self, key: str) -> Any:
        """One of the architecture's own, such as `rope.freq_base`, or None."""
        return self.settings.get(f"{self.architecture}.{key}")
