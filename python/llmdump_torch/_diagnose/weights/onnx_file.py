"""The weights in an ONNX graph, each under the name of what it is for."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from ..._errors import LlmdumpError
from ..original import f32_copy

_FLOATS = {onnx.TensorProto.FLOAT: "F32", onnx.TensorProto.FLOAT16: "F16", onnx.TensorProto.BFLOAT16: "BF16"}
_NIBBLES = (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)
_PRODUCTS = ("MatMul", "MatMulNBits")
_LOOKUPS = ("Gather", "GatherBlockQuantized")


@dataclass(frozen=True)
class OnnxTensor:
    # The initializer's.
    name: str
    type: str
    # A matrix is [outputs, inputs], as in PyTorch.
    shape: tuple[int, ...]
    read: Callable[[slice], torch.Tensor]

    def part(self, start: int, count: int) -> "OnnxTensor":
        """Some rows, such as the keys' in a matrix for queries, keys and values."""

        def read(rows: slice) -> torch.Tensor:
            first, stop, _ = rows.indices(count)
            return self.read(slice(start + first, start + stop))

        return OnnxTensor(f"{self.name}[{start}:{start + count}]", self.type, (count, *self.shape[1:]), read)


def _unpack(packed: NDArray[np.uint8], bits: int) -> NDArray[np.uint8]:
    """Along the last axis, the lowest bits first."""
    levels = (packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & np.uint8((1 << bits) - 1)
    return levels.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits)


class OnnxFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            graph = onnx.load(path, "protobuf", load_external_data=False).graph
        except OSError as error:
            raise LlmdumpError(f"cannot read {path}: {error.strerror}") from error
        except DecodeError as error:
            raise LlmdumpError(f"{path} is no ONNX model, or is cut short; copy it again") from error
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._makers = {output: node for node in graph.node for output in node.output}
        # By names such as `model.layers.0.attn.o_proj.weight`. Exporters name a matrix's node, if not its initializer.
        self.tensors: dict[str, OnnxTensor] = {}
        # The vectors that a norm's own operator multiplies by.
        self.norm_scales = {name for node in graph.node if "Normalization" in node.op_type for name in node.input}
        try:
            self.tensors = {name: self._floats(name) for name in self._stored if self._is_vector(name)}
            for node in graph.node:
                self.tensors.update(self._weights_of(node))
        except (KeyError, IndexError, ValueError, ZeroDivisionError) as error:
            raise LlmdumpError(f"{path} has weights that do not fit their node ({error}); export it again") from error

    def _is_vector(self, name: str) -> bool:
        return name in self._stored and len(self._stored[name].dims) == 1 and self._stored[name].data_type in _FLOATS

    def _weights_of(self, node: Any) -> Iterator[tuple[str, OnnxTensor]]:
        if node.op_type == "Add":
            for bias, product in (node.input, reversed(node.input)):
                if self._is_vector(bias) and product in self._makers and self._makers[product].op_type in _PRODUCTS:
                    yield f"{_owner(self._makers[product])}.bias", self._floats(bias)
        if node.op_type not in (*_PRODUCTS, *_LOOKUPS):
            return
        source, is_transposed = node.input[node.op_type in _PRODUCTS], node.op_type == "MatMul"
        # A tied table is the head's matrix in another shape.
        if source in self._makers and self._makers[source].op_type in ("Reshape", "Transpose"):
            is_transposed ^= self._makers[source].op_type == "Transpose"
            source = self._makers[source].input[0]
        if source not in self._stored or len(self._stored[source].dims) < 2:
            return
        if node.op_type in ("MatMulNBits", "GatherBlockQuantized"):
            yield f"{_owner(node)}.weight", self._blocks(node, source)
            if bias := "".join(node.input[5:6]):
                yield f"{_owner(node)}.bias", self._floats(bias)
        elif self._stored[source].data_type in _FLOATS:
            yield f"{_owner(node)}.weight", self._floats(source, is_transposed=is_transposed)

    def _bytes(self, name: str) -> NDArray[np.uint8]:
        """Mapped anew for each read, as pages that stay mapped count as memory in use."""
        tensor = self._stored[name]
        if not tensor.external_data:
            return np.frombuffer(
                tensor.raw_data or onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor)).raw_data, np.uint8
            )
        where = {entry.key: entry.value for entry in tensor.external_data}
        file, start = self._path.parent / where["location"], int(where.get("offset", 0))
        if Path(where["location"]).is_absolute() or ".." in Path(where["location"]).parts:
            raise LlmdumpError(f"{self._path} keeps {name} outside its folder, in {where['location']}")
        try:
            size = file.stat().st_size
            end = start + int(where.get("length", size - start))
            if size < end:
                raise LlmdumpError(f"{file} is cut short: it has {size:,} bytes of at least {end:,}; copy it again")
            return np.memmap(file, np.uint8, "r", start, (end - start,))
        except OSError as error:
            raise LlmdumpError(f"cannot read {file}, which holds the weights: {error.strerror}") from error

    def _array(self, name: str, *shape: int) -> NDArray[Any]:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(self._stored[name].data_type)
        return self._bytes(name).view(np.uint8 if self._stored[name].data_type in _NIBBLES else dtype).reshape(shape)

    def _floats(self, name: str, *, is_transposed: bool = False) -> OnnxTensor:
        dims = tuple(self._stored[name].dims)

        def read(rows: slice) -> torch.Tensor:
            values = self._array(name, *dims)
            return f32_copy(torch.from_numpy((values.T if is_transposed else values)[rows].astype(np.float32)))

        read(slice(0))
        return OnnxTensor(name, _FLOATS[self._stored[name].data_type], dims[::-1] if is_transposed else dims, read)

    def _blocks(self, node: Any, name: str) -> OnnxTensor:
        """Integers with a scale, and perhaps a zero point, for each block of a row."""
        options = {attribute.name: attribute.i for attribute in node.attribute}
        scales, zero_points, groups = [*node.input, "", ""][2:5]
        is_by_row = options.get("gather_axis", 0) == 0 and options.get("quantize_axis", 1) in (1, -1)
        if groups or options.get("weight_prepacked") or not is_by_row:
            raise LlmdumpError(
                f"{self._path} holds {name} in an order of its own, which is not read; leave out --weights"
            )
        bits, block, count = options.get("bits", 4), options.get("block_size", 128), self._stored[name].dims[0]
        width = options.get("K", self._array(name, count, -1).shape[1] * 8 // bits)
        data_type = self._stored[name].data_type
        # A signed type counts from 0, and so does uint4. Bytes count from their middle.
        flip = 8 if data_type == onnx.TensorProto.INT4 else 0
        usual_zero = 0 if data_type == onnx.TensorProto.UINT4 else 1 << (bits - 1)
        blocks = -(-width // block)

        def zeros(rows: slice) -> NDArray[Any]:
            if self._stored[zero_points].data_type in _FLOATS:
                return self._array(zero_points, count, blocks)[rows].astype(np.float32)
            if data_type in _NIBBLES:
                return _unpack(self._bytes(zero_points), 4)[: count * blocks].reshape(count, blocks)[rows] ^ flip
            return _unpack(self._array(zero_points, count, -1)[rows], bits)[:, :blocks]

        def read(rows: slice) -> torch.Tensor:
            spread = partial(np.repeat, repeats=block, axis=1)
            values = (_unpack(self._array(name, count, -1)[rows], bits)[:, :width] ^ flip).astype(np.float32)
            values -= spread(zeros(rows))[:, :width] if zero_points else usual_zero
            values *= spread(self._array(scales, count, blocks)[rows].astype(np.float32))[:, :width]
            return torch.from_numpy(values)

        read(slice(0))
        return OnnxTensor(name, f"INT{bits}_{block}", (count, width), read)


def _owner(node: Any) -> str:
    """`/model/layers.0/attn/o_proj/MatMul_Q4` gives `model.layers.0.attn.o_proj`."""
    return re.sub(r"/[^/]*$", "", node.name).strip("/").replace("/", ".")


def narrowed(tensor: OnnxTensor, width: int) -> OnnxTensor:
    """Without the columns that fill up a row's last block."""
    return replace(tensor, shape=(tensor.shape[0], width), read=lambda rows: tensor.read(rows)[:, :width])
