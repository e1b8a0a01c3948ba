#!/usr/bin/env python3
"""Makes cases for score.py of the failures in field_faults.py, at f16 and at 4 bits."""

import argparse
import json
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

import field_faults as faults
import npu
import plant
from catalogue import Site
from device import F16, Q4_0, W8A16, Device
from field_faults import Prompt, Scene
from llmdump_torch import LlmdumpError, load_model, write_reference
from llmdump_torch._hooks import attach
from llmdump_torch._reference import Session
from llmdump_torch._tree import require_unused

SMOLLM2 = plant.MODELS[0].name
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
GRANITE_LAYERS = 3
# With its router this many times sharper, the chosen experts have nearly all the weight.
SHARPER = 4
DECODE_STEPS = 5
TEMPERATURE = 0.8
SHORT, LONG = "Why is the sea salty, but a river is not?", " ".join(plant.PROMPTS * 2)

Case = dict[str, Any]


@dataclass(frozen=True)
class Row:
    name: str
    description: str | None
    plant: Callable[[Scene], None]
    question: str = SHORT


ROWS = (
    Row("healthy", None, faults.healthy),
    Row("healthy-long", None, faults.healthy, LONG),
    Row("angles", "RoPE's angles are computed in f16", faults.angles_in_f16, LONG),
    Row("decode", "the decode kernel's attention scores are 20% too large", faults.wrong_decode_kernel),
    Row("race", "64 values of the MLP's output are lost in one step", faults.race),
    Row("zeroed-logits", "the last 2,048 logits are zero", faults.zeroed_logits),
    Row("shifted-logits", "all logits are one place off", faults.shifted_logits),
    Row("end-token", "the end token's row is swapped with another", faults.swapped_end_token),
    Row("final-norm", "the final norm's weight is all ones", faults.final_norm_of_ones),
    Row("bos", "the prompt has one BOS too many", faults.second_bos),
    Row("template", "the prompt has another model's chat template", faults.other_template),
    Row("sampler", "the sampler returns a token that the logits rule out", faults.unlikely_token),
)
EXPERT_ROWS = (
    Row("healthy", None, faults.healthy),
    Row("router", "the router does not renormalise its chosen weights", faults.no_renormalising),
)


def add_text(folder: Path, file: str, text: str, **entry: object) -> None:
    """A capture holds only tensors."""
    (folder / file).parent.mkdir(exist_ok=True)
    size = (folder / file).write_bytes(text.encode())
    *lines, end = (folder / "meta/index.jsonl").read_text().splitlines(keepends=True)
    line = json.dumps({"dump": Path(file).stem, "sequence": 0, **entry, "file": file, "bytes": size})
    # The prompt comes before the steps.
    lines.insert(1 if entry["kind"] == "prompt" else len(lines), line + "\n")
    (folder / "meta/index.jsonl").write_text("".join([*lines, end]))


def generate(device: Device, tokenizer: Any, row: Row, folder: Path, seed: int) -> Case:
    """Answers the row's question with its fault planted, and returns the truth."""
    turns = [{"role": "system", "content": "You are a patient teacher."}, {"role": "user", "content": row.question}]
    text = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    dice, random, chosen = torch.Generator().manual_seed(seed), Random(f"{seed} {folder.name}"), list[int]()

    def sample(_: int, logits: Tensor) -> int:
        return int(torch.multinomial((logits / TEMPERATURE).softmax(-1), 1, generator=dice))

    device.reset_attention("plain")
    with torch.inference_mode(), attach(device.model, folder) as run, ExitStack() as undo:
        run.set_fact("runtime", "simulated device")
        sites = [Site(layer, layer, 0, random, run, undo) for layer in device.layers]
        scene = Scene(device, sites, tokenizer, Prompt(text, tokenizer(text)["input_ids"]), sample)
        row.plant(scene)
        session, tokens = Session(device.model, run), scene.prompt.tokens
        for step in range(1 + DECODE_STEPS):
            chosen.append(scene.sample(step, session.feed(tokens, run.position)[0, -1]))
            tokens = chosen[-1:]
    text = scene.prompt.text
    add_text(folder, "prompt/text.txt", text, kind="prompt", form="text", dtype="u8", shape=[len(text.encode())])
    for step, token in enumerate(chosen):
        file = f"inference/{step}/response/sampled_token.txt"
        add_text(folder, file, str(token), kind="response", step=step, form="number", dtype="i64", shape=[1])
    return {"run": folder.name, "fault": row.description, "first_faulty_layer": None, **scene.truth}


def clamp_few_tokens(device: Device, tokenizer: Any, folder: Path, seed: int) -> Case:
    """In a layer where the clamp touches a few tokens, and changes one's update by as much as any planted fault."""
    healthy = folder.with_name(folder.name.replace("clamp", "healthy"))
    for layer in Random(seed).sample(range(len(device.layers)), len(device.layers)):
        row = Row("clamp", "the MLP's product is clamped to ±8", partial(faults.clamped_product, layer))
        case = generate(device, tokenizer, row, folder, seed)
        if 2 <= len(case["positions"]) <= 5 and plant.measure_effect(folder, healthy, layer, 1) >= plant.LEAST_EFFECT:
            return case
        shutil.rmtree(folder)
    raise LlmdumpError("the clamp touches a few tokens in no layer; try another seed")


def unscaled_chunks(device: Device, tokenizer: Any, out: Path) -> Case:
    """A healthy NPU, whose chunks each have a scale of their own that the run does not give."""
    steps, scratch = plant.split_into_steps(tokenizer(plant.PROMPTS[0])["input_ids"]), out / "scratch"
    device.reset_attention("plain")
    write_reference(device.model, steps, scratch / "calibration")
    chip = npu.Npu(scratch / "calibration", len(device.layers))
    with chip.rounding_between_chunks(device):
        plant.run_device(device, steps, scratch / "run", "plain")
    chip.store(scratch / "run", out / "unscaled")
    shutil.rmtree(scratch)
    description = out / "unscaled/describe.toml"
    description.write_text(re.sub(r"scale = .*\n", "", description.read_text()))
    (out / "npu.toml").write_text(npu.MAPPING)
    return {"run": "unscaled", "fault": None, "first_faulty_layer": None, "options": ["--map", "npu.toml"]}


def plant_smollm2(out: Path, weights: Path, seed: int) -> Iterator[Case]:
    device, tokenizer = Device(load_model(SMOLLM2)), AutoTokenizer.from_pretrained(SMOLLM2)
    for precision in (F16, Q4_0, W8A16):
        device.set_precision(precision)
        device.save_weights(saved := weights / f"llama-{precision.name}")
        if precision is W8A16:
            cases = [unscaled_chunks(device, tokenizer, out)]
        else:
            cases = [generate(device, tokenizer, row, out / f"{precision.name}-{row.name}", seed) for row in ROWS]
            cases.append(clamp_few_tokens(device, tokenizer, out / f"{precision.name}-clamp", seed))
        yield from (case | {"model": SMOLLM2, "weights": str(saved), "precision": precision.name} for case in cases)


def plant_experts(out: Path, weights: Path, seed: int, sharpness: int) -> Iterator[Case]:
    """Granite's first layers, as a model of their own."""
    model: Any = AutoModelForCausalLM.from_pretrained(GRANITE, num_hidden_layers=GRANITE_LAYERS, dtype=torch.float32)
    tokenizer, name = AutoTokenizer.from_pretrained(GRANITE), f"experts{sharpness}"
    device = Device(model.eval())
    for layer in device.layers:
        layer.router.weight.data *= sharpness
    device.save_weights(weights / name)
    tokenizer.save_pretrained(weights / name)
    for precision in (F16, Q4_0):
        device.set_precision(precision)
        device.save_weights(saved := weights / f"{name}-{precision.name}")
        for row in EXPERT_ROWS:
            case = generate(device, tokenizer, row, out / f"{precision.name}-{name}-{row.name}", seed)
            yield case | {"model": str(weights / name), "weights": str(saved), "precision": precision.name}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new or empty folder")
    parser.add_argument("--weights", type=Path, metavar="FOLDER", required=True, help="keeps the rounded weights")
    parser.add_argument("--seed", type=int, default=0, help="picks the layers, the steps and the sampled tokens")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    where = arguments.out, arguments.weights.absolute(), arguments.seed
    try:
        require_unused(arguments.out)
        cases = [*plant_smollm2(*where), *plant_experts(*where, 1), *plant_experts(*where, SHARPER)]
    except LlmdumpError as error:
        print(error, file=sys.stderr)
        return 2
    (arguments.out / "cases.json").write_text(json.dumps(cases, indent=1) + "\n")
    print(f"{len(cases)} runs in {arguments.out}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
