"""The shipped descriptions, on folders that imitate those of `qnn-net-run`."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import llmdump
import llmdump_torch

HERE = Path(__file__).parents[1]
TOKENS = [(37 * index) % 290 + 3 for index in range(13)]
# Each input set's tokens, and its rows with their padding.
SETS = [(slice(0, 11), 16), (slice(11, 12), 1), (slice(12, 13), 1)]
FED = [TOKENS[span] for span, _ in SETS]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"vocab_size": 300, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 4}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, initializer_range=0.08)
    transformers.LlamaForCausalLM(config).save_pretrained(folder := tmp_path_factory.mktemp("model"))
    return folder


def write_results(folder, model, mlp_factor, suffix, store):
    llama, tensors = llmdump_torch.load_model(model), {}
    llama.model.layers[2].mlp.down_proj.weight.data *= mlp_factor
    modules = {"_model_embed_tokens_Gather_output_0": llama.model.embed_tokens, "logits": llama.lm_head}
    for number, layer in enumerate(llama.model.layers):
        modules |= {f"_model_layers_{number}_Add_1_output_0": layer}
        modules |= {f"_model_layers_{number}_self_attn_Add_1_output_0": layer.self_attn.o_proj}
    for name, module in modules.items():
        module.register_forward_hook(lambda _, __, output, name=name: tensors.update({name: output[0].numpy()}))
    with torch.inference_mode():
        llama(torch.tensor([TOKENS]))
    for number, (own, rows) in enumerate(SETS):
        (result := folder / f"Result_{number}").mkdir(parents=True)
        for name, values in tensors.items():
            store(np.pad(values[own], ((0, rows - len(values[own])), (0, 0)))).tofile(result / f"{name}{suffix}.raw")
    return folder


@pytest.mark.parametrize(("description", "suffix", "dtype"), [("float", "", "f4"), ("native", "_native", "f2")])
def test_floats_need_only_the_tokens(tmp_path, model, description, suffix, dtype):
    options = {"describe": HERE / f"{description}.toml", "tokens": FED}
    healthy = write_results(tmp_path / "healthy", model, 1, suffix, lambda values: values.astype(dtype))
    faulty = write_results(tmp_path / "faulty", model, 1.5, suffix, lambda values: values.astype(dtype))
    verdict = llmdump.diagnose(healthy, model, **options, save_description=tmp_path / "whole.toml")
    assert (verdict.verdict, verdict.compared.token_count) == ("match", len(TOKENS))
    assert "head" not in verdict.unchecked
    assert llmdump.open(healthy, describe=tmp_path / "whole.toml", tokens=FED)["0/chunk_1/output"].shape == (
        1,
        16,
        128,
    )
    assert llmdump.diagnose(faulty, model, **options).first.chunk == 2

    steps = llmdump_torch.read_steps(faulty, **options)
    llmdump_torch.write_reference(llmdump_torch.load_model(model), steps, tmp_path / "reference")
    assert llmdump.diff(faulty, tmp_path / "reference", **options).first.chunk == 2


@pytest.mark.parametrize("zero_point", [31250, 12000])
def test_unsigned_integers_are_never_guessed_and_read_by_the_example_table(tmp_path, model, zero_point):
    folder = write_results(
        tmp_path / "run", model, 1, "_native", lambda it: (it / 0.0021 + zero_point).round().astype("u2")
    )
    text = (HERE / "native.toml").read_text()
    assert llmdump.diagnose(folder, model, describe=HERE / "native.toml", tokens=FED).verdict == "inconclusive"
    table = "".join(line[1:] for line in text.splitlines(True) if line.startswith("#   "))
    table = table.replace("576", "128").replace("31250", str(zero_point)).replace("chunks = 0", "padding = 'right'")
    (folder / "describe.toml").write_text(text + table + table.replace('"output"', '"logits"').replace("128", "300"))
    assert llmdump.diagnose(folder, model, tokens=FED).verdict == "match"
