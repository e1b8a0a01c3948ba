import re
import shlex
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file, save_file
from weight_files import LAYERS, save_model, write_gguf

from llmdump_torch._diagnose.advice import make_advice
from llmdump_torch._diagnose.advice.plan import Tensor, choose, options_for
from llmdump_torch._diagnose.advice.sensitivity import measure_costs
from llmdump_torch._diagnose.original import Original
from llmdump_torch._diagnose.weights import Requantized, open_weights

CPU = torch.device("cpu")
TOKENS = torch.randint(96, (32,), generator=torch.Generator().manual_seed(0)).tolist()


def log_probabilities(original, weights):
    with original.loaded(original.model, weights):
        return original.model(torch.tensor([TOKENS])).logits[0].double().log_softmax(-1)


def scale(folder, factors):
    tensors = load_file(folder / "model.safetensors")
    save_file({key: values * factors.get(key, 1) for key, values in tensors.items()}, folder / "model.safetensors")
    return Original(folder)


@pytest.mark.parametrize("model_type", ["llama", "gpt2", "gemma3_text", "granitemoe"])
def test_the_costs_add_up_to_the_real_divergence(model_type, tmp_path):
    original = Original(save_model(tmp_path, model_type))
    weights = Requantized(original, "Q8_0")
    right, found = log_probabilities(original, None), log_probabilities(original, weights)
    real = float((right.exp() * (right - found)).sum(-1).mean())
    estimate = sum(float(cost.sum()) for cost in measure_costs(original, weights, TOKENS, CPU).values())
    assert estimate == pytest.approx(real, rel=0.3)
    assert all(parameter.is_meta for parameter in original.model.parameters())


def test_each_cost_is_that_of_rounding_the_matrix_alone(tmp_path):
    original = Original(save_model(tmp_path, "llama"))
    weights, right = Requantized(original, "Q4_0"), log_probabilities(original, None)
    for name, cost in measure_costs(original, weights, TOKENS, CPU).items():
        alone = SimpleNamespace(tensor=lambda other, name=name: (weights if other == name else original).tensor(other))
        real = float((right.exp() * (right - log_probabilities(original, alone))).sum(-1).mean())
        assert real / 2 < cost.sum() < real * 2, name


def test_tensors_are_ranked_by_what_a_byte_wins(tmp_path):
    original = Original(save_model(tmp_path, "llama"))
    advice = make_advice(
        original, open_weights(write_gguf(tmp_path / "m.gguf", tmp_path, "llama"), original), TOKENS, CPU
    )
    worths = [tensor["kl"] / tensor["added_bytes"] for tensor in advice["tensors"]]
    assert worths == sorted(worths, reverse=True)
    assert len(worths) == 7 * LAYERS + 2
    assert advice["activations"] == []


@pytest.mark.parametrize("model_type", ["mixtral", "granitemoe"])
def test_experts_and_tied_tables_are_counted_as_the_file_holds_them(model_type, tmp_path):
    original = Original(save_model(tmp_path, model_type))
    weights = open_weights(write_gguf(tmp_path / "model.gguf", tmp_path, model_type), original)
    bits = {"Q4_0": 4.5, "Q5_0": 5.5, "Q8_0": 8.5, "F16": 16}
    for source in (weights, Requantized(original, "Q4_0")):
        added = {
            tensor["name"]: tensor["added_bytes"] * 4.5 / (bits[tensor["wider_type"]] - 4.5)
            for tensor in make_advice(original, source, TOKENS, CPU)["tensors"]
        }
        assert added == {name: tensor.size for name, tensor in weights.file.tensors.items() if tensor.type == "Q4_0"}


def test_integers_of_an_npu_get_no_options_for_llama_cpp(tmp_path):
    original = Original(save_model(tmp_path, "llama"))
    advice = make_advice(original, Requantized(original, "INT4_ROW"), TOKENS, CPU)
    assert {tensor["wider_type"] for tensor in advice["tensors"]} == {"INT8"}
    assert advice["options"] == []


def test_an_activation_beyond_f16_is_listed(tmp_path):
    original = scale(save_model(tmp_path, "llama"), {"model.layers.3.mlp.down_proj.weight": 1e8})
    advice = make_advice(original, original, TOKENS, CPU)
    found = [(item["name"], item["chunk"], item["problem"]) for item in advice["activations"]]
    assert found == [(f"model.layers.3.{name}", 3, "f16_overflow") for name in ("mlp.down_proj.output", "output")]
    assert (advice["tensors"], advice["options"]) == ([], [])


def test_the_options_name_just_the_chosen_tensors_within_the_budget():
    costs = {"blk.1.ffn_up.weight": 100.0, "blk.11.ffn_up.weight": 1e-3, "output.weight": 1.0}
    tensors = [Tensor(name, "Q4_0", 6400, 64, kl) for name, kl in costs.items()]
    chosen = choose(tensors, 4000)
    assert {item.name: item.wider_type for item in chosen} == {"blk.1.ffn_up.weight": "Q8_0", "output.weight": "Q5_0"}
    assert sum(item.added_bytes for item in chosen) == 4000
    *head, flag, option = shlex.split(" ".join(options_for(chosen, tensors)))
    pattern, wider_type = option.split("=")
    assert (head, flag, wider_type) == (["--output-tensor-type", "q5_0"], "--tensor-type", "q8_0")
    assert [name for name in costs if re.search(pattern, name)] == ["blk.1.ffn_up.weight"]


def test_the_rest_of_a_mix_is_held_in_place():
    tensors = [
        Tensor(f"blk.{n}.attn_v.weight", kind, 256, 256, n == 1) for n, kind in enumerate(["Q6_K", "Q4_K", "Q4_K"])
    ]
    assert [option.split()[1] for option in options_for(choose(tensors, 32), tensors)] == [
        rf"'^blk\.({layer})\.attn_v\.weight={kind}'" for layer, kind in ((2, "q4_k"), (1, "q5_k"), (0, "q6_k"))
    ]
