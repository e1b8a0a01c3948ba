import json

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

torch.set_num_threads(1)

SIZES = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
GROUPED = {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
ARCHITECTURES = {
    "llama": GROUPED,
    "gpt2": {"n_positions": 32},
    "qwen3": GROUPED,
    "gemma3_text": {**GROUPED, "sliding_window": 4},
    "mixtral": {**GROUPED, "num_local_experts": 3},
    "opt": {"ffn_dim": 64, "word_embed_proj_dim": 32},
    "bloom": {},
    "mamba": {},
    "openai-gpt": {},
}


def tiny_model(model_type, **changes):
    torch.manual_seed(0)
    settings = SIZES | ARCHITECTURES[model_type] | {"bos_token_id": 1, "eos_token_id": None} | changes
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **settings)).eval()


@pytest.fixture(scope="session")
def llama():
    return tiny_model("llama")


@pytest.fixture(scope="session")
def llama_folder(llama, tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    llama.save_pretrained(folder)
    return folder


class Written:
    """A tree, read back."""

    def __init__(self, folder):
        self.folder = folder
        self.lines = [json.loads(line) for line in (folder / "meta/index.jsonl").read_text().splitlines()]
        self.facts = {line["fact"]: line["value"] for line in self.lines if "fact" in line}

    def find(self, name=None, **keys):
        keys |= {"dump": name} if name else {}
        return [line for line in self.lines if "dump" in line and keys.items() <= line.items()]

    def load(self, line):
        return np.load(self.folder / line["file"])

    def by_position(self, name, **keys):
        """All the steps' rows, joined along the token axis as the index says."""
        rows = {}
        for line in self.find(name, **keys):
            values = np.moveaxis(self.load(line), line["tokens"]["axis"], 0)
            rows.update(enumerate(values, line["tokens"]["first_position"]))
        return np.stack([rows[position] for position in range(len(rows))])


def plain_tree(folder, steps):
    for step, text in steps.items():
        (folder / f"inference/{step}").mkdir(parents=True)
        (folder / f"inference/{step}/input_tokens.txt").write_bytes(text.encode())
    return folder
