"""From the judged spans to the faults that the report names."""

from dataclasses import dataclass, replace
from itertools import groupby

import torch
from torch import Tensor

from ..findings import Fault, Remark
from ..replay.walk import Part, Walk
from ..trial import Trial
from .caches import Written
from .evidence import counted, describe, spanned
from .inner import first_wrong_operation
from .limits import Judged, median_limit

# The fewest tokens whose quarters have steady medians.
_TREND_TOKENS = 64


@dataclass
class Checked:
    part: Part
    output: Judged | None
    written: list[Written]
    # These two hold whole tensors, so they are kept only where they may be needed.
    trial: Trial | None
    difference: Tensor | None
    drifts: bool = False

    @property
    def is_wrong(self) -> bool:
        return bool(self.output and self.output.is_wrong) or any(each.judged.is_wrong for each in self.written)

    @property
    def high_slots(self) -> Tensor:
        """Whether each slot has an error that would be a fault if a few tokens shared it."""
        if self.output is None:
            return torch.zeros(0, dtype=torch.bool)
        found = self.output.comparison
        return self.output.timeline.mask(found.slots[found.excess >= self.output.margin * median_limit(4)])


def _count(rows: Tensor) -> int:
    return int(rows.sum())


def drifts(judged: Judged, residue: Tensor) -> bool:
    """Whether the run moves ever further from the rounded replay as the position rises. Rounding alone does not."""
    phase = max((slots[judged.comparison.slots] for slots in judged.timeline.phases.values()), key=_count)
    if _count(phase) < _TREND_TOKENS:
        return False
    medians = [float(part.median()) for part in (residue / judged.comparison.noise)[phase].tensor_split(4)]
    return medians == sorted(medians) and medians[-1] > max(1.2 * medians[0], medians[0] + 0.1)


def trace_back(checked: list[Checked]) -> None:
    """A fault that grows with the position in several layers may still be under the limit in those before them.
    They are blamed too if they drift alike. This moves a fault, and never makes one."""
    faulty = [index for index, each in enumerate(checked) if each.is_wrong]
    if sum(checked[index].drifts for index in faulty) < 2:
        return
    for each in reversed(checked[: faulty[0]]):
        if each.output is None or not each.drifts:
            return
        slots = each.output.comparison.slots
        each.output = replace(each.output, suspects=each.output.timeline.mask(slots.tensor_split(4)[-1]))


def doubtful(checked: list[Checked]) -> Checked | None:
    """A fault that touches few tokens may start a layer earlier than it can be shown."""
    first = next((index for index, each in enumerate(checked) if each.is_wrong), 0)
    return checked[first - 1] if first and checked[first - 1].high_slots.any() else None


def doubts_of(checked: list[Checked]) -> list[Remark]:
    if (before := doubtful(checked)) is None or before.output is None:
        return []
    text = (
        f"in {spanned('layer', before.part.layers)} one token has {before.output.comparison.excess.max():.1f} times "
        "its noise; that is within the limit, but the fault may start there"
    )
    return [Remark("doubtful_token", text)]


def faults_of(checked: list[Checked], walk: Walk) -> list[Fault]:
    """The first faulty span by itself, and then one fault for each stretch of faulty spans."""
    faults: list[Fault] = []
    for is_wrong, group in groupby(checked, lambda each: each.is_wrong):
        stretch = list(group) if is_wrong else []
        if stretch and not faults:
            first = stretch.pop(0)
            faults.append(_narrowed(_fault(first, walk), first, walk))
            if caveats := _earlier_steps(first, walk):
                # Later layers read what this one made of those steps, so they are not judged by themselves.
                faults[0].evidence += caveats
                return faults
        if stretch:
            faults.append(_fault(stretch[0], walk))
        if len(stretch) > 1:
            later = range(stretch[1].part.layers.start, stretch[-1].part.layers.stop)
            faults[-1].evidence.append(f"the same holds for {spanned('layer', later)}, each judged by itself")
    if (count := sum(len(each.part.layers) for each in checked if each.is_wrong)) and len(faults) > 1:
        faults[0].evidence.append(f"the fault shows in {count} of {counted(checked[-1].part.layers.stop, 'layer')}")
    return faults


def _wrong_slots(checked: Checked) -> Tensor:
    every = filter(None, (checked.output, *(each.judged for each in checked.written)))
    return torch.cat([judged.comparison.slots[judged.wrong] for judged in every])


def _earlier_steps(checked: Checked, walk: Walk) -> list[str]:
    """What cannot be told of a fault that is there from the oldest steps on, where the run lacks those before."""
    dumped = walk.is_dumped.nonzero()[:, 0]
    if not dumped[0] or _wrong_slots(checked).min() > dumped[: len(dumped) // 4 + 1][-1]:
        return []
    lines = [f"the run has no values from before step {walk.timeline.steps[dumped[0]]}, so it may have begun earlier"]
    if checked.part.layers.start and not checked.written:
        lines.append("an earlier layer that was wrong only in those steps would look alike; the caches would tell")
    return lines


def _fault(checked: Checked, walk: Walk) -> Fault:
    layers = checked.part.layers
    if written := [each for each in checked.written if each.judged.is_wrong]:
        fault, layer = written[0].fault(walk.dumps), written[0].layer
        # Where the run lacks a layer's input, keys and values that are both wrong show that it was.
        lacks_input = layer > layers.start or (
            layer > 0 and not walk.is_dumped[_wrong_slots(replace(checked, output=None))].any()
        )
        if lacks_input and sum(each.layer == layer for each in written) == 2:
            fault.evidence[0] = f"both the keys and the values of layer {layer} are wrong, so its input is"
            layer -= 1
        layers = range(layer, layer + 1)
    else:
        assert checked.output
        whole = "what the layer adds" if len(layers) == 1 else "what the layers add"
        fault = checked.output.fault("layer", describe(checked.output, whole, checked.difference))
        if checked.output.suspects is not None and not checked.drifts:
            fault.evidence.append("that alone proves nothing, but the next layer's confirmed cause is at work here too")
        elif checked.output.suspects is not None:
            fault.evidence = [
                "the error grows with the position: the later a token, the less of it is the device's rounding",
                "here it is still within the limits, and in later layers the same growth takes it over them",
            ]
        if checked.written:
            fault.evidence.append("the cache holds the right keys and values, so the fault is in reading it or later")
    fault.chunk, fault.layers = walk.chunk_of(layers[-1]), (layers.start, layers[-1])
    return fault


def _narrowed(fault: Fault, checked: Checked, walk: Walk) -> Fault:
    judged = next((each.judged for each in checked.written if each.judged.is_wrong), checked.output)
    if checked.trial is None or judged is None or fault.chunk is None:
        return fault
    wrong = judged.comparison.slots[judged.wrong]
    found = first_wrong_operation(checked.trial, walk.dumps, fault.chunk, wrong, before_cache=fault.kind == "cache")
    if found is None:
        return fault
    inner, difference, last_right = found
    name = inner.dumped.series[2]
    before = f"; `{last_right}` before it is right" if last_right else ""
    lines = [f"`{name}` is the first wrong operation{before}", *describe(inner, f"`{name}`", difference)[1:]]
    narrowed = inner.fault("layer", list(dict.fromkeys([*lines, *fault.evidence])))
    return replace(fault, name=name, path=narrowed.path, kind=narrowed.kind, evidence=narrowed.evidence)
