"""The stage `layer`: each span against its replay."""

from dataclasses import dataclass, replace
from itertools import groupby

import torch
from torch import Tensor

from ..findings import Fault, Outcome, Remark
from ..fit.device import Device
from ..progress import progress
from ..replay.arithmetic import Arithmetic
from ..replay.comparison import cosine, length
from ..replay.rounding import BY_TYPE
from ..replay.span import Replayed, Span, Start, Variant
from ..replay.walk import Part, Walk
from ..trial import Trial
from .caches import Written, judge_caches
from .evidence import counted, describe, percent, spanned
from .inner import first_wrong_operation
from .limits import FITTED_MARGIN, MEDIAN_LIMIT, Judged, Row
from .ties import settle_ties

_DRAWS = 6
# No draw of the noise is this many times another.
_BEYOND_DOUBT = 30
# Each keeps its input in memory.
_TRIALS = 4


@dataclass
class _Checked:
    part: Part
    output: Judged | None
    written: list[Written]
    # Only while it may be the first fault or is needed for a trial.
    span: Span | None
    difference: Tensor | None

    @property
    def is_wrong(self) -> bool:
        return bool(self.output and self.output.is_wrong) or any(each.judged.is_wrong for each in self.written)


def as_for_one_row(arithmetic: Arithmetic) -> Arithmetic:
    """Where a runtime computes only the rows that it needs logits of, a prefill takes the kernels of a decode step."""
    products = {phase: BY_TYPE if kind in ("f32", "f16") else kind for phase, kind in arithmetic.products.items()}
    return replace(arithmetic, products=products)


class Layers:
    def __init__(self, walk: Walk, device: Device, start: Start) -> None:
        self._walk, self._device = walk, device
        self._margin = FITTED_MARGIN if device.arithmetic.level else 1
        self._ties = 0
        # Whether some dumped token could not be replayed.
        self.lacks_context = False
        self._other_types: list[int] = []
        self._checked: list[_Checked] = []
        # The slots that are judged end here.
        self.slot_limit = len(walk.timeline)
        for part in progress(walk.parts, "Replaying the layers"):
            start = self._check(part, start)
        # The last layer's output.
        self.end = start
        if device.arithmetic.level:
            self._refit_level()

    def _arithmetic(self, part: Part) -> Arithmetic:
        is_last = part.layers.stop == len(self._walk.decoder.original.layers)
        dumped = self._walk.dumps.output(part.chunk) if is_last and part.chunk is not None else None
        has_all_rows = not is_last or (dumped and len(dumped.slots) == (self._walk.timeline.batches > 0).sum())
        return self._device.arithmetic if has_all_rows else as_for_one_row(self._device.arithmetic)

    def _check(self, part: Part, start: Start) -> Start:
        arithmetic = self._arithmetic(part)
        span, exact, rounded = self._walk.replay(part, start, self._device.weights, arithmetic)
        self.lacks_context |= span.output is not span.dumped
        if span.output and exact.routes:
            limit = MEDIAN_LIMIT * self._margin
            if count := settle_ties(span, exact, rounded, span.compare(exact, rounded), limit):
                self._ties += count
                exact, rounded = span.run([Variant(), Variant(arithmetic)])
        checked = self._judge(part, span, exact, [rounded])
        if not self._checked and self._is_shifted(checked):
            self.slot_limit = self._walk.timeline.first_shifted_slot
            checked = self._judge(part, span, exact, [rounded])
        if self._is_doubtful(checked):
            draws = span.run([Variant(arithmetic, seed) for seed in range(1, _DRAWS + 1)], exact)
            checked = self._with_most_noise(checked, self._judge(part, span, exact, draws))
        if checked.output and checked.output.is_wrong and self._device.is_guess and not arithmetic.level:
            checked.output = self._allow_for_other_type(span, exact, checked.output)
        if (not checked.is_wrong and not arithmetic.level) or sum(
            each.span is not None and each.is_wrong for each in self._checked
        ) >= _TRIALS:
            checked.span = checked.difference = None
        self._checked.append(checked)
        return span.end(exact, rounded)

    def _judge(self, part: Part, span: Span, exact: Replayed, rounded: list[Replayed]) -> _Checked:
        output, difference = None, None
        if span.output and (rows := span.output.slots < self.slot_limit).any():
            output = Judged(span.output, span.compare(exact, *rounded), self._walk.timeline, self._margin).only(rows)
            difference = (span.output.values - span.rows(exact))[rows]
        written = [
            replace(each, judged=each.judged.only(rows), exact=each.exact[rows])
            for each in judge_caches(span, exact, rounded, self._margin)
            if (rows := each.judged.comparison.slots < self.slot_limit).any()
        ]
        return _Checked(part, output, written, span, difference)

    def _is_shifted(self, checked: _Checked) -> bool:
        wrong = checked.output.comparison.slots[checked.output.wrong] if checked.output else torch.arange(0)
        return bool((wrong >= self._walk.timeline.first_shifted_slot).any())

    def _is_doubtful(self, checked: _Checked) -> bool:
        every = [each for each in (checked.output, *(each.judged for each in checked.written)) if each]
        is_plain = any(each.comparison.excess.median() > _BEYOND_DOUBT for each in every)
        return checked.is_wrong and not is_plain

    def _with_most_noise(self, first: _Checked, second: _Checked) -> _Checked:
        """One draw of a token's noise can be small by chance, so a wrong token gets the mean of several too."""

        def merged(one: Judged, other: Judged) -> Judged:
            return replace(
                one, comparison=one.comparison.with_noise(one.comparison.noise.maximum(other.comparison.noise))
            )

        output = merged(first.output, second.output) if first.output and second.output else None
        pairs = zip(first.written, second.written, strict=True)
        return replace(first, output=output, written=[replace(a, judged=merged(a.judged, b.judged)) for a, b in pairs])

    def _allow_for_other_type(self, span: Span, exact: Replayed, judged: Judged) -> Judged:
        """A file may keep some layers in another type than the guessed one. Those are no further from the original."""
        assert span.output
        (plain,) = span.run([Variant(weights=self._walk.decoder.original)])
        rows = span.output.slots < self.slot_limit
        error, guessed = ((each - span.rows(plain))[rows] for each in (span.output.values, span.rows(exact)))
        ratio = length(error) / length(guessed)
        if ratio.median() > 1.05 or (cosine(error, guessed) * ratio).median() > 0.9:
            return judged
        self._other_types += span.layers
        found = replace(judged.comparison, error=length(error), noise=length(guessed).maximum(judged.comparison.noise))
        return replace(judged, comparison=found, margin=FITTED_MARGIN)

    def _refit_level(self) -> None:
        """The level was fitted on the first layers, and all of them give a steadier one."""
        outputs = [each.output.comparison.excess.median() for each in self._checked if each.output]
        if not outputs:
            return
        most = self._device.most_level / self._device.arithmetic.level
        factor = min(max(float(torch.stack(outputs).median()), 1), most)
        for each in self._checked:
            if each.output:
                found = each.output.comparison
                each.output = replace(each.output, comparison=found.with_noise(found.noise * factor))

    @property
    def rows(self) -> list[Row]:
        rows = []
        for each in self._checked:
            layers = each.part.layers
            if each.output:
                rows.append(Row("layer", spanned("layer", layers), each.output, each.part.chunk, layers))
                continue
            for layer, written in groupby(each.written, lambda written: written.layer):
                worst = max(
                    (one.judged for one in written),
                    key=lambda one: (one.is_wrong, float(one.comparison.excess.median())),
                )
                rows.append(Row("layer", f"cache {layer}", worst, self._walk.chunk_of(layer), range(layer, layer + 1)))
        return rows

    @property
    def trials(self) -> list[Trial]:
        """For the first faulty spans. Empty if the very first has no output to reproduce."""
        wrong = [each for each in self._checked if each.is_wrong]
        if not wrong or not wrong[0].output:
            return []
        return [
            Trial(each.span, self._arithmetic(each.part), self._margin) for each in wrong if each.span and each.output
        ]

    def outcome(self) -> Outcome:
        rows, count = self.rows, len(self._walk.decoder.original.layers)
        if not rows:
            return Outcome("layer", False, "The run has no layer's output or cache that could be replayed.")
        covered = sum(len(row.layers or ()) for row in rows)
        outcome = Outcome(
            "layer", True, f"{covered} of {counted(count, 'layer')} were replayed from the run's own inputs."
        )
        outcome.faults = self._faults()
        if self.slot_limit < len(self._walk.timeline):
            step = self._walk.timeline.steps[self.slot_limit]
            text = (
                f"step {step} goes back to an earlier position and does not fit the tokens before it, as after a "
                "context shift; it and the later steps could not be replayed"
            )
            outcome.reasons.append(Remark("context_shift", text))
        if self._ties:
            text = (
                f"{counted(self._ties, 'tie')} between two experts went the other way on the device, which is no fault"
            )
            outcome.notes.append(Remark("router_ties", text))
        if self._other_types:
            text = (
                f"layers {', '.join(map(str, self._other_types))} seem to have weights of another type; give --weights"
            )
            outcome.warnings.append(Remark("mixed_weights", text))
        if self._device.arithmetic.level and self._device.is_guess:
            smallest = torch.tensor([row.judged.smallest_fault for row in rows]).median()
            text = (
                "no common scheme gives the device's weights, so one level of noise was fitted to all layers. A fault "
                f"under {percent(smallest)} of what a layer adds would not be seen; with --weights it is about 2%"
            )
            outcome.warnings.append(Remark("fitted_noise", text))
        return outcome

    def _faults(self) -> list[Fault]:
        """The first faulty span by itself, and then one fault for each stretch of faulty spans."""
        faults: list[Fault] = []
        for is_wrong, group in groupby(self._checked, lambda each: each.is_wrong):
            stretch = list(group) if is_wrong else []
            if stretch and not faults:
                faults.append(self._fault(stretch.pop(0), is_first=True))
            if stretch:
                faults.append(fault := self._fault(stretch[0], is_first=False))
                if len(stretch) > 1:
                    later = range(stretch[1].part.layers.start, stretch[-1].part.layers.stop)
                    fault.evidence.append(f"the same holds for {spanned('layer', later)}, each judged by itself")
        return faults

    def _fault(self, checked: _Checked, *, is_first: bool) -> Fault:
        layers, output = checked.part.layers, checked.output
        written = [each for each in checked.written if each.judged.is_wrong]
        if written:
            fault = written[0].fault(self._walk.dumps)
            layer = written[0].layer
            # Keys and values that are both wrong show a wrong input, unless the run has that input and it was used.
            if layer > layers.start and sum(each.layer == layer for each in written) == 2:
                fault.evidence[0] = f"both the keys and the values of layer {layer} are wrong, and so is its input"
                layer -= 1
            layers = range(layer, layer + 1)
        else:
            assert output
            whole = "what the layer adds" if len(layers) == 1 else "what the layers add"
            fault = output.fault("layer", describe(output, whole, checked.difference))
            if checked.written:
                fault.evidence.append(
                    "the cache holds the right keys and values, so the fault is in reading it or later"
                )
        chunk = self._walk.chunk_of(layers[-1])
        if is_first and checked.span and chunk is not None:
            fault = self._narrowed(fault, checked, chunk, written[0].judged if written else output)
        fault.chunk, fault.layers = chunk, (layers.start, layers[-1])
        return fault

    def _narrowed(self, fault: Fault, checked: _Checked, chunk: int, judged: Judged | None) -> Fault:
        assert checked.span and judged
        wrong = judged.comparison.slots[judged.wrong]
        arithmetic = self._arithmetic(checked.part)
        found = first_wrong_operation(
            checked.span, self._walk.dumps, chunk, arithmetic, wrong, self._margin, before_cache=fault.kind == "cache"
        )
        if found is None:
            return fault
        inner, difference, last_right = found
        name = inner.dumped.series[2]
        before = f"; `{last_right}` before it is right" if last_right else ""
        lines = [f"`{name}` is the first wrong operation{before}", *describe(inner, f"`{name}`", difference)[1:]]
        narrowed = inner.fault("layer", [*lines, *fault.evidence])
        return replace(narrowed, positions=fault.positions, heads=fault.heads)
