"""Runs of a tiny model on the simulated device, held in memory so that a test can edit them."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path
from random import Random

import numpy as np
import torch
import transformers

import llmdump
from catalogue import Site
from device import Q4_0, Device
from llmdump_torch import Step
from llmdump_torch._diagnose import diagnose
from llmdump_torch._hooks import attach
from llmdump_torch._reference import Session, _dump_caches
from llmdump_torch._tree import TokenAxis, Tree

LAYERS = 6
PROMPT = 12
TOKENS = [(7 * index) % 250 + 3 for index in range(400)]
SIZES = {"vocab_size": 256, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": LAYERS}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2, "initializer_range": 0.08}


def steps_of(prompt=PROMPT, decoded=4):
    decode = [Step(1 + index, prompt + index, (TOKENS[prompt + index],)) for index in range(decoded)]
    return [Step(0, 0, tuple(TOKENS[:prompt])), *decode]


class Dumps(dict):
    """From (kind, chunk, name, step) to a tensor and its token axis."""

    def without(self, unwanted):
        return Dumps({key: value for key, value in self.items() if not unwanted(*key)})

    def edited(self, wanted, change):
        """`change` edits a copy of each tensor whose key starts with `wanted`, or returns another."""
        result = Dumps(self)
        for key, (tensor, axis) in self.items():
            if key[: len(wanted)] == wanted:
                changed = change(copy := tensor.clone())
                result[key] = changed if changed is not None and changed.ndim == copy.ndim else copy, axis
        return result

    def in_chunks(self, ends):
        """Keeps the outputs of the layers `ends`, as chunks 0, 1 and so on."""
        kept = self.without(lambda kind, chunk, *_: kind == "chunk_output" and chunk not in ends)
        return Dumps(
            {
                (kind, ends.index(chunk) if kind == "chunk_output" else chunk, *rest): value
                for (kind, chunk, *rest), value in kept.items()
            }
        )


class Bench:
    def __init__(self, folder, model_type="llama", precision=Q4_0, **sizes):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(model_type, **SIZES | sizes)
        self.folder, self.model, self.weights = folder, folder / "model", folder / "weights"
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        model.save_pretrained(self.model)
        self.device = Device(model)
        self.device.set_precision(precision)
        self.device.save_weights(self.weights)

    def run(self, fault=None, layers=(), *, steps=None, inner=False, caches=False, before_step=None):
        folder, device = self._new_folder(), self.device
        device.reset_attention("plain")
        with torch.inference_mode(), attach(device.model, folder, inner=inner) as run, ExitStack() as undo:
            for layer in layers:
                fault(Site(device.layers[layer], device.layers[0], PROMPT + 1, Random(0), run, undo))
            session = Session(device.model, run)
            for step in steps or steps_of():
                if before_step:
                    before_step(step, session)
                session.feed(step.tokens, step.position)
                if caches:
                    _dump_caches(run.tree, session.cache, step.number, run.position)
        dumps = Dumps()
        for line in map(json.loads, (folder / "meta/index.jsonl").read_text().splitlines()):
            if "dump" in line:
                key = line["kind"], line.get("chunk", 0), line["dump"], line["step"]
                dumps[key] = (
                    torch.tensor(np.load(folder / line["file"])),
                    line.get("tokens") and TokenAxis(**line["tokens"]),
                )
        return dumps

    def _new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def store(self, dumps, facts=()):
        with Tree(folder := self._new_folder()) as tree:
            for key, value in dict(facts).items():
                tree.set_fact(key, value)
            for (kind, chunk, name, step), (tensor, axis) in dumps.items():
                tree.dump(kind, name, tensor, step=step, chunk=chunk, tokens=axis)
        return folder

    def diagnose(self, dumps, facts=(), **options):
        document = diagnose(llmdump.open(self.store(dumps, facts)), self.model, **{"weights": self.weights} | options)
        # Shown if the test fails.
        print({key: value for key, value in document.items() if key != "view"})
        print([(row["label"], row["excess"], row["noise"]) for row in document["view"]["rows"]])
        return json.loads(json.dumps(document, allow_nan=False))


def faults(document):
    return [(each["stage"], each["chunk"]) for each in (document["first"], *document["also"]) if each]


def codes(document, key):
    return {each["code"] for each in document[key]}


def evidence(document):
    return "\n".join(document["first"]["evidence"])


def note(document, code):
    return next(each["text"] for each in document["notes"] if each["code"] == code)


def scale_mlp(factor):
    return lambda site: site.change_output(site.layer.mlp, lambda _, output: output * factor)
