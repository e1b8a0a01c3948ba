"""Leaves dumping on for a long text whose last steps are faulty, and checks what is kept and what `diagnose` says."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from llama import HERE, MODELS, Llama, call, new_parser, start

import llmdump

BUDGET_MIB = 32
LAYER = 17
FACTOR = 1.2


@dataclass(frozen=True)
class Case:
    tokens: int
    prompt_letters: int
    faulty_steps: int
    level: int
    format: str


# The caches of 3,000 tokens take 66 MiB, so the run with caches is shorter.
CASES = {"outputs": Case(3000, 11_300, 30, 1, "recording"), "caches": Case(400, 1200, 6, 2, "recording")}


def make_runs(llama: Llama, case: Case, healthy: Path, faulty: Path) -> None:
    text = "".join((HERE / f"{name}.txt").read_text() for name in ("prose", "held_out", "calibration"))
    settings = {"LEVEL": case.level, "DIR": faulty, "FORMAT": case.format, "KEEP": "last", "BUDGET": f"{BUDGET_MIB}M"}
    numbers = map(str, (case.tokens, case.faulty_steps, LAYER, FACTOR))
    variables = {f"LLMDUMP_{key}": str(value) for key, value in settings.items()}
    gguf = llama.gguf("smollm2", "q4_0")
    call(llama.build / "long-run", gguf, text[: case.prompt_letters], *numbers, healthy, variables=variables)


def check(folder: Path, tokens: int, faulty_steps: int) -> None:
    run = llmdump.open(folder)
    kib = int(subprocess.check_output(["du", "-sk", folder]).split()[0])
    fed = sum(len(run[dump.path]) for dump in run.dumps(names="input_tokens"))
    whole = [dump.step or 0 for dump in run.dumps(names="logits")]
    verdict = llmdump.diagnose(folder, MODELS["smollm2"])
    first = verdict.first and (verdict.first.chunk, verdict.first.step)
    print(f"{folder.name}: {kib / 1024:.1f} MiB, {fed} tokens, {len(whole)} whole steps: {verdict.verdict} {first}")
    assert kib <= BUDGET_MIB * 1024 and fed == tokens and run["prompt/text"] and run.drops["given_up"]
    wanted = ("diverged", (LAYER, whole[-faulty_steps])) if faulty_steps else ("match", None)
    assert (verdict.verdict, first) == wanted, str(verdict)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    arguments, llama = start(parser)
    for name in arguments.only:
        case, healthy, faulty = CASES[name], arguments.out / f"{name}-healthy", arguments.out / f"{name}-faulty"
        make_runs(llama, case, healthy, faulty)
        check(healthy, case.tokens - case.faulty_steps, 0)
        check(faulty, case.tokens, case.faulty_steps)


if __name__ == "__main__":
    main()
