from functools import cache

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from weight_files import HEAD_DIM, LAYERS, MODELS, save_model, to_ggml_order, write_gguf

from llmdump_torch._diagnose.original import Original
from llmdump_torch._diagnose.weights import SCHEMES, Requantized, check_weights, open_weights
from llmdump_torch._diagnose.weights.schemes import rounded

DOWN, UP, QUERY = "blk.2.ffn_down.weight", "blk.2.ffn_up.weight", "blk.2.attn_q.weight"
NORM = "blk.2.ffn_norm.weight"


@pytest.fixture(scope="module")
def original_of(tmp_path_factory):
    return cache(lambda model_type: Original(save_model(tmp_path_factory.mktemp(model_type), model_type)))


@pytest.fixture
def check(original_of, tmp_path):
    def checked(model_type="llama", type_name="Q4_0", **edits):
        original = original_of(model_type)
        path = write_gguf(tmp_path / "model.gguf", original.folder, model_type, type_name, **edits)
        return check_weights(original, open_weights(path, original))

    return checked


def edit(name, change):
    return lambda tensors: tensors.update({name: change(tensors[name])})


def swap(first, second):
    return lambda tensors: tensors.update({first: tensors[second], second: tensors[first]})


def filled(index, value):
    def change(values):
        values[index] = value
        return values

    return change


def random_like(values):
    return np.random.default_rng(0).normal(0, values.std(), values.shape)


def to_two_bits(values):
    step = np.abs(values).max(-1, keepdims=True) / 2
    return (np.floor(values / step).clip(-2, 1) + 0.5) * step


@pytest.mark.parametrize("model_type", MODELS)
def test_the_converters_changes_are_undone(model_type, original_of, tmp_path):
    original = original_of(model_type)
    weights = open_weights(write_gguf(tmp_path / "model.gguf", original.folder, model_type, "F32"), original)
    for parameter in original.parameter_names:
        torch.testing.assert_close(weights.tensor(parameter), original.tensor(parameter), atol=2e-7, rtol=0)
        assert torch.equal(weights.rows(parameter, [2, 0]), weights.tensor(parameter)[[2, 0]])


@pytest.mark.parametrize("type_name", ["F16", "BF16", "Q8_0", "Q5_0", "Q5_1", "Q4_0", "Q4_1"])
@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_requantizing_gives_the_files_very_weights(model_type, type_name, original_of, tmp_path):
    original = original_of(model_type)
    weights = open_weights(write_gguf(tmp_path / "model.gguf", original.folder, model_type, type_name), original)
    guess = Requantized(original, type_name)
    for parameter in (name for name in original.parameter_names if "wpe" not in name):
        assert guess.type_of(parameter) == weights.type_of(parameter)
        assert torch.equal(guess.tensor(parameter), weights.tensor(parameter))


@pytest.mark.parametrize("type_name", ["F16", "Q8_0", "Q4_0"])
@pytest.mark.parametrize("model_type", MODELS)
def test_a_healthy_file_passes(model_type, type_name, check):
    outcome = check(model_type, type_name)
    assert (outcome.faults, outcome.reasons, outcome.warnings) == ([], [], [])


MISTAKES = {
    "scaled": (edit(DOWN, lambda w: w * 1.1), "scale", "scaled by 1.1"),
    "negated": (edit(DOWN, lambda w: -w), "scale", "scaled by -1"),
    "transposed": (edit(DOWN, lambda w: w.T.reshape(w.shape)), "transpose", "transposed"),
    "rows shuffled": (edit(DOWN, np.random.default_rng(0).permutation), "permutation", "its rows shuffled"),
    "columns reversed": (edit(DOWN, lambda w: w[:, ::-1]), "permutation", "its columns shuffled"),
    "two rows swapped": (edit(DOWN, lambda w: w[[1, 0, *range(2, len(w))]]), "permutation", "rows 0 to 1 swapped"),
    "rows zero": (edit(DOWN, filled(slice(-8, None), 0)), "zeros", "rows 56 to 63"),
    "a column zero": (edit(DOWN, filled((slice(None), 5), 0)), "zeros", "column 5"),
    "clipped": (edit(UP, lambda w: w.clip(-0.02, 0.02)), "saturation", "clipped at ±0.02"),
    "two bits": (edit(UP, to_two_bits), "coarse_weights", "fewer bits"),
    "reordered twice": (edit(QUERY, lambda w: to_ggml_order(w, len(w) // HEAD_DIM)), "rope_order", "RoPE order"),
    "gate for up": (swap(UP, "blk.2.ffn_gate.weight"), "swapped_tensors", "holds the values of blk.2.ffn_up"),
    "norm of ones": (edit(NORM, np.ones_like), "all_ones", "all ones"),
    "norm plus one": (edit(NORM, lambda w: w + 1), "offset", "has 1 added"),
    "nan": (edit(NORM, filled(3, np.nan)), "nan", "NaN"),
    "channels": (edit(DOWN, lambda w: w * np.linspace(0.5, 2, len(w))[:, None]), "channel_scales", "scaled apart"),
}


@pytest.mark.parametrize("type_name", ["F16", "Q8_0", "Q4_0"])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_placed_and_proved(mistake, type_name, check):
    change, code, words = MISTAKES[mistake]
    (fault,) = check("llama", type_name, change=change).faults
    assert (fault.stage, fault.step, fault.chunk) == ("weights", 0, 2)
    assert (fault.cause.code, fault.cause.confirmed) == (code, True)
    assert words in fault.cause.text


UNLISTED = {
    "random": random_like,
    "noisy": lambda w: w + 0.3 * random_like(w),
    "scaled and noisy": lambda w: 1.5 * w + 0.4 * random_like(w),
    "absolute": np.abs,
    "squared": lambda w: w * np.abs(w) / w.std(),
    "pruned": lambda w: np.where(np.abs(w) < w.std(), 0, w),
    "zero rows and noise": lambda w: filled(slice(8), 0)(w + 0.3 * random_like(w)),
    "transposed and scaled": lambda w: 1.5 * w.T.reshape(w.shape),
    "one row for all": lambda w: w[[0] * len(w)],
    "shuffled within blocks": lambda w: w.reshape(-1, 32)[:, ::-1].reshape(w.shape) * 1.4,
}


@pytest.mark.parametrize("type_name", ["F16", "Q8_0", "Q4_0"])
@pytest.mark.parametrize("mistake", UNLISTED)
def test_a_mistake_outside_the_catalogue_gets_no_cause(mistake, type_name, check):
    (fault,) = check("llama", type_name, change=edit(DOWN, UNLISTED[mistake])).faults
    assert (fault.name, fault.chunk, fault.cause) == (DOWN, 2, None)


def test_a_mistake_in_every_layer_is_said_once(check):
    def forget_the_one(tensors):
        tensors.update({name: values - 1 for name, values in tensors.items() if "norm" in name})

    (fault,) = check("gemma3_text", change=forget_the_one).faults
    assert (fault.chunk, fault.layers, fault.cause.code) == (0, (0, LAYERS - 1), "offset")
    assert "every layer" in fault.cause.text


def test_faults_come_in_the_models_order(check):
    def change(tensors):
        edit("output_norm.weight", np.ones_like)(tensors)
        edit(DOWN, lambda w: w * 2)(tensors)
        edit("blk.1.attn_v.weight", filled(slice(HEAD_DIM, None), 0))(tensors)
        edit("token_embd.weight", lambda w: np.roll(w, 1, 0))(tensors)

    faults = check(change=change, settings={"rope.freq_base": 1e4}).faults
    found = [(fault.chunk, fault.cause.code, fault.heads) for fault in faults]
    assert found == [
        (0, "rope_base", []),
        (None, "permutation", []),
        (1, "zeros", [1]),
        (2, "scale", []),
        (None, "all_ones", []),
    ]


@pytest.mark.parametrize("model_type", ["mixtral", "granitemoe"])
def test_one_wrong_expert_is_named(model_type, check):
    change = edit("blk.1.ffn_up_exps.weight", lambda w: w * np.array([1, 1, 1.1])[:, None, None])
    (fault,) = check(model_type, change=change).faults
    assert fault.chunk == 1
    assert fault.cause.text == "expert 2 of blk.1.ffn_up_exps.weight is scaled by 1.1."


def test_a_lost_bias_is_a_fault(check):
    (fault,) = check("qwen2", change=lambda tensors: tensors.pop("blk.3.attn_k.bias")).faults
    assert (fault.chunk, fault.cause.code) == (3, "missing_tensor")


def test_a_lost_head_is_a_fault(check):
    (fault,) = check(change=lambda tensors: tensors.pop("output.weight")).faults
    assert (fault.chunk, fault.cause.code) == (None, "missing_tensor")


def test_an_importance_matrix_may_cost_more_error_but_hides_no_mistake(check):
    blur = edit(DOWN, lambda w: w + 0.09 * random_like(w))
    assert len(check("llama", "Q5_0", change=blur).faults) == 1
    assert check("llama", "Q5_0", change=blur, imatrix="imatrix.gguf").faults == []
    for change, code, _ in MISTAKES.values():
        assert [fault.cause.code for fault in check(change=change, imatrix="imatrix.gguf").faults] == [code]


def test_a_padded_vocabulary_is_healthy(check):
    assert check(change=edit("token_embd.weight", lambda w: np.pad(w, ((0, 32), (0, 0))))).faults == []


@pytest.mark.parametrize(
    ("model_type", "settings", "code"),
    [
        ("llama", {"rope.freq_base": None}, "rope_base"),
        ("llama", {"rope.scaling.factor": 2.0}, "rope_scaling"),
        ("llama", {"rope.dimension_count": HEAD_DIM // 2}, "rope_share"),
        ("llama", {"attention.layer_norm_rms_epsilon": 1e-6}, "norm_epsilon"),
        ("llama", {"attention.head_count_kv": 4}, "head_grouping"),
        ("gemma3_text", {"attention.sliding_window": 7}, "mask"),
        ("gpt2", {"attention.layer_norm_epsilon": 1e-3}, "norm_epsilon"),
        ("mixtral", {"expert_used_count": 1}, "router"),
    ],
)
def test_a_wrong_setting_is_chunk_0(model_type, settings, code, check):
    (fault,) = check(model_type, settings=settings).faults
    assert (fault.chunk, fault.cause.code, fault.cause.confirmed) == (0, code, True)


def test_llama_3s_factors_must_be_in_the_file(tmp_path):
    scaling = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 1.01}
    # Wavelengths are 2π, 26, 112 and so on, so the first two frequencies are kept.
    original = Original(save_model(tmp_path, "llama", rope_scaling=scaling | {"original_max_position_embeddings": 64}))
    factors = {"rope_freqs.weight": np.array([1.0] * 2 + [8.0] * 6)}
    for added, codes in ((factors, []), ({}, ["rope_scaling"])):
        path = write_gguf(tmp_path / "model.gguf", tmp_path, "llama", change=lambda t, added=added: t.update(added))
        assert [fault.cause.code for fault in check_weights(original, open_weights(path, original)).faults] == codes


def check_folder(original, folder, scheme, change=lambda tensors: None):
    tensors = load_file(original.folder / "model.safetensors")
    change(tensors)
    tensors = {key: rounded(values, scheme) if values.ndim > 1 else values for key, values in tensors.items()}
    save_file(tensors, folder / "model.safetensors")
    return check_weights(original, open_weights(folder, original))


@pytest.mark.parametrize("scheme", [scheme for scheme in SCHEMES if scheme != "INT4_128"])
@pytest.mark.parametrize("model_type", ["llama", "mixtral", "gpt2"])
def test_a_toolchains_rounded_floats_are_healthy(model_type, scheme, original_of, tmp_path):
    outcome = check_folder(original_of(model_type), tmp_path, scheme)
    assert (outcome.faults, outcome.reasons) == ([], [])


@pytest.mark.parametrize("scheme", ["F16", "INT8_ROW", "INT4_ROW"])
@pytest.mark.parametrize("mistake", ["scaled", "transposed", "rows zero", "clipped", "two bits"])
def test_a_mistake_in_rounded_floats_is_proved(mistake, scheme, original_of, tmp_path):
    change, code, _ = MISTAKES[mistake]

    def changed(tensors):
        keys = {DOWN: "model.layers.2.mlp.down_proj.weight", UP: "model.layers.2.mlp.up_proj.weight"}
        named = {name: tensors[key].numpy() for name, key in keys.items()}
        change(named)
        tensors.update({key: torch.tensor(named[name]) for name, key in keys.items()})

    (fault,) = check_folder(original_of("llama"), tmp_path, scheme, changed).faults
    assert (fault.chunk, fault.cause.code, fault.cause.confirmed) == (2, code, True)


def test_smoothed_channels_are_no_fault_and_no_match(original_of, tmp_path):
    def smooth(tensors):
        factors = torch.linspace(0.5, 2, 64)
        for layer in range(LAYERS):
            tensors[f"model.layers.{layer}.post_attention_layernorm.weight"] /= factors
            for matrix in ("gate", "up"):
                tensors[f"model.layers.{layer}.mlp.{matrix}_proj.weight"] *= factors

    outcome = check_folder(original_of("llama"), tmp_path, "INT8_ROW", smooth)
    assert (outcome.faults, [reason.code for reason in outcome.reasons]) == ([], ["rescaled_channels"])


def test_a_small_error_on_no_grid_is_no_fault_and_no_match(original_of, tmp_path):
    def blur(tensors):
        tensors.update(
            {k: v + 0.02 * torch.tensor(random_like(v.numpy())).float() for k, v in tensors.items() if "down" in k}
        )

    outcome = check_folder(original_of("llama"), tmp_path, "F16", blur)
    assert (outcome.faults, [reason.code for reason in outcome.reasons]) == ([], ["unknown_rounding"])
