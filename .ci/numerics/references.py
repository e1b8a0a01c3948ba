"""Writes what other implementations make of seeded bytes, for tests/ggml_references.rs to compare.

Usage: references.py LIBGGML_BASE OUT

OUT/types.txt has a line of `id name elements bytes` for each of libggml's types. Each
OUT/<dtype>.<source>.bytes has its decoded elements beside it, in <dtype>.<source>.f32.
"""

import ctypes
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

BLOCKS = 512
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Case = tuple[str, str, Bytes, Floats]


class Traits(ctypes.Structure):
    """The start of `struct ggml_type_traits`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("elements", ctypes.c_int64),
        ("interleave", ctypes.c_int64),
        ("bytes", ctypes.c_size_t),
        ("is_quantized", ctypes.c_bool),
    )


def ggml_types(library: ctypes.CDLL, header: Path) -> dict[int, Traits]:
    """The types that are still in use, by id."""
    count = int(header.read_text().split("GGML_TYPE_COUNT")[1].split("=")[1].split(",")[0])
    library.ggml_get_type_traits.restype = ctypes.POINTER(Traits)
    every = {type_id: library.ggml_get_type_traits(type_id).contents for type_id in range(count)}
    return {type_id: traits for type_id, traits in every.items() if traits.elements > 0}


def block_cases(library: ctypes.CDLL, type_id: int, traits: Traits) -> Iterator[Case]:
    """Random bytes reach every bit of a layout, and scales that are subnormal, infinite or NaN."""
    name = traits.name.decode()
    dtype = "f8e4m3" if name == "f8_e4m3" else f"ggml_{name.lower()}"
    data = np.random.default_rng(type_id).integers(0, 256, BLOCKS * traits.bytes, dtype=np.uint8)
    values = np.empty(BLOCKS * traits.elements, np.float32)
    pointers = ctypes.c_void_p(data.ctypes.data), ctypes.c_void_p(values.ctypes.data)
    if name == "q8_1":
        # Neither decodes this type, so libggml encodes whole numbers that it can hold exactly.
        values[:] = np.random.default_rng(type_id).integers(-127, 128, values.size)
        values[:: traits.elements] = 127
        values /= 4
        library.quantize_row_q8_1_ref(*reversed(pointers), ctypes.c_int64(values.size))
    else:
        getattr(library, f"dequantize_row_{name}")(*pointers, ctypes.c_int64(values.size))
    yield dtype, "libggml", data, values
    try:
        yield dtype, "gguf", data, gguf.dequantize(data, gguf.GGMLQuantizationType(type_id))
    except (NotImplementedError, ValueError):
        print(f"gguf does not decode {name}")


def plain_cases() -> Iterator[Case]:
    """Every bit pattern of the types that Rust has no name for."""
    halves, octets = np.arange(1 << 16, dtype="<u2"), np.arange(1 << 8, dtype=np.uint8)
    yield "f16", "numpy", halves.view(np.uint8), halves.view(np.float16).astype(np.float32)
    yield "bf16", "ml_dtypes", halves.view(np.uint8), halves.view(ml_dtypes.bfloat16).astype(np.float32)
    yield "f8e4m3", "ml_dtypes", octets, octets.view(ml_dtypes.float8_e4m3fn).astype(np.float32)
    yield "f8e5m2", "ml_dtypes", octets, octets.view(ml_dtypes.float8_e5m2).astype(np.float32)
    for name, dtype in {
        "i4": ml_dtypes.int4,
        "u4": ml_dtypes.uint4,
        "i2": ml_dtypes.int2,
        "u2": ml_dtypes.uint2,
    }.items():
        # ml_dtypes gives each element a byte of its own.
        bits = int(name[1])
        fields = (octets[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)) & np.uint8((1 << bits) - 1)
        yield name, "ml_dtypes", octets, fields.view(dtype).astype(np.float32)


def main() -> None:
    library_path, out = Path(sys.argv[1]), Path(sys.argv[2])
    library = ctypes.CDLL(str(library_path))
    types = ggml_types(library, library_path.parent.parent / "include/ggml.h")
    lines = [f"{type_id} {t.name.decode().lower()} {t.elements} {t.bytes}\n" for type_id, t in types.items()]
    (out / "types.txt").write_text("".join(lines))
    with np.errstate(all="ignore"):
        cases = list(plain_cases())
        for type_id, traits in types.items():
            if traits.is_quantized or traits.name == b"f8_e4m3":
                cases.extend(block_cases(library, type_id, traits))
    for dtype, source, data, values in cases:
        data.tofile(out / f"{dtype}.{source}.bytes")
        values.tofile(out / f"{dtype}.{source}.f32")


if __name__ == "__main__":
    main()
