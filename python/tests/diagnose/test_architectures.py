"""Recent architectures on the simulated device, at 4 bits and at f16."""

import pytest
from conftest import tiny_model
from recent_models import RECENT, recent_model

import llmdump
import plant
from catalogue import Fault
from device import F16, Q4_0, Device

STEPS = plant.split_into_steps([(7 * index) % 250 + 3 for index in range(14)])
# In Gemma 3n and 4 this layer reads an earlier layer's keys and values.
FAULTY_LAYER = 2
GPT2 = {"hidden_size": 128, "vocab_size": 256, "initializer_range": 0.1}


def sharpen_attention(site):
    site.layer.kernel.gain = 1.5


@pytest.mark.parametrize("precision", [Q4_0, F16], ids=lambda precision: precision.name)
@pytest.mark.parametrize("model_type", [*RECENT, "gpt2"])
def test_a_healthy_run_matches_and_a_fault_is_placed(model_type, precision, tmp_path):
    # GPT-2 keeps its matrices transposed, so their blocks run down the columns.
    model = tiny_model("gpt2", **GPT2) if model_type == "gpt2" else recent_model(model_type)
    model.save_pretrained(tmp_path / "model")
    device = Device(model)
    device.set_precision(precision)
    device.save_weights(tmp_path / "weights")
    fault = plant.Planted(Fault("scores times 1.5", sharpen_attention, None, False), FAULTY_LAYER, 0, 0)
    plant.run_device(device, STEPS, tmp_path / "healthy", "plain")
    plant.run_device(device, STEPS, tmp_path / "faulty", "plain", fault)

    healthy, faulty = (
        llmdump.diagnose(tmp_path / run, tmp_path / "model", weights=tmp_path / "weights")
        for run in ("healthy", "faulty")
    )
    assert healthy.verdict == "match", healthy.first or healthy.reasons
    assert not {"weights", "embeddings", "layer", "head"} & set(healthy.unchecked)
    assert faulty.verdict == "diverged"
    assert [(found.stage, found.chunk) for found in (faulty.first, *faulty.also)] == [("layer", FAULTY_LAYER)]
    assert (faulty.first.cause.code, faulty.first.cause.confirmed) == ("scale", True), faulty.first.cause.text
    assert faulty.first.cause.value == pytest.approx(1.5, rel=0.1)
