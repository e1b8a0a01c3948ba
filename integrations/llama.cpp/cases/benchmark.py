#!/usr/bin/env python3
"""The CPU time and the memory of `llmdump diagnose` on real runs. It fails if one is over its limit."""

import math
import os
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

import gguf
from healthy import Prompts
from llama import MODELS, SCRIPTS, Llama, new_parser, start

sys.path.insert(0, str(SCRIPTS))
from plant_fault import FAULTS, plant

COMMANDS = Path(sysconfig.get_path("scripts"))
LENGTHS = (10, 100, 1000)
MOST_OVER_REFERENCE = 4
MOST_FOR_EXPERIMENTS = 3
SPARE_BYTES = 1.5e9

# What was measured, and its figure and limit.
Result = tuple[str, float, float]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def measure(status: int, program: str, *arguments: str | Path) -> Cost:
    """Of the command and its children, on one thread."""
    variables = {**os.environ, "OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    with subprocess.Popen([COMMANDS / program, *arguments], env=variables, stdout=subprocess.DEVNULL) as process:
        _, ended, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ended) != status:
        sys.exit(f"{program} {' '.join(map(str, arguments))} did not exit with {status}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def run(llama: Llama, model: str, weights: Path, tokens: int, folder: Path) -> Path:
    llama.run(weights, folder, ["--prompt", Prompts(model, Random(0)).prose(tokens), "--generate", "3"])
    return folder


def diagnose(status: int, folder: Path, model: str, weights: Path) -> Cost:
    return measure(status, "llmdump", "diagnose", folder, MODELS[model], "--weights", weights)


def against_reference(folder: Path, model: str, tokens: int, cost: Cost) -> Result:
    reference = measure(0, "llmdump-reference", MODELS[model], folder, "--out", f"{folder}-reference").seconds
    about = f"{model}, {tokens} tokens: {cost.seconds:.1f} s over the reference's {reference:.1f} s"
    return about, cost.seconds / reference, MOST_OVER_REFERENCE


def time_smollm2(llama: Llama, out: Path) -> Iterator[Result]:
    weights, seconds = llama.gguf("smollm2", "q4_0"), {}
    for tokens in LENGTHS:
        folder = run(llama, "smollm2", weights, tokens, out / f"smollm2-{tokens}")
        cost = diagnose(0, folder, "smollm2", weights)
        seconds[tokens] = cost.seconds
        yield against_reference(folder, "smollm2", tokens, cost)
    few, many = LENGTHS[-2:]
    yield f"{many} tokens over {few}", seconds[many] / seconds[few], many / few
    # No experiment explains this fault, so all of them are tried.
    plant(weights, out / "faulty.gguf", FAULTS["shuffled"], 17)
    for tokens in LENGTHS[:2]:
        folder = run(llama, "smollm2", out / "faulty.gguf", tokens, out / f"faulty-{tokens}")
        extra = diagnose(1, folder, "smollm2", weights).seconds - seconds[tokens]
        yield (
            f"{tokens} tokens: {extra:.1f} s of experiments over the rest",
            extra / seconds[tokens],
            MOST_FOR_EXPERIMENTS,
        )


def weigh_granite(llama: Llama, out: Path) -> Iterator[Result]:
    weights, tokens = llama.gguf("granite", "q4_k_m"), LENGTHS[1]
    folder = run(llama, "granite", weights, tokens, out / "granite")
    cost = diagnose(0, folder, "granite", weights)
    held = [t for t in gguf.GGUFReader(weights).tensors if t.name.startswith(("token_embd.", "blk.0.", "blk.1."))]
    allowed = 4 * sum(math.prod(tensor.shape.tolist()) for tensor in held) + SPARE_BYTES
    yield "granite: peak memory in GB", cost.peak_bytes / 1e9, allowed / 1e9
    yield against_reference(folder, "granite", tokens, cost)


def main() -> int:
    arguments, llama = start(new_parser(__doc__))
    failed = False
    for part in (time_smollm2, weigh_granite):
        for about, figure, limit in part(llama, arguments.out):
            print(f"{about}: {figure:.2f} (limit {limit:.3g}){' FAILED' if figure > limit else ''}", flush=True)
            failed |= figure > limit
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
