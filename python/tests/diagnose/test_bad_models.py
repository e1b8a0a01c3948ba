import json
import os
import struct
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from weight_files import save_model, write_gguf

from llmdump_torch import LlmdumpError
from llmdump_torch._diagnose.original import Original
from llmdump_torch._diagnose.weights import check_weights, open_weights


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Original(save_model(tmp_path_factory.mktemp("llama"), "llama"))


def refusal(path, original):
    with pytest.raises(LlmdumpError) as error:
        check_weights(original, open_weights(path, original))
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("is_gguf", [True, False])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"num_hidden_layers": 5}, "layers"),
        ({"intermediate_size": 96}, "[96, 64], and the model's is [128, 64]"),
        ({"vocab_size": 128}, "vocabulary has 128 tokens"),
        ({"vocab_size": 64}, "vocabulary has 64 tokens"),
        ({"seed": 1}, "matrices hold other values"),
    ],
)
def test_weights_of_another_model(changes, words, is_gguf, original, tmp_path):
    save_model(tmp_path, "llama", **changes)
    message = refusal(write_gguf(tmp_path / "other.gguf", tmp_path, "llama") if is_gguf else tmp_path, original)
    assert words in message
    assert "Give the model that these weights were converted from" in message


def test_weights_of_another_architecture(original, tmp_path):
    assert "a gpt2 model" in refusal(write_gguf(tmp_path / "m.gguf", save_model(tmp_path, "gpt2"), "gpt2"), original)


def test_a_gguf_file_cut_anywhere(original, tmp_path):
    whole = write_gguf(tmp_path / "whole.gguf", original.folder, "llama").read_bytes()
    for size in [*range(4, 5000, 53), len(whole) // 2, len(whole) - 1]:
        (tmp_path / "cut.gguf").write_bytes(whole[:size])
        assert "cut short" in refusal(tmp_path / "cut.gguf", original)


@pytest.mark.parametrize(("code", "name"), [(200, "type 200"), (15, "type Q8_K")])
def test_a_type_that_cannot_be_decoded(code, name, original, tmp_path):
    path = write_gguf(tmp_path / "model.gguf", original.folder, "llama")
    entry = b"blk.1.ffn_up.weight" + struct.pack("<IQQ", 2, 64, 128)
    path.write_bytes(path.read_bytes().replace(entry + struct.pack("<I", 2), entry + struct.pack("<I", code)))
    assert f"blk.1.ffn_up.weight in {name}, which cannot be decoded" in refusal(path, original)


def test_integers_without_their_scales(original, tmp_path):
    tensors = load_file(original.folder / "model.safetensors")
    save_file(tensors | {"lm_head.weight": tensors["lm_head.weight"].to(torch.int8)}, tmp_path / "model.safetensors")
    assert "as I8" in refusal(tmp_path, original)


def test_files_that_hold_no_weights(original, tmp_path):
    assert "does not exist" in refusal(tmp_path / "model.gguf", original)
    assert "has no .safetensors file" in refusal(tmp_path, original)
    assert "is no GGUF file" in refusal(original.folder / "config.json", original)
    (tmp_path / "model.safetensors").write_bytes((original.folder / "model.safetensors").read_bytes()[:-1])
    assert "cut short" in refusal(tmp_path, original)


def test_an_empty_name_is_not_the_current_folder(original, monkeypatch):
    monkeypatch.chdir(original.folder)
    with pytest.raises(LlmdumpError, match="name is empty"):
        Original("")


def test_pickled_weights_are_not_loaded(tmp_path):
    save_model(tmp_path, "llama")
    torch.save(load_file(tmp_path / "model.safetensors"), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(LlmdumpError, match="pickled weights are never loaded"):
        Original(tmp_path)


def test_a_models_own_code_is_not_run(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(LlmdumpError, match="needs code of its own"):
        Original(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_no_network(tmp_path):
    program = "from llmdump_torch._diagnose.original import Original; Original('some/model')"
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert "LlmdumpError: some/model is not on this machine" in result.stderr
