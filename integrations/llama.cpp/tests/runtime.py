"""Runs llama.cpp through the driver, and reads what it dumped with nothing but NumPy and json."""

import functools
import json
import os
import re
import struct
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np

BUILD = Path(os.environ["LLMDUMP_LLAMA_BUILD"])
SMOLLM2 = Path(os.environ.get("SMOLLM2_GGUF", "SMOLLM2_GGUF is not set"))
STOCK = Path(os.environ["LLAMA_PREFIX"]) / "bin"
STATE_VERSION = int(re.search(r"STATE_SEQ_VERSION (\d+)", (STOCK / "../include/llama.h").resolve().read_text())[1])
PRELOAD = BUILD / "libllmdump-preload.so"
TEXT = "The capital of France is"
PROMPT = [504, 3575, 282, 4649, 314]


def environment(**variables):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("LLMDUMP_")}
    return inherited | {key: str(value) for key, value in variables.items()}


def run(*command, **variables):
    streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "errors": "replace"}
    return subprocess.run(command, env=environment(**variables), check=False, **streams)


def tool(*arguments):
    return subprocess.run([os.environ["LLMDUMP_TOOL"], *arguments], check=True, stdout=subprocess.PIPE).stdout


def diagnose(folder, *options):
    done = run(
        os.environ["LLMDUMP_TOOL"], "diagnose", folder, "HuggingFaceTB/SmolLM2-135M-Instruct", "--json", *options
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@functools.cache
def _tensors(model):
    return {tensor.name: tensor.data for tensor in gguf.GGUFReader(model).tensors}


def weights(model, name):
    return _tensors(model)[name]


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.size > 0
    assert actual.tobytes() == expected.tobytes()


class Tree:
    def __init__(self, folder):
        self.folder = folder
        lines = [json.loads(line) for line in (folder / "meta/index.jsonl").read_text().splitlines()]
        self.dumps = [line for line in lines if "dump" in line]
        self.facts = {line["fact"]: line["value"] for line in lines if "fact" in line}
        self.drops = json.loads((folder / "meta/drops.json").read_text())

    def find(self, name=None, **keys):
        keys |= {"dump": name} if name else {}
        return [dump for dump in self.dumps if keys.items() <= dump.items()]

    def entry(self, name, **keys):
        (entry,) = self.find(name, **keys)
        return entry

    def read(self, entry):
        file = self.folder / entry["file"]
        if entry["form"] in ("text", "number"):
            return file.read_text() if entry["form"] == "text" else int(file.read_text())
        return json.loads(f"[{file.read_text()[1:-1]}]") if entry["form"] == "list" else np.load(file)

    def load(self, name, **keys):
        return self.read(self.entry(name, **keys))

    def rows(self, name, **keys):
        """The tensor with its tokens first, and without padding."""
        entry = self.entry(name, **keys)
        marks = entry["tokens"]
        rows = np.moveaxis(self.read(entry), marks["axis"], 0)
        return rows[marks["padding_before"] : len(rows) - marks["padding_after"]]


def sequence_of(folder, number):
    """One sequence of a recording, as a tree."""
    out = Path(tempfile.mkdtemp(dir=folder.parent)) / "tree"
    tool("export", folder, "--sequence", str(number), "--to", "tree", "--out", out)
    return Tree(out)


def tokens_of(tree):
    return [tree.read(dump) for dump in tree.find("input_tokens")]


def positions(entry):
    marks = entry["tokens"]
    count = entry["shape"][marks["axis"]] - marks["padding_before"] - marks["padding_after"]
    return list(range(marks["first_position"], marks["first_position"] + count))


class Driver:
    def __init__(
        self, folder, model, options, *, tapped=True, watch=None, sequences=1, shared=False, env=None, **properties
    ):
        self.folder = folder
        self.run = folder / "run"
        self.position = 0
        self._properties = {"dir": self.run}
        self.set(**properties)
        self._process = subprocess.Popen(
            [BUILD / "driver", model, "--threads", "1", "--context", "256", *options],
            env=environment(LLMDUMP_PROPS=folder / "props", **(env or {})),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        if watch:
            self.send("watch", watch, 1)
        self.send("open", 0, int(tapped), sequences, int(shared))

    def set(self, **properties):
        self._properties |= properties
        new = self.folder / "props.new"
        new.write_text("".join(f"debug.llm.dump{key}={value}\n" for key, value in self._properties.items()))
        new.replace(self.folder / "props")

    def send(self, *words):
        print(*words, file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, "the driver died"
        return answer.strip()

    def batch(self, rows, *, context=0, embeddings="-"):
        """Decodes (token, position, sequence, wants logits) rows, and says how many tensors were asked for."""
        return int(self.send("decode", context, embeddings, *(int(number) for row in rows for number in row)))

    def decode(self, tokens, *, outputs=None, **options):
        outputs = [len(tokens) - 1] if outputs is None else outputs
        rows = [(token, self.position + row, 0, row in outputs) for row, token in enumerate(tokens)]
        self.position += len(tokens)
        return self.batch(rows, **options)

    def go_back(self, position):
        self.send("remove", 0, position, -1)
        self.position = position

    def logits(self, row=-1):
        self.send("logits", 0, row, self.folder / "logits")
        return np.fromfile(self.folder / "logits", np.float32)

    def saved_caches(self, sequence=0):
        """From llama.cpp's saved state: each cell's position, and each layer's K and V as [cells, row bytes]."""
        self.send("state", 0, sequence, self.folder / "state")
        with (self.folder / "state").open("rb") as state:

            def take(layout):
                return struct.unpack(f"<{layout}", state.read(struct.calcsize(f"<{layout}")))

            def rows():
                _type, row_bytes = take("iQ")
                return np.frombuffer(state.read(cells * row_bytes), np.uint8).reshape(cells, -1)

            def columns():
                _type, size, width = take("iII")
                elements = np.frombuffer(state.read(width * cells * size), np.uint8).reshape(width, cells, size)
                return elements.swapaxes(0, 1).reshape(cells, -1)

            _magic, _sequence, streams = take("IiI")
            cells = next(count for _ in range(streams) if (count := take("I")[0]))
            cell_positions = [take("iIi")[0] for _ in range(cells)]
            is_transposed, layers, *_rotations = take("II" if STATE_VERSION < 4 else "IIII")
            keys = [rows() for _ in range(layers)]
            values = [columns() if is_transposed else rows() for _ in range(layers)]
        return cell_positions, {"k": keys, "v": values}

    def stop(self):
        self._process.stdin.close()
        assert self._process.wait() == 0
        self._process.stdout.close()

    def tree(self):
        """Ends the program, and opens its run."""
        self.stop()
        if not (self.run / "recording.llmdump").exists():
            return Tree(self.run)
        tool("export", self.run, "--to", "tree", "--out", self.folder / "exported")
        return Tree(self.folder / "exported")


def assert_caches_are(tree, saved, **keys):
    cell_positions, caches = saved
    for name, layers in caches.items():
        for chunk, expected in enumerate(layers):
            assert expected.any()
            assert positions(tree.entry(name, chunk=chunk, **keys)) == cell_positions
            assert tree.rows(name, chunk=chunk, **keys).tobytes() == expected.tobytes()
