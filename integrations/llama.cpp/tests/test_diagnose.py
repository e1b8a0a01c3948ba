"""`llmdump diagnose` on SmolLM2's runs, with no file of weights: it has only what the run states."""

import pytest
from runtime import BUILD, SMOLLM2, STATE_VERSION, TEXT, diagnose, run

pytestmark = pytest.mark.slow


@pytest.fixture
def diagnosed(tmp_path):
    def diagnosed(*options, source=SMOLLM2, level=1):
        model = tmp_path / "model.gguf"
        model.symlink_to(source)
        command = BUILD / "llmdump-llama", model, "--threads=1", "--prompt", TEXT, "--generate=2", *options
        done = run(*command, LLMDUMP_LEVEL=level, LLMDUMP_DIR=tmp_path / "run")
        assert done.returncode == 0, done.stderr
        model.unlink()
        report = diagnose(tmp_path / "run")
        assert "weights_found" not in [note["code"] for note in report["notes"]]
        return report

    return diagnosed


def test_a_chat_at_4_bits_with_a_quantized_cache_is_a_match(diagnosed):
    quantized = SMOLLM2.with_name("smollm2-q4_0.gguf")
    report = diagnosed("--chat", "--cache-type=q8_0", "--flash-attn=on", source=quantized)
    assert (report["verdict"], report["unchecked"], report["warnings"]) == ("match", ["weights"], [])


def test_an_overridden_setting_is_named(diagnosed):
    report = diagnosed("--override-kv=llama.rope.freq_base=float:10000")
    cause = report["first"]["cause"]
    assert (report["first"]["name"], cause["code"], cause["value"]) == ("settings.rope_base", "rope_base", 10000)


@pytest.mark.skipif(STATE_VERSION < 4, reason="b9222 has no 8-bit floats")
@pytest.mark.parametrize("level", [1, 2])
def test_a_cache_of_8_bit_floats_is_no_fault(diagnosed, level):
    assert diagnosed("--cache-type=f8_e4m3", "--flash-attn=on", level=level)["first"] is None
