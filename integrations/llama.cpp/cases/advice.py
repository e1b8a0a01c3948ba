"""Follows the advice of `llmdump diagnose --advise` for SmolLM2 at Q4_0, and measures what it wins in llama.cpp.

The advice sees calibration.txt. The KL divergence from the f16 model is measured on held_out.txt.
"""

import random
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from llama import HERE, MODELS, Llama, call, new_parser, start

from llmdump_torch._diagnose.advice import stored_tensors
from llmdump_torch._diagnose.advice.plan import Tensor, Widening, choose, options_for, usual_budget, widenings
from llmdump_torch._diagnose.advice.sensitivity import measure_costs
from llmdump_torch._diagnose.original import Original
from llmdump_torch._diagnose.weights import open_weights
from llmdump_torch._diagnose.weights.gguf_file import GgufFile

MIXES = ("Q4_1", "Q4_K_S", "Q5_0", "Q4_K_M")
RANDOM_DRAWS = 3


class Bench:
    def __init__(self, llama: Llama, folder: Path) -> None:
        self._programs, self._source = llama.prefix / "bin", llama.gguf("smollm2", "f16")
        self._model = folder / "model.gguf"
        self._text: list[str | Path] = ["-f", HERE / "held_out.txt", "-c", "256", "-b", "256", "-t", "1"]
        self._text += ["--kl-divergence-base", folder / "logits"]
        call(self._programs / "llama-perplexity", "-m", self._source, *self._text)

    def measure(
        self, label: str, mix: str, tensors: Sequence[Tensor] = (), chosen: Sequence[Widening] = ()
    ) -> tuple[int, float]:
        """The file's size and its mean KL divergence."""
        options = shlex.split(" ".join(options_for(chosen, tensors)))
        call(self._programs / "llama-quantize", *options, self._source, self._model, mix, "1")
        made = GgufFile(self._model).tensors
        wanted = {tensor.name: tensor.type for tensor in tensors} | {item.name: item.wider_type for item in chosen}
        if ignored := [name for name, type_name in wanted.items() if made[name].type != type_name]:
            sys.exit(f"llama-quantize did not follow the options for {ignored}")
        command = [self._programs / "llama-perplexity", "-m", self._model, *self._text, "--kl-divergence"]
        output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=True).stdout.decode()
        kl, error = re.findall(r"Mean\s+KLD:\s+(\S+) ±\s+(\S+)", output)[0]
        size = self._model.stat().st_size
        print(f"{label:34}{size / 1e6:7.1f} MB   KL {float(kl):.4f} ± {float(error):.4f}", flush=True)
        return size, float(kl)


def one_bit_more(tensors: Iterable[Tensor], budget: int) -> list[Widening]:
    """Q5_0 for the tensors in the order given, as far as the bytes go."""
    chosen = []
    for step in (step for tensor in tensors for step in widenings(tensor) if step.wider_type == "Q5_0"):
        if step.added_bytes <= budget:
            budget -= step.added_bytes
            chosen.append(step)
    return chosen


def evenly(tensors: list[Tensor]) -> list[Tensor]:
    """Whole layers, in an order of which every beginning is spread over the depth."""
    in_layers = [tensor for tensor in tensors if tensor.name.startswith("blk.")]
    return sorted(in_layers, key=lambda tensor: int(tensor.name.split(".")[1]) * 0.618034 % 1)


def main() -> None:
    arguments, llama = start(new_parser(__doc__))
    original = Original(MODELS["smollm2"])
    tokens = original.tokenizer.encode((HERE / "calibration.txt").read_text())

    def weighed(precision: str, token_count: int) -> list[Tensor]:
        weights = open_weights(llama.gguf("smollm2", precision), original)
        costs = measure_costs(original, weights, tokens[:token_count], torch.device("cpu"))
        tensors: list[Tensor] = stored_tensors(original, weights, costs)
        return tensors

    tensors, mixed = weighed("q4_0", 256), weighed("q4_k_m", 256)
    budget, draws = usual_budget(tensors), random.Random(arguments.seed)
    bench = Bench(llama, arguments.out)
    base, _ = bench.measure("Q4_0", "Q4_0")
    _, advised = bench.measure("advice from 256 tokens", "Q4_0", tensors, choose(tensors, budget))
    bench.measure("advice from 32 tokens", "Q4_0", tensors, choose(weighed("q4_0", 32), budget))
    orders = [("evenly", evenly(tensors))]
    orders += [("at random", draws.sample(tensors, len(tensors))) for _ in range(RANDOM_DRAWS)]
    others = [bench.measure(label, "Q4_0", tensors, one_bit_more(order, budget)) for label, order in orders]
    for mix in MIXES:
        size, _ = bench.measure(mix, mix)
        bench.measure(f"advice at the size of {mix}", "Q4_0", tensors, choose(tensors, size - base))
    bench.measure("advice on top of Q4_K_M", "Q4_K_M", mixed, choose(mixed, usual_budget(mixed)))
    if any(kl <= advised for _, kl in others):
        sys.exit("the advice is no better than the same bytes spent evenly or at random")


if __name__ == "__main__":
    main()
