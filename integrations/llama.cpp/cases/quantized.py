"""Checks that the weights of healthy files pass, in many types, with an importance matrix and without."""

import sys
from pathlib import Path

from llama import HERE, MODELS, PRECISIONS, call, new_parser, start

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
    matrix, path = arguments.out / "imatrix.gguf", arguments.out / "model.gguf"
    results = []
    for model, mixes in MIXES.items():
        original, source = Original(MODELS[model]), llama.gguf(model, "f16")
        results += [passes(original, llama.gguf(model, precision), f"{model} {precision}") for precision in PRECISIONS]
        text: list[str | Path] = ["-f", HERE / "calibration.txt", "-c", "256", "-t", "1", "--no-ppl"]
        call(llama.prefix / "bin/llama-imatrix", "-m", source, *text, "-o", matrix)
        for mix in mixes:
            call(llama.prefix / "bin/llama-quantize", "--imatrix", matrix, source, path, mix, "1")
            results.append(passes(original, path, f"{model} {mix} with an importance matrix"))
    if not all(results):
        sys.exit(f"{results.count(False)} of {len(results)} healthy files did not pass")


if __name__ == "__main__":
    main()
