"""What dumping costs in llama.cpp's own benchmark, against no preloaded library.

A shared machine's speed drifts by more than the cost. So all the rows run as processes of their own, which take
turns of a twentieth of a second in a random order, and each is timed only during its turns. The second row shows what
noise is left, and ± is two standard errors.
Times are only shown. Counts of instructions do not vary, so with --instructions it fails when a row is over its limit.
"""

import os
import random
import re
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping

from llama import new_parser, start

TURN_SECONDS = 0.05
STARTS, ENDS = b"generation run 1/", b'"avg_ns"'
RECORDING = {"LLMDUMP_FORMAT": "recording", "LLMDUMP_BUDGET": "16G"}
# Each row's variables, or None for no preloaded library.
ROWS: dict[str, dict[str, str] | None] = {
    "bare": None,
    "bare-again": None,
    "off": {},
    "outputs": {**RECORDING, "LLMDUMP_LEVEL": "1"},
    "last-outputs": {**RECORDING, "LLMDUMP_LEVEL": "1", "LLMDUMP_KEEP": "last", "LLMDUMP_BUDGET": "16M"},
    "caches": {**RECORDING, "LLMDUMP_LEVEL": "2"},
    "exact-caches": {**RECORDING, "LLMDUMP_LEVEL": "2", "LLMDUMP_LLAMA_EXACT_CACHES": "1"},
    "every-tensor": {**RECORDING, "LLMDUMP_LEVEL": "1", "LLMDUMP_LLAMA_INNER": "1"},
    "outputs-to-a-tree": {"LLMDUMP_LEVEL": "1"},
}
LIMITS = {"outputs": 0.02, "caches": 0.05, "every-tensor": 0.15}


class Contender:
    def __init__(self, command: list[str], environment: Mapping[str, str]) -> None:
        self.process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.printed = b""

    def take_turn(self, until: bytes) -> float:
        """Lets it run for a turn, or until it has printed `until`, and returns for how long it ran."""
        assert self.process.stdout
        began = time.perf_counter()
        self.process.send_signal(signal.SIGCONT)
        while until not in self.printed and (left := began + TURN_SECONDS - time.perf_counter()) > 0:
            if select.select([self.process.stdout], [], [], left)[0]:
                self.printed += os.read(self.process.stdout.fileno(), 1 << 16) or sys.exit(self.printed.decode())
        self.process.send_signal(signal.SIGSTOP)
        return time.perf_counter() - began


def seconds(command: list[str], environments: Mapping[str, Mapping[str, str]]) -> dict[str, float]:
    contenders: dict[str, Contender] = {}
    spent = dict.fromkeys(environments, 0.0)
    try:
        for row in random.sample(list(environments), len(environments)):
            contender = contenders[row] = Contender(command, environments[row])
            while STARTS not in contender.printed:
                contender.take_turn(STARTS)
        while running := [row for row, contender in contenders.items() if ENDS not in contender.printed]:
            for row in random.sample(running, len(running)):
                spent[row] += contenders[row].take_turn(ENDS)
    finally:
        for contender in contenders.values():
            contender.process.kill()
            contender.process.communicate()
    return spent


def instructions(command: list[str], environment: Mapping[str, str]) -> int:
    """Outside the kernel, in two steps of one thread. Taking a shorter run off leaves out the start."""
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={os.devnull}"]

    def count(steps: int) -> int:
        arguments = [*counter, *command, "-t", "1", "-n", str(steps)]
        printed = subprocess.run(arguments, env=environment, capture_output=True, text=True, check=True).stderr
        return int(re.findall(r"I +refs: +([\d,]+)", printed)[0].replace(",", ""))

    return count(4) - count(2)


def main() -> int:
    parser = new_parser(__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--depth", default="0", help="tokens in the cache before the 128 that are timed")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--instructions", action="store_true", help="count them with valgrind, instead of timing")
    options, llama = start(parser)
    rows = dict.fromkeys(["bare", *options.rows])
    bench, model = str(llama.prefix / "bin/llama-bench"), str(llama.gguf("smollm2", "q8_0"))
    command = [bench, "-m", model, "-p", "0", "-d", options.depth, "-r", "1", "-o", "jsonl"]
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("LLMDUMP_")}

    def environment(row: str, folder: str) -> dict[str, str]:
        preloaded = {"LD_PRELOAD": str(llama.build / "libllmdump-preload.so"), "LLMDUMP_DIR": f"{folder}/{row}"}
        return inherited if (variables := ROWS[row]) is None else {**inherited, **preloaded, **variables}

    rounds: list[Mapping[str, float]] = []
    for _ in range(1 if options.instructions else options.rounds):
        with tempfile.TemporaryDirectory(dir=options.out) as folder:
            environments = {row: environment(row, folder) for row in rows}
            if options.instructions:
                rounds.append({row: instructions([*command, "--no-warmup"], environments[row]) for row in rows})
            else:
                rounds.append(seconds([*command, "-t", options.threads, "-n", "128", "--progress"], environments))
    bare = statistics.median(spent["bare"] for spent in rounds)
    print(
        "A bare step:", f"{bare / 2e6:.0f} million instructions" if options.instructions else f"{bare / 0.128:.1f} ms"
    )
    failed = False
    for row in list(rows)[1:]:
        costs = [spent[row] / spent["bare"] - 1 for spent in rounds]
        spread = f" ± {2 * statistics.stdev(costs) / len(costs) ** 0.5:.1%}" if len(costs) > 1 else ""
        is_over = options.instructions and row in LIMITS and costs[0] > LIMITS[row]
        print(f"{row:<18}{statistics.mean(costs):+7.2%}{spread}{' FAILED' if is_over else ''}")
        failed |= is_over
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
