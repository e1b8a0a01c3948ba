"""Faults are planted in a tiny model at 4 bits, by other code than the experiments', and have to be named."""

from unittest.mock import patch

import pytest
import torch
from tiny_runs import PROMPT, Bench, codes, scale_mlp

from catalogue import FAULTS
from llmdump_torch._diagnose import causes
from llmdump_torch._diagnose.causes.proof import Result, lead, reproduces
from llmdump_torch._diagnose.judge.limits import Judged
from llmdump_torch._diagnose.replay.comparison import Comparison, length
from llmdump_torch._diagnose.replay.timeline import Timeline

PLANT = {fault.description: fault.plant for fault in FAULTS}
SMALL = {"num_hidden_layers": 4, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
LOGITS = ("response", 0, "logits")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("causes"), **SMALL)


def cause_of(bench, fault, layers=(2,)):
    return bench.diagnose(bench.run(fault, layers))["first"]["cause"]


def assert_confirmed(cause, code, value=None):
    assert (cause["code"], cause["confirmed"]) == (code, True), cause["text"]
    assert cause["value"] == (value and pytest.approx(value, rel=0.1))
    assert cause["look_at"]


def clamp_product(site):
    hook = site.layer.down.register_forward_pre_hook(lambda _, args: args[0].clamp(-2.5, 2.5), prepend=True)
    site.undo.enter_context(hook)


def drop_residual(site):
    seen = []
    site.undo.enter_context(site.layer.mlp_norm.register_forward_pre_hook(lambda _, args: seen.append(args[0])))
    site.change_output(site.layer.mlp, lambda _, output: output - seen.pop())


def scale_mlp_end(site):
    site.change_output(site.layer.block.post_feedforward_layernorm, lambda _, output: 2 * output)


def turn_every_other_pair(site):
    site.change_angles(lambda angles: angles * (torch.arange(16) % 2))


@pytest.mark.parametrize(
    ("fault", "code", "value"),
    [
        (PLANT["RoPE positions are one too high in decode steps"], "position", 1),
        (PLANT["the mask is a sliding window of 8"], "mask", 8),
        (PLANT["query heads take key-value heads in turn, not in groups"], "head_grouping", None),
        (PLANT["one token's value is never written to the cache"], "cache", None),
        (PLANT["gate and up matrices swapped"], "swapped_tensors", None),
        (PLANT["norm epsilon 1e-2"], "norm_epsilon", 0.01),
        (PLANT["each pair of up weights swapped, as nibbles in the wrong order"], "permutation", None),
        (PLANT["1 added to the weights of the MLP's norm, as Gemma stores them"], "norm_offset", None),
        (clamp_product, "saturation", 2.5),
        (drop_residual, "residual", None),
    ],
)
def test_a_known_mistake_is_confirmed(bench, fault, code, value):
    assert_confirmed(cause_of(bench, fault, [0 if code == "norm_epsilon" else 2]), code, value)


def test_a_cause_in_every_layer_is_said_once(bench):
    def other_base(site):
        site.change_angles(lambda angles: angles * 50 ** -(torch.arange(16) / 16))

    document = bench.diagnose(bench.run(other_base, range(4)))
    assert_confirmed(cause := document["first"]["cause"], "rope_base", 500_000)
    assert cause["text"].startswith("Layer 0 is reproduced when RoPE's base is 500,000; the config says 10,000.")
    assert "explains layers 1 to 3" in cause["text"]
    assert not any(fault["cause"] for fault in document["also"])


def test_a_later_layer_with_another_fault_is_not_explained_away(bench):
    factors = iter([1.5, 0.5])
    cause = cause_of(bench, lambda site: scale_mlp(next(factors))(site), [1, 3])
    assert_confirmed(cause, "scale", 1.5)
    assert "same change" not in cause["text"]


def test_a_mistake_of_the_decode_kernel_is_said_to_be_one(bench):
    def set_gain(step, _):
        bench.device.layers[2].kernel.gain = 1.3 if step.position >= PROMPT else 1

    cause = bench.diagnose(bench.run(before_step=set_gain))["first"]["cause"]
    assert_confirmed(cause, "scale", 1.3)
    assert "in the decode steps only" in cause["text"]


def test_the_layer_is_found_within_a_chunk(bench):
    dumps = bench.run(PLANT["ReLU as the activation"], [2]).in_chunks([1, 3])
    assert_confirmed(cause := bench.diagnose(dumps)["first"]["cause"], "activation")
    assert "ReLU, in layer 2" in cause["text"]


def test_two_mistakes_with_one_effect_are_both_named_and_neither_confirmed(tmp_path):
    """The weights of a new Gemma's norms are 0, so adding 1 to those of the last doubles the MLP's output."""
    cause = cause_of(Bench(tmp_path, "gemma3_text", **SMALL), scale_mlp_end)
    assert (cause["code"], cause["confirmed"]) == ("ambiguous", False)
    assert "multiplies by 2 + weight" in cause["text"]
    assert "the MLP's output is multiplied by 2" in cause["text"]


@pytest.mark.parametrize(
    "fault",
    [
        lambda site: site.change_output(site.layer.activation, lambda x, y: y + 0.1 * x.sin()),
        lambda site: site.change_output(site.layer.mlp, lambda _, y: y * torch.linspace(1.2, 1.4, 128)),
        turn_every_other_pair,
    ],
)
def test_an_unknown_mistake_near_a_known_one_is_not_confirmed(bench, fault):
    cause = cause_of(bench, fault)
    assert cause is None or not cause["confirmed"], cause["text"]


def test_an_unknown_mistake_gets_its_part(bench):
    cause = cause_of(bench, lambda site: site.change_output(site.layer.mlp, lambda _, y: y.flip(-1)))
    assert (cause["code"], cause["confirmed"]) == ("mlp", False)


def test_infinity_that_f16_does_not_explain_is_not_confirmed(bench):
    cause = cause_of(bench, PLANT["one token's largest MLP output overflows to infinity"])
    assert (cause["code"], cause["confirmed"]) == ("overflow", False)


def test_an_experiment_that_breaks_does_not_lose_the_fault(bench, monkeypatch):
    monkeypatch.setattr(causes, "CATALOGUES", [[lambda scene: scene.parts.layer.no_such_part]])
    document = bench.diagnose(bench.run(scale_mlp(2), [2]))
    assert (document["first"]["chunk"], document["first"]["cause"]) == (2, None)
    assert "experiments_failed" in codes(document, "warnings")


def keep_shares(site):
    if isinstance(site.layer.router, torch.nn.Linear):
        pytest.skip("this Transformers chooses the experts outside the router")

    def hook(_, __, routed):
        return routed[0], routed[0].softmax(-1).gather(-1, routed[2]), routed[2]

    site.undo.enter_context(site.layer.router.register_forward_hook(hook))


def skip_head_norms(site):
    for norm in (site.layer.attention.q_norm, site.layer.attention.k_norm):
        site.change_output(norm, lambda given, _: given)


def norm_across_heads(site):
    for norm in (site.layer.attention.q_norm, site.layer.attention.k_norm):
        site.change_output(norm, lambda x, _, norm=norm: torch.nn.functional.rms_norm(x, x.shape[-2:]) * norm.weight)


def turn_whole_heads(site):
    def widen(_, args, kwargs):
        positions = torch.arange(kwargs["position_embeddings"][0].shape[1]) + site.run.position
        angles = (positions[:, None] * 10_000 ** -(torch.arange(16) / 16)).repeat(1, 1, 2)
        return args, kwargs | {"position_embeddings": (angles.cos(), angles.sin())}

    site.undo.enter_context(patch.object(site.layer.attention, "rotary_ndims", 32))
    site.undo.enter_context(site.layer.attention.register_forward_pre_hook(widen, with_kwargs=True))


def unscaled_angles(site):
    site.change_angles(lambda plain: plain)


def output_in_f16(site):
    site.change_output(site.layer.block, lambda _, y: (y[0].half().float(),) if type(y) is tuple else y.half().float())


@pytest.mark.parametrize(
    ("model_type", "settings", "fault", "code"),
    [
        ("mixtral", {"num_local_experts": 4}, keep_shares, "router"),
        ("qwen3", {"initializer_range": 0.15}, skip_head_norms, "missing_norm"),
        ("qwen3", {}, norm_across_heads, "norm_kind"),
        ("llama", {"rope_scaling": {"rope_type": "linear", "factor": 4.0}}, unscaled_angles, "rope_scaling"),
        # The simulated device has no soft cap.
        ("gemma2", {"attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 32}, lambda _: None, "soft_cap"),
        ("granite", {"embedding_multiplier": 3e5}, output_in_f16, "overflow"),
    ],
)
def test_the_mistakes_of_other_models(tmp_path, model_type, settings, fault, code):
    assert_confirmed(cause_of(Bench(tmp_path, model_type, **SMALL | settings), fault), code)


def test_the_share_of_a_head_that_is_turned(tmp_path):
    bench = Bench(tmp_path, "phi", partial_rotary_factor=0.5, **SMALL)
    assert_confirmed(cause_of(bench, turn_whole_heads), "rope_share", 1)


@pytest.mark.parametrize(
    ("change", "code", "value"),
    [
        (lambda logits: logits.roll(1, -1), "permutation", None),
        (lambda logits: logits.index_fill(-1, torch.arange(224, 256), 0), "zeros", None),
        (lambda logits: logits / 0.8, "scale", 1.25),
    ],
)
def test_a_mistake_of_the_head_is_confirmed(bench, change, code, value):
    first = bench.diagnose(bench.run().edited(LOGITS, change))["first"]
    assert first["stage"] == "head"
    assert_confirmed(first["cause"], code, value)


def result(difference):
    """Rows whose noise has length 1."""
    count, ones = len(difference), torch.ones(len(difference))
    timeline = Timeline([(0, 0, count)], dict(enumerate(range(count))), torch.device("cpu"))
    return Result(
        Judged(None, Comparison(torch.arange(count), length(difference), ones, ones), timeline), difference, ones
    )


def directions(count):
    return torch.nn.functional.normalize(torch.randn(count, 20, 512, generator=torch.Generator().manual_seed(0)), dim=2)


def test_dipping_under_the_limit_proves_nothing():
    noise, known, unknown = directions(3)
    before, after = result(noise + 0.8 * known + 0.6 * unknown), result(noise + 0.6 * unknown)
    assert before.judged.is_wrong
    assert not after.judged.is_wrong
    assert not reproduces(before, after, None)
    assert reproduces(before, result(noise), None)


def test_a_fit_is_judged_on_the_tokens_that_it_did_not_use():
    noise, fault, other = directions(3)
    fitted = torch.arange(1, 20, 2)
    left = (0.6 * other).index_fill(0, fitted, 0)
    before, after = result(noise + 3 * fault), result(noise + left)
    assert reproduces(before, after, None)
    assert not reproduces(before, after, fitted)


def test_a_rival_within_the_noise_is_not_told_apart():
    noise, gap = directions(2)
    assert lead(result(noise), noise + 0.1 * gap) < 1 < lead(result(noise), noise + 0.5 * gap)
