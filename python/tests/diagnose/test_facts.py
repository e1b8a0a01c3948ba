"""What a run states of its settings and types is checked with no file."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from tiny_runs import Bench, codes, faults, scale_mlp

import score_diagnose
from llmdump import LlmdumpError
from llmdump_torch._diagnose.original import Original
from llmdump_torch._diagnose.weights import StatedTypes
from llmdump_torch._diagnose.weights.gguf_file import decode

RIGHT = {"rope_base": "10000", "rope_scale": "1", "rope_dimensions": "64", "norm_epsilon": "1e-06,0.5"}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("facts"))


@pytest.fixture(scope="module")
def healthy(bench):
    return bench.run()


def stating(**settings):
    return {f"settings.{key}": value for key, value in (RIGHT | settings).items()}


def test_right_and_unreadable_settings_are_a_match(bench, healthy):
    facts = stating(rope_dimensions="1,2,3,...", window="x") | {"weights.types": "q4_0; what; ffn_up q4_0 9-1"}
    document = bench.diagnose(healthy, facts, weights=None)
    assert (document["verdict"], "weights" in document["unchecked"]) == ("match", True)


def test_each_wrong_setting_is_named(bench, healthy):
    facts = stating(rope_base="10000,500", rope_scale="0.25", rope_dimensions="32", norm_epsilon="0.001")
    document = bench.diagnose(healthy, facts, weights=None)
    assert faults(document) == [("weights", 0)] * 4
    causes = [fault["cause"] for fault in (document["first"], *document["also"])]
    expected = {"rope_base": 500, "rope_scaling": 4, "rope_share": 32, "norm_epsilon": 0.001}
    assert {cause["code"]: cause["value"] for cause in causes if cause["confirmed"]} == expected


@pytest.mark.parametrize("base", ["nan", "inf"])
def test_a_setting_that_is_no_number_is_named(bench, healthy, base):
    cause = bench.diagnose(healthy, stating(rope_base=base))["first"]["cause"]
    assert (cause["code"], cause["value"]) == ("rope_base", None)
    assert f"as {base}," in cause["text"]


def test_beside_a_right_file_the_layer_goes_first(bench, healthy):
    document = bench.diagnose(bench.run(scale_mlp(1.5), [3]), stating(rope_base="500"))
    assert faults(document) == [("layer", 3)]
    assert "wrong_setting" in codes(document, "warnings")
    assert faults(bench.diagnose(healthy, stating(rope_base="500"))) == [("weights", 0)]


def naming(path):
    return {"model.path": str(path), f"model.file.{path.name}": str(path.stat().st_size)}


def test_the_file_that_the_run_names_is_used(bench, healthy):
    document = bench.diagnose(healthy, naming(bench.weights / "model.safetensors"), weights=None)
    assert (document["verdict"], "weights" in document["unchecked"]) == ("match", False)
    assert "weights_found" in codes(document, "notes")


def test_a_named_file_that_cannot_be_read_is_left_out(bench, healthy, tmp_path):
    (path := tmp_path / "model.gguf").write_bytes(b"GGUF of tomorrow")
    document = bench.diagnose(healthy, naming(path), weights=None)
    assert (document["verdict"], "weights" in document["unchecked"]) == ("match", True)
    assert "weights_unread" in codes(document, "warnings")
    with pytest.raises(LlmdumpError, match="damaged"):
        bench.diagnose(healthy, naming(path), weights=path)


def test_a_named_file_of_another_model_is_refused(bench, healthy, tmp_path):
    other = Bench(tmp_path, intermediate_size=128).weights / "model.safetensors"
    with pytest.raises(LlmdumpError, match="is not made from"):
        bench.diagnose(healthy, naming(other), weights=None)


def test_scoring_compares_a_file_once_and_gives_the_same_verdicts(bench, healthy):
    def verdicts():
        return [bench.diagnose(healthy, facts) for facts in (stating(rope_base="500"), stating())]

    wanted = verdicts()
    with (
        patch.object(score_diagnose, "check_weights", wraps=score_diagnose.check_weights) as check,
        score_diagnose.each_file_compared_once(),
    ):
        found = verdicts()
    assert check.call_count == 1
    for one, other in zip(found, wanted, strict=True):
        assert one | {"view": one["view"]["stages"]} == other | {"view": other["view"]["stages"]}


def test_stated_types_reach_each_matrix(bench):
    facts = {"weights.types": "q8_0; ffn_down q4_1 0-1,4; attn_v q2_K 3; token_embd f16"}
    types = StatedTypes(Original(bench.model), facts)
    down = [types.type_of(f"model.layers.{layer}.mlp.down_proj.weight") for layer in range(6)]
    assert down == ["Q4_1", "Q4_1", "Q8_0", "Q8_0", "Q4_1", "Q8_0"]
    outer = ("model.embed_tokens.weight", "model.norm.weight", "lm_head.weight")
    assert [types.type_of(name) for name in outer] == ["F16", "F32", "Q8_0"]
    assert not types.can_round
    assert list(types.coarse()) == [
        ("blk.3.attn_v.weight", 3, "blk.3.attn_v.weight is Q2_K, and most of its kind are Q8_0")
    ]


def test_q2_0_is_decoded():
    block = np.frombuffer(np.float16(0.5).tobytes() + bytes([0b11100100] * 16), np.uint8)
    assert torch.equal(decode(block.copy(), "Q2_0"), torch.tensor([-0.5, 0, 0.5, 1] * 16))
