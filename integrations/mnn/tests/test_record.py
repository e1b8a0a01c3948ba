"""A tiny Llama, converted by MNN and run in it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import llmdump

sys.path.insert(0, str(Path(__file__).parents[1]))
from record import record

TOKENS = [(37 * index) % 290 + 3 for index in range(13)]
LAYERS = 6
# The `mnnconvert` command also reports its use over the network.
CONVERT = "import sys, _tools; _tools.mnnconvert(sys.argv)"


class Logits(torch.nn.Module):
    def __init__(self, llama):
        super().__init__()
        self.model, self.lm_head = llama.model, llama.lm_head

    def forward(self, input_ids, mask):
        return self.lm_head(self.model(input_ids, attention_mask=mask, use_cache=False).last_hidden_state)


def verdict_of(folder, bits, mlp_factor):
    torch.manual_seed(0)
    sizes = {"vocab_size": 300, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": LAYERS}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, initializer_range=0.08)
    llama = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    llama.save_pretrained(folder / "model")
    llama.model.layers[3].mlp.down_proj.weight.data *= mlp_factor

    inputs = {"input_ids": np.array([TOKENS]), "mask": np.triu(np.full((1, 1, 13, 13), -1e9, "f4"), 1)}
    arguments, onnx, mnn = tuple(map(torch.tensor, inputs.values())), folder / "model.onnx", folder / "model.mnn"
    torch.onnx.export(Logits(llama), arguments, onnx, input_names=list(inputs), output_names=["logits"], dynamo=False)
    options = ["-f", "ONNX", "--modelFile", onnx, "--MNNModel", mnn]
    options += ["--weightQuantBits", str(bits), "--weightQuantBlock", "32"] if bits else []
    subprocess.run([sys.executable, "-c", CONVERT, *options], check=True, cwd=folder)

    names = [f"/model/layers.{layer}/Add_1_output_0" for layer in range(LAYERS)]
    record(mnn, [inputs], names, "logits", folder / "run")
    print(verdict := llmdump.diagnose(folder / "run", folder / "model", tokens=TOKENS))
    return verdict


@pytest.mark.parametrize("bits", [None, 4])
def test_a_healthy_model_is_a_match(tmp_path, bits):
    verdict = verdict_of(tmp_path, bits, 1)
    assert (verdict.verdict, verdict.compared.layer_count) == ("match", LAYERS)


@pytest.mark.parametrize(("bits", "factor"), [(None, 1.1), (4, 2)])
def test_a_planted_fault_is_named(tmp_path, bits, factor):
    assert verdict_of(tmp_path, bits, factor).first.layers == [3, 3]
