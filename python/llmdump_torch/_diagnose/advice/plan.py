"""Which tensors to widen, for a number of bytes."""

import heapq
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..original import FLOAT_TYPES
from ..weights.gguf_file import block_size, byte_count
from ..weights.noise import error_share

# Those that need no importance matrix. Q4_1 and Q5_1 cost half a bit for a fifth less error, which seldom pays.
_GGML_STEPS = ("Q3_K", "Q4_K", "Q4_0", "Q5_K", "Q5_0", "Q6_K", "Q8_0", "F16")


@dataclass(frozen=True)
class Tensor:
    name: str
    type: str
    count: int
    width: int
    # What its rounding costs now.
    kl: float


@dataclass(frozen=True)
class Widening:
    name: str
    type: str
    wider_type: str
    # The KL divergence that it takes away.
    kl: float
    added_bytes: int

    @property
    def worth(self) -> float:
        return self.kl / self.added_bytes


def _size_of(count: int, type_name: str) -> int:
    return count * int(type_name[3]) // 8 if type_name.startswith("INT") else byte_count(count, type_name)


def widenings(tensor: Tensor) -> list[Widening]:
    """Every wider type that it could have. The cost goes with the square of the rounding error."""
    if tensor.type in FLOAT_TYPES:
        return []
    if tensor.type.startswith("INT"):
        left = {"INT8": (7 / 127) ** 2} if tensor.type.startswith("INT4") else {"F16": 0.0}
    else:
        fitting = [step for step in _GGML_STEPS if tensor.width % block_size(step) == 0]
        left = {step: (error_share(step) / error_share(tensor.type)) ** 2 for step in fitting}
    added = {step: _size_of(tensor.count, step) - _size_of(tensor.count, tensor.type) for step in left}
    return [
        Widening(tensor.name, tensor.type, step, tensor.kl * (1 - share), added[step])
        for step, share in left.items()
        if share < 1 and added[step] > 0
    ]


def usual_budget(tensors: Iterable[Tensor]) -> int:
    """A tenth of their size."""
    return sum(_size_of(tensor.count, tensor.type) for tensor in tensors) // 10


def choose(tensors: Iterable[Tensor], budget: int) -> list[Widening]:
    """Takes the step that is worth most for its bytes, again and again. A tensor may take several."""
    choices = {tensor.name: widenings(tensor) for tensor in tensors}
    chosen: dict[str, Widening] = {}
    queue: list[tuple[float, str, int]] = []

    def step_to(option: Widening) -> tuple[float, int]:
        now = chosen.get(option.name)
        return (option.kl - now.kl, option.added_bytes - now.added_bytes) if now else (option.kl, option.added_bytes)

    def offer(name: str) -> None:
        steps = enumerate(map(step_to, choices[name]))
        if offers := [(-kl / size, name, index) for index, (kl, size) in steps if kl > 0 and 0 < size <= budget]:
            heapq.heappush(queue, min(offers))

    for name in choices:
        offer(name)
    while queue:
        _, name, index = heapq.heappop(queue)
        _, size = step_to(choices[name][index])
        if size <= budget:
            budget -= size
            chosen[name] = choices[name][index]
        offer(name)
    return list(chosen.values())


def options_for(chosen: Iterable[Widening], tensors: Iterable[Tensor]) -> list[str]:
    """llama-quantize's options, quoted for a shell. It searches names for a pattern, hence the anchor."""
    wider = {widening.name: widening.wider_type for widening in chosen}
    flags = {"token_embd.weight": "--token-embedding-type", "output.weight": "--output-tensor-type"}
    options = [f"{flag} {wider[name].lower()}" for name, flag in flags.items() if name in wider]
    kinds: dict[str, dict[int, Tensor]] = defaultdict(dict)
    for tensor in tensors:
        if found := re.fullmatch(r"blk\.(\d+)\.(.*)", tensor.name):
            kinds[found[2]][int(found[1])] = tensor
    for kind, layers in sorted(kinds.items()):
        named = {layer: tensor for layer, tensor in layers.items() if tensor.name in wider}
        # A mix such as Q4_K_M counts the tensors that no option names, so naming some would move its choice of others.
        if named and len({tensor.type for tensor in layers.values()}) > 1:
            named = layers
        by_type = defaultdict(list)
        for layer, tensor in sorted(named.items()):
            by_type[wider.get(tensor.name, tensor.type).lower()].append(str(layer))
        for type_name, numbers in sorted(by_type.items()):
            pattern = rf"^blk\.({'|'.join(numbers)})\.{re.escape(kind)}"
            options.append(shlex.join(["--tensor-type", f"{pattern}={type_name}"]))
    return options
