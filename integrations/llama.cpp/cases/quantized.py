"""Checks that the weights of healthy files pass, in many types, with an importance matrix and without."""

import sys
from pathlib import Path

from llama import MODELS, PRECISIONS, new_parser, start

from llmdump_torch._diagnose.original import Original
from llmdump_torch._diagnose.weights import check_weights, open_weights

# Made with an importance matrix, which is the harder case. SmolLM2's sizes let only its `ffn_down` take blocks of 256.
MIXES = {
    "smollm2": ("Q4_0", "Q4_1", "Q6_K", "Q5_K_M", "Q3_K_M", "IQ4_XS", "IQ3_XXS"),
    "gpt2": ("Q6_K",),
}


def passes(original: Original, path: Path, label: str) -> bool:
    outcome = check_weights(original, open_weights(path, original))
    print(f"{label}: {outcome.summary}", *(fault.evidence[0] for fault in outcome.faults), flush=True)
    return not outcome.faults and not outcome.reasons


def main() -> None:
    arguments, llama = start(new_parser(__doc__))
    path = arguments.out / "model.gguf"
    results = []
    for model, mixes in MIXES.items():
        original = Original(MODELS[model])
        results += [passes(original, llama.gguf(model, precision), f"{model} {precision}") for precision in PRECISIONS]
        for mix in mixes:
            llama.quantize(model, mix, path, has_importance=True)
            results.append(passes(original, path, f"{model} {mix} with an importance matrix"))
    if not all(results):
        sys.exit(f"{results.count(False)} of {len(results)} healthy files did not pass")


if __name__ == "__main__":
    main()
