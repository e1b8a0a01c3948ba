"""The tool against NumPy, safetensors and gguf. LLMDUMP names the binary."""

import json
import os
import random
import subprocess
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

DTYPES = ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]
SHAPES = [(), (0,), (3, 0, 2), (5,), (2, 3, 4)]


@pytest.fixture
def step(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "run/inference/0"
    folder.mkdir(parents=True)
    return folder


def llmdump(*arguments, code=0):
    done = subprocess.run([os.environ["LLMDUMP"], *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stderr
    return done.stdout + (done.stderr if code else "")


def show(*arguments):
    return json.loads(llmdump("show", "run", *arguments, "--json"))


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype.newbyteorder("="), expected.shape)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_what_numpy_writes_comes_back_from_every_export(step, version):
    rng = np.random.default_rng(1)
    arrays = [
        np.array(rng.uniform(0, 100, shape), dtype=np.dtype(dtype).newbyteorder(endian), order=order)
        for dtype in DTYPES
        for shape in SHAPES
        for endian in "<>"
        for order in "CF"
    ]
    for number, array in enumerate(arrays):
        with (step / f"{number}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version)
    for target in ["npy", "tree", "safetensors"]:
        llmdump("export", "run", "--to", target, "--out", target)
    tensors = safetensors.numpy.load_file("safetensors")
    assert len(tensors) == len(arrays)
    for number, array in enumerate(arrays):
        assert_same(np.load(f"npy/inference/0/{number}.npy"), array)
        assert_same(np.load(f"tree/inference/0/{number}.npy"), array)
        assert_same(tensors[f"inference/0/{number}"], array)


def test_a_tensor_too_large_for_the_heap_is_converted_too(step):
    array = np.asfortranarray(np.arange(1500 * 1500, dtype=">f8").reshape(1500, 1500))
    np.save(step / "x.npy", array)
    llmdump("export", "run", "x", "--to", "npy", "--out", "x.npy")
    assert_same(np.load("x.npy"), array)


@pytest.mark.parametrize("array", [np.zeros(2, "c8"), np.zeros(2, [("a", "f4")]), np.array(["a"]), np.array([{}])])
def test_other_dtypes_are_refused_by_name(step, array):
    np.save(step / "x.npy", array)
    assert "not supported" in llmdump("show", "run", "x", code=2)


def test_slices_and_statistics_are_numpy_s(step):
    array = np.random.default_rng(2).normal(size=(4, 5, 6)).astype("f4")
    np.save(step / "x.npy", array)
    rng = random.Random(3)

    def item():
        start, stop = (rng.choice([None, None, *range(-8, 9)]) for _ in range(2))
        return rng.randrange(-4, 4) if rng.random() < 0.3 else slice(start, stop, rng.choice([None, 2, -1, -3]))

    def text(part):
        if isinstance(part, slice):
            return ":".join("" if bound is None else str(bound) for bound in (part.start, part.stop, part.step))
        return "..." if part is ... else str(part)

    for _ in range(150):
        index = [item() for _ in range(rng.randint(1, 3))]
        if rng.random() < 0.3:
            index.insert(rng.randint(0, len(index)), ...)
        expected = np.asarray(array[tuple(index)], "f8")
        shown = show("x", "--slice", ", ".join(map(text, index)))
        assert_same(np.array(shown["values"], "f8").reshape(shown["values_shape"]), expected)
        if expected.size:
            assert array[tuple(shown["max_at"])] == shown["statistics"]["max"] == expected.max()
            assert shown["statistics"]["rms"] == pytest.approx(np.sqrt(np.mean(expected**2)))
        if expected.size > 1:
            assert [row["count"] for row in shown["histogram"]] == list(np.histogram(expected, 12)[0])


@pytest.mark.parametrize("name", ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"])
def test_ggml_blocks_are_dequantized_as_gguf_does(step, name):
    kind = gguf.GGMLQuantizationType[name]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(4).integers(0, 256, (9, 5 * size), "u1")
    blocks.tofile(step / "x.bin")
    (step / "../../describe.toml").write_text(f'[[tensor]]\nname = "x"\ndtype = "{name}"\nshape = [-1, {5 * elements}]')
    llmdump("export", "run", "x", "--to", "npy", "--out", "real.npy")
    llmdump("export", "run", "--to", "safetensors", "--out", "raw", "--raw")
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, kind)
    assert_same(np.load("real.npy"), expected)
    assert_same(safetensors.numpy.load_file("raw")["inference/0/x"], blocks)
    llmdump("export", "raw", "x", "--to", "npy", "--out", "again.npy")
    assert_same(np.load("again.npy"), expected)


@pytest.mark.parametrize(
    ("name", "dtype", "stored_as"),
    [
        ("bfloat16", ml_dtypes.bfloat16, "BF16"),
        ("f8e4m3", ml_dtypes.float8_e4m3fn, "F8_E4M3"),
        ("f8e5m2", ml_dtypes.float8_e5m2, "F8_E5M2"),
    ],
)
def test_floats_that_numpy_lacks_widen_in_npy_and_stay_in_safetensors(step, name, dtype, stored_as):
    array = np.linspace(-9, 9, 50).astype(dtype)
    (step / "x.bin").write_bytes(array.tobytes())
    (step / "../../describe.toml").write_text(f'[[tensor]]\nname = "x"\ndtype = "{name}"')
    llmdump("export", "run", "x", "--to", "npy", "--out", "x.npy")
    assert_same(np.load("x.npy"), array.astype("f4"))
    llmdump("export", "run", "--to", "safetensors", "--out", "x.safetensors")
    [(_, tensor)] = safetensors.deserialize(Path("x.safetensors").read_bytes())
    assert (tensor["dtype"], bytes(tensor["data"])) == (stored_as, array.tobytes())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_is_one_dump_or_a_folder_of_them(step, save):
    first, second = np.arange(6, dtype="f4").reshape(2, 3), np.arange(6, dtype=">i2").reshape(3, 2).T
    (step / "layer_0").mkdir()
    save(step / "layer_0/output.npz", first)
    save(step / "layer_1.npz", output=second, inner=first)
    llmdump("export", "run", "--to", "npy", "--out", "arrays")
    for path, expected in [("chunk_0/output", first), ("chunk_1/output", second), ("chunk_1/inner", first)]:
        assert_same(np.load(f"arrays/inference/0/{path}.npy"), expected)

    save(step / "pickled.npz", np.array([{}], dtype=object))
    assert "dtype |O is not supported" in llmdump("verify", "run", code=1)


def test_a_flipped_bit_in_an_npz_is_damage(step):
    np.savez(step / "x.npz", np.full(4, 1.5))
    saved = (step / "x.npz").read_bytes()
    (step / "x.npz").write_bytes(saved.replace(np.float64(1.5).tobytes(), np.float64(1.75).tobytes(), 1))
    assert "checksum" in llmdump("verify", "run", code=1)


def test_tokens_as_numpy_saves_and_prints_them(step):
    tokens, path = np.arange(1000, 1040), step / "input_tokens.txt"
    for array, options in [(tokens, {}), (tokens[None], {"delimiter": ","}), (tokens, {"fmt": "%d", "header": "id"})]:
        np.savetxt(path, array, **options)
        assert show("input_tokens")["values"] == tokens.tolist()
    for text in [str(tokens), repr(tokens[None].astype("i4")), str(list(tokens))]:
        path.write_text(text)
        assert show("input_tokens")["values"] == tokens.tolist()
