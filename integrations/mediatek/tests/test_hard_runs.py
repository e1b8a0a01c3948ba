"""4-bit weights, caches, gross faults and runs with gaps. These are left to .ci/full."""

import shutil

import pytest
from conftest import codes, offered, place


@pytest.mark.parametrize("dtype", ["i16", "f16"])
@pytest.mark.parametrize(("fault", "layer"), [("scramble", 0), ("zeros", 1), ("skip", 2)])
def test_a_gross_fault_does_not_mislead_the_reading(phone, judge, dtype, fault, layer):
    verdict = judge(phone.run(dtype=dtype, fault=fault, fault_layer=layer, fault_when="prompt"))
    assert place(verdict) == ("layer", 0, layer // 2)
    assert verdict.first.layers[0] <= layer <= verdict.first.layers[1]


@pytest.mark.parametrize("dtype", ["i16", "f16"])
@pytest.mark.parametrize("has_weights", [False, True])
def test_4_bit_weights_are_no_fault_and_hide_none(phone, dtype, has_weights):
    settings = {"bits": 4, "dtype": dtype, "layers": [3, 1, 2]}
    weights = phone.coarse if has_weights else None
    verdict = phone.diagnose(phone.run(**settings), weights=weights)
    assert (verdict.verdict, offered(verdict)["layers_per_chunk"]) == ("match", [3, 1, 2])
    faulty = phone.run(**settings, fault="mlp", fault_layer=3, fault_factor=1.2)
    assert place(phone.diagnose(faulty, weights=weights)) == ("layer", 0, 1)


def test_one_chunk_that_ends_in_the_logits_is_read(phone):
    verdict = phone.diff(phone.run(layers=[6], dtype="f16"))
    assert (verdict.verdict, offered(verdict)["logits_chunk"]) == ("match", 0)


@pytest.mark.parametrize("bits", [32, 4])
def test_a_small_fault_in_the_first_chunk_is_seen_and_blames_no_other(phone, bits):
    verdict = phone.diagnose(phone.run(bits=bits, head="separate", fault="mlp", fault_layer=1, fault_factor=1.1))
    assert (place(verdict), verdict.also) == (("layer", 0, 0), [])


def test_diff_raises_no_alarm_at_4_bits(phone):
    assert phone.diff(phone.run(bits=4)).verdict != "diverged"


@pytest.mark.parametrize(
    ("settings", "dumpkv", "padding"),
    [
        ({}, "2x64", "left"),
        ({"cache_dtype": "f16", "cache_layout": "positions", "cache_newest": "appended"}, "1x128", "right"),
        ({"cache_dtype": "i8", "cache_layout": "positions"}, "1x64", "left"),
        ({"cache_layout": "channels", "cache_newest": "appended"}, "64x2", "right"),
        ({"token_size": 16, "decode": 0}, "2x64", "left"),
    ],
    ids=str,
)
def test_the_caches_layout_gives_dumpkv(phone, judge, settings, dumpkv, padding):
    verdict = judge(phone.run(dump={"level": "2"}, layers=[1, 2, 3], **settings))
    table = offered(verdict)["tensor"][-1]
    assert (verdict.inferred.dumpkv, table["padding"]) == (dumpkv, padding)
    assert (verdict.verdict, table["dtype"]) == ("match", settings.get("cache_dtype", "i16"))


def test_dumpkv_makes_a_recording_small(phone):
    dump = {"level": "2", "format": "recording"}
    whole = phone.run(dump=dump, decode=30)
    changes = phone.run(dump=dump | {"kv": phone.diff(whole).inferred.dumpkv}, decode=30)
    assert (changes / "recording.llmdump").stat().st_size * 4 < (whole / "recording.llmdump").stat().st_size
    assert phone.diff(changes).verdict == "match"


def test_sizes_that_are_not_the_models_are_refused(phone, judge):
    run = phone.run()
    for file in run.glob("inference/*/*/output.bin"):
        file.write_bytes(file.read_bytes()[:-6])
    shutil.rmtree(run / "meta")
    verdict = judge(run)
    assert (verdict.verdict, verdict.reasons[0].code) == ("inconclusive", "unclear_reading")


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"accepted": 2, "decode_size": 4}, "unknown_tokens"),
        ({"dump": {"names": "-sampled_token"}}, "unknown_tokens"),
        ({"dump": {"steps": "0-1,4-"}}, "unknown_tokens"),
        ({"dump": {"chunks": "0-1"}}, "unclear_reading"),
    ],
    ids=str,
)
def test_a_run_that_cannot_be_followed_to_its_end_is_no_match(phone, judge, settings, code):
    verdict = judge(phone.run(**settings))
    assert verdict.verdict == "inconclusive"
    assert code in codes(verdict.reasons)
    assert place(judge(phone.run(**settings, fault="mlp", fault_layer=2))) == ("layer", 0, 1)


def test_a_baseline_is_read_in_the_same_way(phone):
    faulty = phone.run(bits=4, fault="mlp", fault_layer=2, decode=0)
    assert place(phone.diff(faulty, baseline=phone.run(bits=4, decode=0, token_size=16))) == ("layer", 0, 1)
