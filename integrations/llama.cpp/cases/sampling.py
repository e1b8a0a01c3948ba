"""Scores the stage `sampler` on SmolLM2's logits for held_out.txt, in runs of eight steps."""

import sys
from collections.abc import Callable

import torch
from llama import HERE, MODELS

from llmdump_torch._diagnose.original import Original
from llmdump_torch._diagnose.sampler import Choice, check_sampler

RUNS, STEPS = 128, 8
# From a step's logits and its position.
Sampler = Callable[[torch.Tensor, int], int]


def at_temperature(temperature: float) -> Sampler:
    return lambda logits, _: int(torch.multinomial((logits / temperature).softmax(0), 1))


def wrong_once(mistake: Callable[[torch.Tensor], torch.Tensor]) -> Sampler:
    return lambda logits, position: int(mistake(logits) if position % STEPS == STEPS // 2 else logits.argmax())


def main() -> None:
    torch.manual_seed(0)
    original = Original(MODELS["smollm2"])
    tokens = original.tokenizer.encode((HERE / "held_out.txt").read_text())
    with original.loaded(original.model):
        logits = original.model(torch.tensor([tokens[: RUNS * STEPS]])).logits[0]

    def faulty_runs(label: str, sampler: Sampler) -> int:
        choices = [Choice(at % STEPS, at, sampler(row, at), row.numpy()) for at, row in enumerate(logits)]
        count = sum(bool(check_sampler(original, choices[run * STEPS :][:STEPS]).faults) for run in range(RUNS))
        print(f"{label:36}{count:4} of {RUNS} runs called faulty", flush=True)
        return count

    alarms = sum(faulty_runs(f"temperature {value}", at_temperature(value)) for value in (0.8, 1.0, 1.2, 1.5))
    faulty_runs("the text's own tokens", lambda _, position: tokens[position + 1])
    faulty_runs("one id is 1 too high", wrong_once(lambda row: row.argmax() + 1))
    hits = faulty_runs("one token is random", wrong_once(lambda row: torch.randint(len(row), ())))
    hits += faulty_runs("every id is 1 too high", lambda row, _: int(row.argmax()) + 1)
    if alarms > 0.01 * 4 * RUNS or hits < 0.9 * 2 * RUNS:
        sys.exit("more than 1% of the healthy runs were called faulty, or fewer than 90% of the faulty ones")


if __name__ == "__main__":
    main()
