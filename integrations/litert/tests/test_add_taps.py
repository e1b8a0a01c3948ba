"""add_taps.py on the models that smollm2.sh leaves in the folder LLMDUMP_LITERT_MODELS."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

MODELS = Path(os.environ["LLMDUMP_LITERT_MODELS"])
PLAIN, TAPPED = MODELS / "model_quantized.tflite", MODELS / "tapped.tflite"


def test_the_interpreter_gives_the_old_outputs_in_their_places_and_one_more():
    interpreters = [Interpreter(str(path), num_threads=1) for path in (PLAIN, TAPPED)]
    for key, signature in interpreters[0].get_signature_list().items():
        assert interpreters[1].get_signature_list()[key]["outputs"] == [*signature["outputs"], "tapped_states"]
        plain, tapped = (each.get_signature_runner(key) for each in interpreters)
        inputs = {name: np.ones(each["shape"], each["dtype"]) for name, each in plain.get_input_details().items()}
        expected, found = plain(**inputs), tapped(**inputs)
        layers = sum(name.startswith("kv_cache_k") for name in inputs)
        assert found.pop("tapped_states").shape == (layers + (key == "decode"), inputs["tokens"].size, 576)
        np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (TAPPED.read_bytes, [], "has taps already"),
        (PLAIN.read_bytes, ["--layers", "1"], "does not fit 1 layers"),
        (lambda: PLAIN.read_bytes()[:1000], [], "cut short"),
        (lambda: PLAIN.read_bytes()[:-100_000], [], "cut short"),
        (lambda: b"LITERTLM" + bytes(100), [], "no .tflite model"),
        (bytes, [], "no .tflite model"),
    ],
)
def test_the_command_refuses_with_the_cause(model, options, cause, tmp_path):
    (tmp_path / "in").write_bytes(model())
    command = [
        sys.executable,
        Path(__file__).parent.parent / "add_taps.py",
        tmp_path / "in",
        tmp_path / "out",
        *options,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, cause in result.stderr, (tmp_path / "out").exists()) == (2, True, False)
