"""Whether a layer wrote the right keys and values. Whether it read them right shows in its output."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..findings import Fault
from ..replay.cache import Cache
from ..replay.comparison import compare, length
from ..replay.dumps import Dumps
from ..replay.span import Replayed, Span
from .evidence import describe
from .limits import Judged

# A cache's type is known only by its typical error, and a head has few values to average over.
_MARGIN = 1.5


@dataclass(frozen=True)
class Written:
    layer: int
    cache: Cache
    judged: Judged
    exact: Tensor

    def fault(self, dumps: Dumps) -> Fault:
        what = "values" if self.cache.is_value else "keys"
        fault = self.judged.fault("layer", describe(self.judged, f"each token's entry among the cached {what}"))
        wrong = self.judged.wrong
        difference = (self.judged.dumped.values - self.exact)[wrong].nan_to_num(1e18, 1e18, 1e18)
        by_head = difference.unflatten(1, (-1, self.cache.head_dim)).double().norm(dim=2)
        noise = self.judged.comparison.noise[wrong, None] / by_head.shape[1] ** 0.5
        excess = (by_head / noise).median(0).values
        fault.heads = (excess > min(float(self.judged.limits.min()), float(excess.max()) / 2)).nonzero()[:, 0].tolist()
        first_step, (fault.step, fault.path) = fault.step, self._first_wrong_dump(dumps)
        slot = int(self.judged.comparison.slots[wrong][0])
        before = dumps.read_cache(self.cache.stored.series, fault.step - 1) if fault.step > first_step else None
        if before and slot in before.slots:
            fault.evidence.insert(0, f"the cached {what} were written right, and step {fault.step} changed them")
        elif fault.step > first_step or dumps.timeline.steps[slot] < 0:
            fault.evidence.insert(0, f"the {what} of earlier tokens are wrong in the oldest cache that the run has")
        else:
            fault.evidence.insert(0, f"the {what} are wrong when they are written to the cache")
        return fault

    def _first_wrong_dump(self, dumps: Dumps) -> tuple[int, str]:
        wrong = self.judged.wrong
        row = int(wrong.nonzero()[0, 0])
        slot, timeline = int(self.judged.comparison.slots[row]), dumps.timeline
        steps = [step for step in timeline.step_slots if step >= timeline.steps[slot]]
        wanted = self.cache.stored.values[self.cache.stored.slots == slot].nan_to_num()

        def path_if_wrong(step: int) -> str:
            earlier = dumps.read_cache(self.cache.stored.series, step)
            if earlier is None or not (rows := earlier.slots == slot).any():
                return ""
            return earlier.only(rows).paths[0] if torch.equal(earlier.values[rows].nan_to_num(), wanted) else ""

        step = steps[min(bisect_left(steps, True, key=lambda step: bool(path_if_wrong(step))), len(steps) - 1)]
        return step, path_if_wrong(step) or self.judged.dumped.paths[row]


def judge_caches(span: Span, exact: Replayed, rounded: Sequence[Replayed], margin: float) -> Iterator[Written]:
    for layer, written in exact.written.items():
        for which, cache in enumerate(span.caches[layer]):
            stored = cache.stored.only(span.is_sound[layer][cache.stored.slots])
            if not cache.head_dim or not len(stored.slots):
                continue
            stored, rows = cache.restore(stored), written[which][stored.slots]
            distances = torch.stack([length(each.written[layer][which][stored.slots] - rows) for each in rounded], 1)
            found = compare(stored, rows, length(distances) / len(rounded) ** 0.5)
            yield Written(layer, cache, Judged(stored, found, span.decoder.timeline, margin * _MARGIN), rows)
