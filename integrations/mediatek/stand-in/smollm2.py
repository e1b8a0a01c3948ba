"""Runs SmolLM2-135M in the stand-in, and exits 0 only if healthy runs match and each planted fault is named."""

import argparse
import math
import sys
import tempfile
import tomllib
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import runner
import transformers
from runner import Settings

import llmdump
import llmdump_torch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = ["The ferry left before dawn, and by noon we could see", "To sort a list of numbers in Python, you"]
EVEN = Settings([10, 10, 10], decode=4, stops=True)
UNEVEN = Settings([4, 9, 7, 10], decode=4, token_size=16, padding="right", head="separate")


@dataclass(frozen=True)
class Case:
    settings: Settings
    # How many inputs share a scale in 4-bit weights, or 0 for a row. None for the original's.
    block: int | None = None
    # The step and the chunk of the fault.
    fault: tuple[int, int] | None = None
    prompts: int = 1
    # diff may miss the fault, if it says that one of this size could hide.
    size: float = math.inf


IN_PROMPT = replace(UNEVEN, fault="mlp", fault_layer=15, fault_when="prompt")
IN_DECODING = replace(EVEN, fault="position", fault_layer=14, fault_when="decode")
# From layer 11 on, one step of int16 is nearly 1. That hides the two faults above from diff, and one from diagnose.
LARGER: dict[str, Any] = {"fault": "mlp", "fault_factor": 2.5}
CASES = {
    "int16": Case(EVEN),
    "f16": Case(replace(UNEVEN, dtype="f16")),
    "int16-prompt-fault": Case(replace(IN_PROMPT, **LARGER), fault=(0, 2)),
    "f16-prompt-fault": Case(replace(IN_PROMPT, dtype="f16"), fault=(0, 2)),
    "int16-decode-fault": Case(replace(IN_PROMPT, fault_when="decode", **LARGER), fault=(1, 2)),
    "int16-hidden-fault": Case(replace(IN_DECODING, **LARGER), fault=(2, 1), size=0.2),
    "f16-decode-fault": Case(replace(IN_DECODING, dtype="f16"), fault=(2, 1)),
    "f16-two-prompts": Case(replace(EVEN, dtype="f16"), prompts=2),
    "4-bit-int16-two-prompts": Case(UNEVEN, 32, prompts=2),
    "4-bit-prompt-fault": Case(replace(EVEN, fault="mlp", fault_layer=5), 32, (0, 0)),
    "4-bit-rows": Case(EVEN, 0),
}


def is_right(verdict: llmdump.Verdict, case: Case, command: str) -> bool:
    layers = verdict.inferred and tomllib.loads(verdict.inferred.description)["layers_per_chunk"]
    if command == "diff" and not verdict.first:
        is_admitted = verdict.noise_floor and verdict.noise_floor.worst >= case.size
        # At 4 bits it may be unable to tell.
        if is_admitted or (case.block is not None and verdict.verdict == "inconclusive"):
            return True
    if verdict.first:
        return (verdict.first.step, verdict.first.chunk) == case.fault
    return verdict.verdict == "match" and not case.fault and layers == case.settings.layers


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="*", help="a glob on the cases' names")
    parser.add_argument("--out", type=Path, help="a new folder that keeps the runs")
    options = parser.parse_args()
    tokenizer, original = transformers.AutoTokenizer.from_pretrained(MODEL), llmdump_torch.load_model(MODEL)
    prompts = [(text, tokenizer(text)["input_ids"]) for text in PROMPTS]
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        program, out = runner.build(Path(scratch)), options.out or Path(scratch)
        for name, case in CASES.items():
            if not fnmatch(name, options.only):
                continue
            if not (weights := Path(scratch, f"{case.block}.bin")).exists():
                model = llmdump_torch.load_model(MODEL)
                if case.block is not None:
                    runner.round_to_4_bits(model, case.block)
                runner.export(model, weights)
            run = runner.run(program, weights, out / name, prompts[: case.prompts], case.settings)
            llmdump_torch.write_reference(
                original, llmdump_torch.read_steps(run), reference := out / f"{name}-reference"
            )
            for command, verdict in (
                ("diagnose", llmdump.diagnose(run, MODEL)),
                ("diff", llmdump.diff(run, reference)),
            ):
                right = is_right(verdict, case, command)
                print(f"{'ok' if right else 'WRONG':6}{name:25}{command:10}{str(verdict).splitlines()[0]}", flush=True)
                if verdict.verdict == "match" and (floor := verdict.noise_floor):
                    print(f"{'':41}It would have seen a fault of {floor.worst:.1%} in every chunk.")
                if not right:
                    print(verdict)
                    failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
