import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
import torch
import transformers

import llmdump
import llmdump_torch

sys.path.insert(0, str(Path(__file__).parents[1] / "stand-in"))
import runner

torch.set_num_threads(1)

PROMPT = [(37 * index) % 290 + 3 for index in range(13)]
SIZES = {"vocab_size": 300, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 6}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.08}


class Phone:
    """A tiny model in the stand-in."""

    def __init__(self, folder, program):
        torch.manual_seed(0)
        self.folder, self.program, self.model, self.coarse = folder, program, folder / "model", folder / "coarse"
        self.original = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)).eval()
        self.original.save_pretrained(self.model)
        rounded = llmdump_torch.load_model(self.model)
        runner.round_to_4_bits(rounded, 32)
        rounded.save_pretrained(self.coarse)
        self._weights = {
            32: runner.export(self.original, folder / "32.bin"),
            4: runner.export(rounded, folder / "4.bin"),
        }

    def run(self, prompts=(PROMPT,), bits=32, dump=(), **settings):
        settings = runner.Settings(**{"layers": [2, 2, 2]} | settings)
        prompts = [("a prompt", tokens) for tokens in prompts]
        return runner.run(self.program, self._weights[bits], self.new_folder(), prompts, settings, **dict(dump))

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def diagnose(self, run, **options):
        return shown(llmdump.diagnose(run, self.model, **options))

    def diff(self, run, **options):
        steps = llmdump_torch.read_steps(
            run, sequence=options.get("sequence"), tokens=options.get("tokens"), describe=options.get("describe")
        )
        llmdump_torch.write_reference(self.original, steps, reference := self.new_folder())
        return shown(llmdump.diff(run, reference, **options))


def offered(verdict):
    return tomllib.loads(verdict.inferred.description)


def codes(remarks):
    return {remark.code for remark in remarks}


def place(verdict):
    assert verdict.verdict == "diverged"
    return verdict.first.stage, verdict.first.step, verdict.first.chunk


def shown(verdict):
    print(verdict)  # If the test fails.
    return verdict


@pytest.fixture(scope="session")
def phone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phone")
    return Phone(folder, runner.build(folder))


@pytest.fixture(params=["diagnose", "diff"])
def judge(request, phone):
    return getattr(phone, request.param)
