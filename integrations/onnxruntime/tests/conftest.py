"""Tiny random models, exported by GenAI's own builder."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers

# After PyTorch, as conda's needs a newer libstdc++ than these would bring in.
import onnx  # isort: skip
from onnxruntime_genai.models import builder  # isort: skip

import llmdump

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))
from add_taps import add_taps  # noqa: E402

SIZES = {"vocab_size": 96, "hidden_size": 128, "intermediate_size": 192, "num_hidden_layers": 3, "head_dim": 32}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 64, "initializer_range": 0.1}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
PROMPT = [[0, [1, 17, 40, 8, 93, 5, 61, 22]], [8, [30]], [9, [71]], [10, [12]]]


@dataclass
class Export:
    original: Path
    folder: Path

    @property
    def plain(self):
        return self.folder / "model.onnx"

    def tapped(self, **options):
        model = onnx.load(self.plain, load_external_data=False)
        add_taps(model, **options)
        onnx.save(model, self.folder / "tapped.onnx")
        return self.folder / "tapped.onnx"

    def diagnose(self, run, **options):
        return llmdump.diagnose(run, self.original, **{"weights": self.plain} | options)


def copy_of(model, tmp_path):
    return replace(model, folder=shutil.copytree(model.folder, tmp_path / "copy"))


@pytest.fixture(scope="session")
def export(tmp_path_factory):
    @cache
    def make(model_type="llama", precision="int4", *options, **changes):
        original, folder = tmp_path_factory.mktemp(model_type), tmp_path_factory.mktemp("onnx")
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(model_type, **SIZES | changes)
        model = transformers.AutoModelForCausalLM.from_config(config)
        for weights in model.parameters():
            if weights.ndim == 1:
                weights.data += 0.2 * torch.randn_like(weights)
        model.save_pretrained(original)
        words = tokenizers.models.BPE({chr(32 + index): index for index in range(SIZES["vocab_size"])}, [])
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words)).save_pretrained(original)
        arguments = None, str(original), str(folder), precision, "cpu", str(folder / "cache")
        builder.create_model(*arguments, **builder.parse_extra_options(*arguments, ["hf_token=false", *options]))
        return Export(original, folder)

    return make


@pytest.fixture
def run(tmp_path):
    """Returns the hash of the logits. The dumps are in `tmp_path / "run"`."""

    def start(model, steps=PROMPT, **settings):
        settings = {"dir": tmp_path / "run", "format": "recording", "props": tmp_path / "props"} | settings
        environment = os.environ | {f"LLMDUMP_{key.upper()}": str(value) for key, value in settings.items()}
        command = [sys.executable, HERE / "app.py", model, json.dumps(steps)]
        return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout

    return start
