#!/usr/bin/env python3
"""Runs SmolLM2 in llama.cpp with each fault of plant_fault.py in its file, and writes cases.json for score.py."""

import json
import sys
from random import Random
from typing import Any

from llama import MODELS, SCRIPTS, new_parser, start

sys.path.insert(0, str(SCRIPTS))
from plant_fault import FAULTS, plant

LAYERS = 30
# The types that the `gguf` package can write.
PRECISIONS = ("f16", "q8_0", "q4_0")
# `query-order` is the same kind of fault as `rope-order`.
KINDS = [name for name in FAULTS if name != "query-order"]
PROMPTS = (
    "The ferry leaves the harbour at nine, unless",
    "To sort a list in Python, you can",
    "Rain fell all night, and by morning the",
)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=KINDS)
    arguments, llama = start(parser)
    cases: list[dict[str, Any]] = []
    for precision in arguments.precisions:
        random, clean = Random(f"{arguments.seed} {precision}"), llama.gguf("smollm2", precision)
        for name in arguments.faults:
            fault, run = FAULTS[name], f"{precision}-{name}"
            layer = 0 if fault.every_layer else random.randrange(LAYERS)
            faulty = arguments.out / f"{run}.gguf"
            plant(clean, faulty, fault, layer)
            options = ["--prompt", random.choice(PROMPTS), "--generate", "2"]
            llama.run(faulty, arguments.out / run, [*options, "--flash-attn", random.choice(["on", "off"])])
            files = {"run": run, "model": MODELS["smollm2"], "weights": str(clean), "faulty_weights": faulty.name}
            cases.append({**files, "precision": precision, "fault": fault.description, "first_faulty_layer": layer})
    (arguments.out / "cases.json").write_text(json.dumps(cases, indent=1) + "\n")
    print(f"{len(cases)} faulty runs in {arguments.out}", file=sys.stderr)


if __name__ == "__main__":
    main()
