#!/usr/bin/env python3
"""Makes seeded cases for score.py: each fault of the catalogue once, and healthy runs."""

import argparse
import json
import shutil
import sys
import tempfile
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoTokenizer

import npu
from catalogue import FAULTS, Fault, Site
from device import F16, Q4_0, Q8_0, W8A16, Device, Kernel, Precision
from llmdump_torch import LlmdumpError, Step, load_model, write_reference
from llmdump_torch._hooks import attach
from llmdump_torch._reference import Session
from llmdump_torch._tree import require_unused
from unlisted import UNLISTED


@dataclass(frozen=True)
class Model:
    name: str
    model_type: str
    precisions: tuple[Precision, ...]


MODELS = (
    Model("HuggingFaceTB/SmolLM2-135M-Instruct", "llama", (F16, Q8_0, Q4_0, W8A16)),
    Model("openai-community/gpt2", "gpt2", (F16, Q8_0, Q4_0)),
)
PROMPTS = (
    "Water boils at a lower temperature on a mountain because the air is thinner there",
    "def mean(values):\n    return sum(values) / len(values)",
    "She opened the letter, read it twice, and put it back in the drawer",
    "Q: What is 17 plus 25?\nA: The answer is 42",
    "To make bread, mix flour, water and salt, then let the dough rest",
    "Le train pour Lyon part à huit heures du matin",
    "The committee will meet on Tuesday, 3 March, to vote on the budget",
    "Hi! Could you suggest a good name for a small black cat?",
    "SELECT name, age FROM users WHERE age > 30 ORDER BY name",
    "In 1969, two astronauts walked on the Moon while a third stayed in orbit",
    "Turn left at the bridge and follow the river until you see a red barn",
    "The cell membrane controls which molecules can enter and leave the cell",
    "Error: connection timed out after 30 seconds. Please try again later.",
    "Once upon a time, a fox and a crow lived at the edge of a forest",
    "Der Herbst ist da, und die Tage werden kürzer",
    "Shares fell 4% on Monday after the company cut its sales forecast",
)
PROMPTS_PER_MODEL = 2
DECODE_STEPS = 3
# A fault that changes no token's update by this much, such as an overflow that is never reached, goes to another layer.
LEAST_EFFECT = 0.01

Rows = NDArray[np.float64]


@dataclass
class Group:
    """Runs that share a reference and a baseline."""

    model: Model
    precision: Precision
    prompt: int
    faults: list[Fault] = field(default_factory=list)


@dataclass(frozen=True)
class Planted:
    fault: Fault
    layer: int
    token: int
    seed: float


def deal(seed: int, models: tuple[Model, ...], faults: list[Fault] = FAULTS) -> list[Group]:
    """Gives each fault to one of the emptiest groups that it fits. Four seeds in a row share no prompt."""
    random = Random(seed)
    groups = [
        Group(model, precision, ((seed * len(models) + number) * PROMPTS_PER_MODEL + prompt) % len(PROMPTS))
        for number, model in enumerate(models)
        for precision in model.precisions
        for prompt in range(PROMPTS_PER_MODEL)
    ]
    for fault in random.sample(faults, len(faults)):
        fitting = [group for group in groups if fault.model_type in (None, group.model.model_type)]
        if fitting:
            min(fitting, key=lambda group: (len(group.faults), random.random())).faults.append(fault)
    return groups


def split_into_steps(tokens: list[int]) -> list[Step]:
    """A prefill, then the prompt's last tokens as decode steps, so that no run forks."""
    prefill = len(tokens) - DECODE_STEPS
    decode = [Step(1 + index, prefill + index, (token,)) for index, token in enumerate(tokens[prefill:])]
    return [Step(0, 0, tuple(tokens[:prefill])), *decode]


def run_device(device: Device, steps: list[Step], folder: Path, kernel: Kernel, planted: Planted | None = None) -> None:
    device.reset_attention(kernel)
    layers = device.layers
    with torch.inference_mode(), attach(device.model, folder) as run, ExitStack() as undo:
        run.set_fact("runtime", "simulated device")
        run.set_fact("model.path", device.model.name_or_path)
        if planted:
            for index in range(len(layers)) if planted.fault.every_layer else [planted.layer]:
                neighbour = layers[(index + 1) % len(layers)]
                planted.fault.plant(Site(layers[index], neighbour, planted.token, Random(planted.seed), run, undo))
        session = Session(device.model, run)
        for step in steps:
            session.feed(step.tokens, step.position)


def read_rows(folder: Path, layer: int, steps: int = 1 + DECODE_STEPS) -> Rows:
    """A layer's output for every token; layer -1 is the embeddings."""
    name = f"chunk_{layer}/output.npy" if layer >= 0 else "embeddings.npy"
    return np.concatenate([np.load(folder / f"inference/{step}" / name)[0] for step in range(steps)], dtype=np.float64)


def measure_effect(faulty: Path, healthy: Path, layer: int, steps: int = 1 + DECODE_STEPS) -> float:
    """The largest change to a token's output, as a share of that token's update. It also checks the truth."""
    given, right = read_rows(healthy, layer - 1, steps), read_rows(healthy, layer, steps)
    if not np.array_equal(given, read_rows(faulty, layer - 1, steps)):
        raise RuntimeError(f"{faulty} differs from the healthy run before layer {layer}")
    change = np.linalg.norm(read_rows(faulty, layer, steps) - right, axis=1) / np.linalg.norm(right - given, axis=1)
    return float(np.nan_to_num(change, nan=1e9, posinf=1e9).max())


def run_faulty(
    device: Device, steps: list[Step], fault: Fault, random: Random, folder: Path, healthy: Path
) -> dict[str, Any] | None:
    """Plants `fault` in a random layer where it has an effect, and returns the truth."""
    tokens = sum(len(step.tokens) for step in steps)
    for layer in [0] if fault.every_layer else random.sample(range(len(device.layers)), len(device.layers)):
        run_device(device, steps, folder, "plain", Planted(fault, layer, random.randrange(tokens), random.random()))
        if (effect := measure_effect(folder, healthy, layer)) >= LEAST_EFFECT:
            description = fault.description + (", in every layer" if fault.every_layer else "")
            return {"fault": description, "first_faulty_layer": layer, "effect": float(f"{effect:.3g}")}
        shutil.rmtree(folder)
    return None


def plant_group(device: Device, group: Group, steps: list[Step], out: Path, random: Random) -> list[dict[str, Any]]:
    home, precision = f"{group.model.model_type}_prompt{group.prompt}", group.precision.name
    shared: dict[str, Any] = {"reference": f"{home}/reference", "baseline": f"{home}/good_{precision}"}
    chip = npu.Npu(out / shared["reference"], len(device.layers)) if group.precision is W8A16 else None
    store, rounding = (chip.store, chip.rounding_between_chunks(device)) if chip else (Path.rename, nullcontext())
    if chip:
        (out / "npu.toml").write_text(npu.MAPPING)
        shared |= {"layers_per_chunk": npu.LAYERS_PER_CHUNK, "options": ["--map", "npu.toml"]}
    with tempfile.TemporaryDirectory(dir=out) as scratch, rounding:
        baseline, healthy = Path(scratch, "baseline"), Path(scratch, "healthy")
        run_device(device, steps, baseline, "flash")
        run_device(device, steps, healthy, "plain")
        truths: dict[Path, dict[str, Any]] = {healthy: {"fault": None, "first_faulty_layer": None}}
        for number, fault in enumerate(group.faults):
            folder = Path(scratch, str(number))
            if truth := run_faulty(device, steps, fault, random, folder, healthy):
                truths[folder] = truth
            else:
                print(f"left out, as it has no effect on {home}: {fault.description}", file=sys.stderr)

        cases = []
        store(baseline, out / shared["baseline"])
        for number, (folder, truth) in enumerate(truths.items()):
            run = f"{home}/{precision}_{number}"
            store(folder, out / run)
            cases.append({"run": run, **shared, "precision": precision, **truth})
    return cases


def plant_model(
    model: Model, groups: list[Group], out: Path, random: Random, weights: Path | None
) -> list[dict[str, Any]]:
    exact, tokenizer = load_model(model.name), AutoTokenizer.from_pretrained(model.name)
    steps = {group.prompt: split_into_steps(tokenizer(PROMPTS[group.prompt])["input_ids"]) for group in groups}
    for prompt, its_steps in steps.items():
        write_reference(exact, its_steps, out / f"{model.model_type}_prompt{prompt}/reference")
    device, cases = Device(exact), []
    for precision in model.precisions:
        print(f"{model.name}, {precision.name}", file=sys.stderr)
        device.set_precision(precision)
        inputs = {"model": model.name}
        if weights:
            inputs["weights"] = str(weights.absolute() / f"{model.model_type}-{precision.name}")
            device.save_weights(Path(inputs["weights"]))
        for group in groups:
            if group.precision is precision:
                cases += [case | inputs for case in plant_group(device, group, steps[group.prompt], out, random)]
    return cases


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new or empty folder")
    parser.add_argument("--seed", type=int, default=0, help="picks the prompts, and each fault's precision and layer")
    parser.add_argument("--weights", type=Path, metavar="FOLDER", help="keeps the rounded weights there (3.7 GB)")
    parser.add_argument("--unlisted", action="store_true", help="plants the faults of unlisted.py instead")
    arguments = parser.parse_args()
    # Sums must be made in one order, so that a fault is the only difference between two runs.
    torch.set_num_threads(1)
    groups = deal(arguments.seed, MODELS, UNLISTED if arguments.unlisted else FAULTS)
    random, cases = Random(arguments.seed), []
    try:
        require_unused(arguments.out)
        for model in MODELS:
            its_groups = [group for group in groups if group.model is model]
            cases += plant_model(model, its_groups, arguments.out, random, arguments.weights)
    except LlmdumpError as error:
        print(error, file=sys.stderr)
        return 2
    (arguments.out / "cases.json").write_text(json.dumps(cases, indent=1) + "\n")
    faulty = sum(case["fault"] is not None for case in cases)
    print(f"{faulty} faulty and {len(cases) - faulty} healthy runs in {arguments.out}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
