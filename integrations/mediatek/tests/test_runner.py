"""What the stand-in dumps, with no description."""

import shutil

import numpy as np
import pytest
from conftest import PROMPT, codes, offered, place

import llmdump
import llmdump_torch

OTHER_PROMPT = [(53 * index) % 280 + 5 for index in range(19)]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"dtype": "f16", "padding": "right", "stops": True},
        {"layers": [1, 3, 2], "head": "separate", "token_size": 32},
        {"layers": [4, 1, 1], "dtype": "f16", "remainder": "last", "decode_size": 4},
        {"layers": [1] * 6, "token_size": 1},
        {"layers": [3, 3, 0], "decode": 0},
    ],
    ids=str,
)
def test_a_healthy_run_is_read_as_it_was_made(phone, judge, settings):
    verdict = judge(phone.run(**settings))
    assert verdict.verdict == "match"
    assert verdict.compared.token_count == len(PROMPT) + settings.get("decode", 6)
    found, layers = offered(verdict), settings.get("layers", [2, 2, 2])
    assert found["layers_per_chunk"] == [count for count in layers if count]
    assert found.get("logits_chunk") == (None if "head" in settings else len(layers) - 1)
    assert {table["dtype"] for table in found["tensor"]} == {settings.get("dtype", "i16")}
    assert found["tensor"][0]["first_padding"] == settings.get("padding", "left")
    assert ("scales_fitted" in codes(verdict.warnings)) == ("dtype" not in settings)


@pytest.mark.parametrize("dtype", ["i16", "f16"])
@pytest.mark.parametrize("layer", [2, 5])
def test_a_fault_in_the_prompt_is_named(phone, judge, dtype, layer):
    verdict = judge(phone.run(dtype=dtype, fault="mlp", fault_layer=layer, fault_when="prompt"))
    stage, step, chunk = place(verdict)
    assert (stage, step) == ("layer", 0)
    assert verdict.first.layers[0] <= layer <= verdict.first.layers[1]
    assert chunk == layer // 2


@pytest.mark.parametrize("dtype", ["i16", "f16"])
@pytest.mark.parametrize("layer", [0, 3, 5])
def test_a_fault_only_in_decoding_is_named(phone, judge, dtype, layer):
    run = phone.run(dtype=dtype, fault="position", fault_layer=layer, fault_when="decode", decode=20)
    assert place(judge(run)) == ("layer", 2, layer // 2)


@pytest.mark.parametrize(("store", "dtype"), [("tree", "f16"), ("recording", "i16"), ("the SDK's own", "i16")])
def test_each_of_two_prompts_is_a_sequence(phone, judge, store, dtype):
    def run(**settings):
        dump = {"format": "recording" if store == "recording" else "tree"}
        folder = phone.run([PROMPT, OTHER_PROMPT], dump=dump, dtype=dtype, stops=True, **settings)
        if store == "the SDK's own":
            shutil.rmtree(folder / "meta")
        return folder

    healthy = run()
    for sequence, prompt in enumerate([PROMPT, OTHER_PROMPT]):
        verdict = judge(healthy, sequence=sequence)
        assert (verdict.verdict, verdict.compared.token_count) == ("match", len(prompt) + 6)
    assert place(judge(run(fault="position", fault_layer=2, fault_when="decode"))) == ("layer", 11, 1)


def test_the_offered_description_gives_real_values_and_the_same_verdict(phone, judge):
    run = phone.run(dump={"level": "2"})
    judge(run, save_description=run / "describe.toml")
    verdict = judge(run)
    assert (verdict.verdict, verdict.inferred) == ("match", None)
    llmdump_torch.write_reference(phone.original, llmdump_torch.read_steps(run), reference := phone.new_folder())
    ours, theirs = llmdump.open(run)["4/chunk_1/output"], llmdump.open(reference)["4/chunk_3/output"]
    np.testing.assert_allclose(ours, theirs, atol=2e-3 * np.abs(theirs).max())
    with pytest.raises(llmdump.LlmdumpError, match="exists"):
        judge(run, save_description=run / "describe.toml")


def test_a_fitted_scale_says_that_it_could_hide_the_fault_that_a_given_one_shows(phone, judge):
    run, export = phone.run(head="separate"), phone.new_folder() / "describe.toml"
    export.write_text(judge(run).inferred.description.replace("fitted_scale =", "scale ="))
    assert judge(run, describe=export).warnings == []
    for file in run.glob("inference/*/chunk_2/output.bin"):
        (np.fromfile(file, "<i2") // 2).tofile(file)
    assert place(judge(run, describe=export)) == ("layer", 0, 2)
    # The fault is in the saved scale too.
    for fitted in (judge(run, save_description=run / "describe.toml"), judge(run)):
        assert (fitted.verdict, codes(fitted.warnings)) == ("match", {"scales_fitted"})
        assert "could hide a fault" in " ".join(str(fitted).split())


def test_fixed_limits_fit_no_scale(phone):
    run = phone.run(head="separate")
    assert phone.diff(run, atol=0.1).verdict == "inconclusive"
    phone.diff(run, save_description=(description := run / "describe.toml"))
    assert phone.diff(run, atol=0.1).verdict == "match"
    description.write_text(description.read_text().replace("fitted_scale", "#"))
    assert phone.diff(run, atol=0.1).verdict == "diverged"


def test_two_readings_that_fit_are_refused_until_a_description_chooses(phone, judge):
    # Every row of such a prompt is the same, and so is that of the padding, but for its rounding.
    run = phone.run([[0] * 5], head="separate", layers=[1, 3, 2])
    for file in run.glob("inference/0/*/output.bin"):
        (np.fromfile(file, "<i2") + (np.arange(8 * 128) == 0)).astype("<i2").tofile(file)
    verdict = judge(run)
    assert (verdict.verdict, verdict.inferred) == ("inconclusive", None)
    assert "on the left and on the right" in verdict.reasons[0].text
    rule = '[[tensor]]\nname = "output"\ndtype = "i16"\nshape = [-1, 128]\ntoken_axis = 0\npadding = "left"\n'
    (run / "describe.toml").write_text(rule)
    verdict = judge(run)
    assert verdict.verdict != "diverged" and offered(verdict)["layers_per_chunk"] == [1, 3, 2]


def test_a_run_that_kept_only_its_last_steps_is_read_from_those(phone, judge):
    dump = {"keep": "last", "budget": "128K", "format": "recording"}
    verdict = judge(phone.run(layers=[1, 3, 2], decode=200, cache_size=256, dump=dump))
    assert verdict.verdict != "diverged" and offered(verdict)["layers_per_chunk"] == [1, 3, 2]
    assert "steps_given_up" in codes(verdict.warnings)
