"""Finding the device's arithmetic and weights from its run."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from tiny_runs import LAYERS, TOKENS, Bench, codes, evidence, faults, note, scale_mlp, steps_of

import llmdump
from device import F16, Q4_0, Q8_0, to_f16, to_integers, to_q4_0, to_q8_0
from llmdump_torch import capture
from llmdump_torch._diagnose import diagnose
from llmdump_torch._diagnose.weights.schemes import rounded

EVERY_LAYER = range(LAYERS)


def by_token(values):
    return to_integers(values, 8, values.shape[-1])


@pytest.fixture(scope="module")
def q4_0(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("q4_0"))


@pytest.fixture(scope="module")
def f16(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("f16"), precision=F16)


def test_prefill_and_decode_are_found_apart(tmp_path):
    bench = Bench(
        tmp_path, precision=replace(Q4_0, activations=lambda x: to_q8_0(x) if x.shape[-2] == 1 else by_token(x))
    )
    document = bench.diagnose(bench.run())
    assert document["verdict"] == "match"
    assert "int8 by token in short prefill, and int8 in blocks of 32 in decode" in note(document, "arithmetic")


def with_zero_point(values):
    low, high = values.amin(-1, keepdim=True).clamp_max(0), values.amax(-1, keepdim=True).clamp_min(0)
    scale = (high - low) / 255
    zero = (-low / scale).round()
    return (((values / scale).round() + zero).clamp(0, 255) - zero) * scale


@pytest.mark.parametrize(
    ("rounding", "kind"),
    [(with_zero_point, "by token with a zero point"), (partial(to_integers, bits=8, group=16), "in blocks of 16")],
)
def test_other_runtimes_int8_is_told_from_ggmls(tmp_path, rounding, kind):
    bench = Bench(tmp_path, precision=replace(Q4_0, activations=rounding))
    document = bench.diagnose(bench.run())
    assert document["verdict"] == "match"
    assert f"int8 {kind} in decode" in note(document, "arithmetic")
    assert faults(bench.diagnose(bench.run(scale_mlp(1.05), [2]))) == [("layer", 2)]


def test_a_model_that_runs_in_bf16(tmp_path):
    bench = Bench(tmp_path, precision=F16)
    model = bench.device.model.from_pretrained(bench.model, dtype=torch.bfloat16)
    with torch.inference_mode(), capture(model, tmp_path / "run"):
        model(torch.tensor([TOKENS[:20]]))
    document = diagnose(llmdump.open(tmp_path / "run"), bench.model)
    assert document["verdict"] == "match"
    assert "activations are bf16" in note(document, "arithmetic")
    assert document["noise_floor"]["typical"] < 0.03


def test_a_4_bit_cache_is_no_fault_unless_one_layer_alone_has_it(f16):
    def quantize_cache(site):
        site.layer.kernel.keys = site.layer.kernel.values = lambda heads: to_q4_0(heads.contiguous())

    document = f16.diagnose(f16.run(quantize_cache, EVERY_LAYER))
    assert document["verdict"] == "match"
    assert "keys are Q4_0 and values Q4_0" in note(document, "arithmetic")
    assert faults(f16.diagnose(f16.run(quantize_cache, [2]))) == [("layer", 2)]


@pytest.mark.parametrize("weights", ["given", None])
@pytest.mark.parametrize("factor", [1.01, 1.05])
def test_a_small_fault_in_every_layer_is_not_taken_for_coarser_arithmetic(f16, factor, weights):
    document = f16.diagnose(f16.run(scale_mlp(factor), EVERY_LAYER), weights=weights and f16.weights)
    assert faults(document)[:1] == [("layer", 0)] if weights else document["verdict"] != "match"


def test_noise_of_no_known_kind_is_no_match_and_hides_no_larger_fault(f16):
    def add_noise(site, factor=1):
        site.change_output(site.layer.mlp, lambda _, y: y * (factor + 0.01 * torch.randn_like(y)))

    assert codes(f16.diagnose(f16.run(add_noise, EVERY_LAYER)), "reasons") == {"unknown_arithmetic"}

    def with_fault(site):
        add_noise(site, 1.1 if site.layer is f16.device.layers[4] else 1)

    assert faults(f16.diagnose(f16.run(with_fault, EVERY_LAYER))) == [("layer", 4)]


def test_a_wrong_decode_kernel_is_not_taken_for_its_arithmetic(f16):
    def sharpen(step, _):
        for layer in f16.device.layers:
            layer.kernel.gain = 1.05 if step.number else 1

    document = f16.diagnose(f16.run(before_step=sharpen))
    assert (document["first"]["step"], document["first"]["chunk"]) == (1, 0)
    assert "the prefill is right" in evidence(document)


def test_angles_in_f16_grow_with_the_position(f16):
    document = f16.diagnose(f16.run(lambda site: site.change_angles(to_f16), EVERY_LAYER, steps=steps_of(380, 0)))
    assert document["first"]["chunk"] == 0
    assert "grows with the position" in evidence(document)


@pytest.mark.parametrize(("precision", "scheme"), [(Q4_0, "Q4_0"), (Q8_0, "Q8_0"), (F16, "F16")])
def test_without_weights_a_common_scheme_is_recognised(tmp_path, precision, scheme):
    bench = Bench(tmp_path, precision=replace(precision, weights=partial(rounded, scheme=scheme)))
    document = bench.diagnose(bench.run(), weights=None)
    assert document["verdict"] == "match"
    assert f"rounded to {scheme}" in note(document, "weights_guessed")
    assert faults(bench.diagnose(bench.run(scale_mlp(1.1), [1]), weights=None)) == [("layer", 1)]


def test_without_weights_of_another_scheme_less_is_seen(tmp_path):
    bench = Bench(tmp_path, precision=replace(Q4_0, weights=partial(to_integers, bits=5, group=16)))
    healthy = bench.run()
    guessed, given = bench.diagnose(healthy, weights=None), bench.diagnose(healthy)
    assert (guessed["verdict"], codes(guessed, "warnings")) == ("match", {"fitted_noise"})
    assert guessed["noise_floor"]["typical"] > 5 * given["noise_floor"]["typical"]
    assert faults(bench.diagnose(bench.run(scale_mlp(1.5), [3]), weights=None)) == [("layer", 3)]


def test_the_weights_are_found_from_the_runs_facts(q4_0):
    file, healthy = q4_0.weights / "model.safetensors", q4_0.run()
    for size, is_used in ((file.stat().st_size, True), (1, False)):
        facts = {"model.path": str(q4_0.weights), "model.file.model.safetensors": size}
        document = q4_0.diagnose(healthy, facts, weights=None)
        assert ("weights" not in document["unchecked"]) == is_used


def test_a_tie_in_a_router_is_no_fault_and_a_wrong_choice_is(tmp_path):
    bench = Bench(tmp_path, "mixtral", num_local_experts=16, num_hidden_layers=4, intermediate_size=64)
    steps = steps_of(200, 1)
    document = bench.diagnose(bench.run(steps=steps))
    assert document["verdict"] == "match"
    assert "router_ties" in codes(document, "notes")

    def reverse_choice(site):
        site.editable(site.layer.router.weight.data).neg_()

    assert faults(bench.diagnose(bench.run(reverse_choice, [2], steps=steps))) == [("layer", 2)]


def test_without_weights_a_fault_in_every_layer_is_not_taken_for_another_scheme(q4_0):
    assert q4_0.diagnose(q4_0.run(scale_mlp(1.1), EVERY_LAYER), weights=None)["verdict"] != "match"
