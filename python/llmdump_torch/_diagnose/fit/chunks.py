"""Which layers each chunk holds."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch

from ..._errors import LlmdumpError
from ..replay.comparison import cosine
from ..replay.dumps import Dumped, Dumps
from ..replay.reference import Reference
from ..replay.walk import other_width


def find_chunks(
    dumps: Dumps, reference: Reference, layer_count: int, given: int | Sequence[int] | None
) -> dict[int, range]:
    """The layers of each chunk. `given` is the mapping file's `layers_per_chunk`."""
    count = max(dumps.chunks, default=-1) + 1
    if given is not None:
        sizes = _regular(given, layer_count) if isinstance(given, int) else list(given)
        if count > len(sizes) or sum(sizes) > layer_count:
            raise LlmdumpError(
                f"layers_per_chunk = {given} does not fit the run's {count} chunks and the model's {layer_count} layers"
            )
    elif count > layer_count:
        raise LlmdumpError(f"the run has {count} chunks and the model only {layer_count} layers; give the run's model")
    elif count in (0, layer_count):
        sizes = [1] * layer_count
    else:
        outputs = {chunk: dumps.output(chunk) for chunk in dumps.chunks}
        # There may be one more, whose output is the logits.
        sizes = max(
            [*_splits(count, layer_count), *_splits(count + 1, layer_count)],
            key=lambda sizes: _likeness(outputs, sizes, reference),
        )
    return dict(enumerate(range(*ends) for ends in pairwise([0, *accumulate(sizes)])))


def _regular(size: int, layer_count: int) -> list[int]:
    return [min(size, layer_count - first) for first in range(0, layer_count, size)]


def _splits(count: int, layer_count: int) -> list[list[int]]:
    """Chunks of one size, of which the run may lack the last; or an even split, with the remainder at either end."""
    regular = [_regular(size, layer_count) for size in range(1, layer_count + 1)]
    size, left = divmod(layer_count, count)
    even = [size + 1] * left + [size] * (count - left)
    return [
        *(sizes for sizes in regular if len(sizes) >= count),
        even,
        even[::-1],
        [size] * (count - 1) + [size + left],
    ]


def _likeness(outputs: dict[int, Dumped | None], sizes: list[int], reference: Reference) -> float:
    total, ends = 0.0, list(accumulate(sizes))
    for chunk, dumped in outputs.items():
        if dumped is not None and (kept := torch.isin(dumped.slots, reference.kept_slots)).any():
            wanted = reference.outputs[ends[chunk] - 1][torch.isin(reference.kept_slots, dumped.slots)]
            if dumped.width != wanted.shape[1]:
                raise other_width(dumped, wanted.shape[1])
            total += float(cosine(dumped.values[kept], wanted).median())
    return total
