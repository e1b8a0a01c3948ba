#!/usr/bin/env python3
"""Makes seeded healthy runs of llama.cpp, and their cases.json for score.py."""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from llama import HERE, MODELS, PRECISIONS, Llama, new_parser, start
from transformers import AutoTokenizer

PROSE = (HERE / "prose.txt").read_text(encoding="utf-8")
# For each model, the number of short runs, and the tokens of each long one.
SIZES = {
    "smollm2": (105, (100, 150, 268, 520, 1000)),
    "gpt2": (70, (100, 150, 268, 520, 1000)),
    "granite": (18, (268, 100)),
}
SHORT_LENGTHS = (1, 2, 3, 5, 7, 8, 10, 12, 16, 24, 33, 48)
REPEATED = (" the", "0", "\n", " very good", "!", " ha")
# llama.cpp makes no smaller context.
SHIFTED_CONTEXT = 256


@dataclass
class Plan:
    precision: str
    tokens: int
    options: list[str]
    settings: dict[str, str] = field(default_factory=dict)
    traits: list[str] = field(default_factory=list)


class Prompts:
    def __init__(self, model: str, random: Random) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(MODELS[model])
        self._prose: list[int] = self._tokenizer(PROSE, verbose=False)["input_ids"]
        self._random = random

    def _cut(self, tokens: list[int]) -> str:
        # A cut may fall inside a letter.
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)).replace("\ufffd", "?")

    def prose(self, count: int) -> str:
        first = self._random.randrange(len(self._prose) - count)
        return self._cut(self._prose[first : first + count])

    def choose(self, count: int) -> tuple[str, list[str]]:
        """The kind of prompt, and its options."""
        kind = self._random.choices(["prose", "repeated", "random", "chat"], [12, 3, 1, 2])[0]
        if kind == "repeated":
            repeated = self._tokenizer(self._random.choice(REPEATED))["input_ids"] * count
            return kind, ["--tokens", str(repeated[:count])]
        if kind == "random":
            return kind, ["--tokens", str([self._random.randrange(len(self._tokenizer)) for _ in range(count)])]
        if kind == "chat" and self._tokenizer.chat_template:
            # With no system turn, Granite's template would write today's date.
            turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": self.prose(count)}]
            text = self._tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
            return kind, ["--prompt", str(text)]
        return "prose", ["--prompt", self.prose(count)]


def plan_run(prompts: Prompts, precision: str, tokens: int, random: Random) -> Plan:
    is_short = tokens in SHORT_LENGTHS
    kind, options = prompts.choose(tokens) if is_short else ("prose", ["--prompt", prompts.prose(tokens)])
    cache = random.choices(["f16", "q8_0", "q4_0"], [4, 1, 1])[0]
    # llama.cpp quantizes the cache only with flash attention.
    flash = random.choice(["on", "off", "off"]) if cache == "f16" else "on"
    options += ["--generate", str(random.randint(2, 4)), "--flash-attn", flash, "--cache-type", cache]
    plan = Plan(precision, tokens, options, traits=[kind, f"flash {flash}", f"cache {cache}"])
    if random.random() < 0.5:
        plan.settings["LLMDUMP_FORMAT"] = "recording"
    if is_short and random.random() < 0.25:
        plan.settings |= {"LLMDUMP_LEVEL": "2", "LLMDUMP_FORMAT": "recording"}
        plan.traits.append("caches")
    if tokens <= 12 and random.random() < 0.2:
        plan.options.append("--inner")
        plan.traits.append("inner")
    if tokens >= 10 and random.random() < 0.15:
        plan.options += ["--batch", str(tokens // 2 - 1)]
        plan.traits.append("prefill in pieces")
    elif is_short and random.random() < 0.06:
        plan.settings["LLMDUMP_STEPS"] = "1-"
        plan.traits.append("starts late")
    return plan


def plan_runs(model: str, prompts: Prompts, random: Random) -> Iterator[Plan]:
    short, long = SIZES[model]
    for number in range(short):
        yield plan_run(prompts, PRECISIONS[number % len(PRECISIONS)], random.choice(SHORT_LENGTHS), random)
    for number, tokens in enumerate(long):
        yield plan_run(prompts, PRECISIONS[-number * 2 % len(PRECISIONS)], tokens, random)


def healthy_case(run: str, model: str, weights: Path, plan: Plan) -> dict[str, Any]:
    about = {"precision": plan.precision, "tokens": plan.tokens, "traits": plan.traits}
    truth = {"fault": None, "first_faulty_layer": None}
    return {"run": run, "model": MODELS[model], "weights": str(weights), **about, **truth}


def make_runs(llama: Llama, model: str, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    out, random = arguments.out, Random(f"{arguments.seed} {model}")
    prompts = Prompts(model, random)
    plans = [pair for pair in enumerate(plan_runs(model, prompts, random)) if pair[1].precision in arguments.precisions]
    for number, plan in plans[:: arguments.every]:
        run, weights = f"{model}/{number:03}-{plan.precision}", llama.gguf(model, plan.precision)
        if model == "granite":
            # With the rotations of a quantized cache its graph is too large for llama.cpp b9222, which aborts.
            plan.settings["LLAMA_ATTN_ROT_DISABLE"] = "1"
        llama.run(weights, out / run, plan.options, plan.settings)
        yield healthy_case(run, model, weights, plan)
    if model == "smollm2" and arguments.every == 1:
        tokens, weights = SHIFTED_CONTEXT - 8, llama.gguf(model, "q4_0")
        options = ["-p", prompts.prose(tokens), "-c", str(SHIFTED_CONTEXT), "-n", "14", "--temp", "0", "--ignore-eos"]
        plan = Plan("q4_0", tokens, [*options, "--context-shift"], traits=["context shift"])
        llama.run_stock(weights, out / model / "shifted", plan.options)
        yield healthy_case(f"{model}/shifted", model, weights, plan)


def add_references(cases: list[dict[str, Any]], out: Path, count: int) -> None:
    """For `llmdump diff`: gives the first short runs a PyTorch reference."""
    from llmdump_torch import load_model, read_steps, write_reference

    model = load_model(cases[0]["model"])
    for case in [case for case in cases if case["tokens"] <= 16][:count]:
        case["reference"], traits = f"{case['run']}-reference", case["traits"]
        steps = read_steps(out / case["run"])
        write_reference(model, steps, out / case["reference"], inner="inner" in traits, caches="caches" in traits)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=SIZES, default=list(SIZES), help="the models to run")
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="make only every Nth run")
    parser.add_argument("--references", type=int, default=0, metavar="N", help="for N runs of each small model")
    arguments, llama = start(parser)
    cases: list[dict[str, Any]] = []
    for model in arguments.only:
        made = list(make_runs(llama, model, arguments))
        if arguments.references and model != "granite":
            add_references(made, arguments.out, arguments.references)
        cases += made
        (arguments.out / "cases.json").write_text(json.dumps(cases, indent=1) + "\n")
        print(f"{len(made)} healthy runs of {MODELS[model]}", file=sys.stderr)


if __name__ == "__main__":
    main()
