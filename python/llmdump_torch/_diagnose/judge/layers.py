"""The stage `layer`: each span against its replay."""

from dataclasses import replace
from itertools import groupby

import torch

from ..findings import Cause, Outcome, Remark
from ..fit.device import Device
from ..progress import progress
from ..replay.arithmetic import Arithmetic
from ..replay.comparison import cosine, length
from ..replay.rounding import BY_TYPE
from ..replay.span import Replayed, Span, Start, Variant
from ..replay.walk import Part, Walk
from ..trial import Explain, Trial
from .blame import Checked, doubtful, doubts_of, drifts, faults_of, trace_back
from .caches import judge_caches
from .evidence import counted, percent, spanned
from .limits import FITTED_MARGIN, MEDIAN_LIMIT, Judged, Row
from .ties import settle_ties, unsettled

_DRAWS = 6
# No draw of the noise is this many times another.
_BEYOND_DOUBT = 30
# Each keeps its input in memory.
_TRIALS = 4


def as_for_one_row(arithmetic: Arithmetic) -> Arithmetic:
    """Where a runtime computes only the rows that it needs logits of, a prefill takes the kernels of a decode step."""
    products = {phase: BY_TYPE if kind in ("f32", "f16") else kind for phase, kind in arithmetic.products.items()}
    return replace(arithmetic, products=products)


class Layers:
    def __init__(self, walk: Walk, device: Device, start: Start) -> None:
        self._walk, self._device = walk, device
        self._margin = FITTED_MARGIN if device.arithmetic.level and device.phases else 1
        last = None if walk.parts[-1].chunk is None else walk.dumps.output(walk.parts[-1].chunk)
        has_all_rows = last and len(last.slots) == walk.is_dumped.sum()
        self._last_arithmetic = device.arithmetic if has_all_rows else as_for_one_row(device.arithmetic)
        self._ties = 0
        self._unsettled: list[int] = []
        # For the layers after the run's last output: how many times smaller what one adds is than what it hands on.
        self.dilution = 1.0
        # Whether some dumped token could not be replayed.
        self.lacks_context = False
        self._other_types: list[int] = []
        self._checked: list[Checked] = []
        # The slots that are judged end here.
        self.slot_limit = walk.dumps.shifted_slot
        for part in progress(walk.parts, "Replaying the layers"):
            start = self._check(part, start)
        # The last layer's output.
        self.end = start
        if device.arithmetic.level:
            self._refit_level()
        trace_back(self._checked)

    def _arithmetic(self, part: Part) -> Arithmetic:
        return self._last_arithmetic if part is self._walk.parts[-1] else self._device.arithmetic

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
        if checked.output and checked.output.is_wrong and self._device.has_scheme:
            checked.output = self._allow_for_other_type(span, exact, checked.output)
        if checked.output and span.output:
            residue = length(span.output.values - span.rows(rounded))[span.output.slots < self.slot_limit]
            checked.drifts = drifts(checked.output, residue)
        if checked.output and exact.routes and (rows := unsettled(checked.output, exact, rounded)) is not None:
            self._unsettled += span.layers
            checked.output = checked.output.only(~rows) if not rows.all() else None
            checked.difference = None if checked.difference is None else checked.difference[~rows]
        may_be_wrong = checked.is_wrong or arithmetic.level or checked.drifts or checked.high_slots.any()
        if not may_be_wrong or sum(each.is_wrong for each in self._checked) >= _TRIALS:
            checked.trial = checked.difference = None
        self._checked.append(checked)
        if part.chunk is None:
            added = length(exact.stream.rows - start.exact.rows) / len(part.layers) ** 0.5
            self.dilution = float((length(exact.stream.rows) / added).nan_to_num(1, 1, 1).median().clamp_min(1))
        return span.end(exact, rounded)

    def _judge(self, part: Part, span: Span, exact: Replayed, rounded: list[Replayed]) -> Checked:
        output, difference = None, None
        if span.output and (rows := span.output.slots < self.slot_limit).any():
            output = Judged(span.output, span.compare(exact, *rounded), self._walk.timeline, self._margin).only(rows)
            difference = (span.output.values - span.rows(exact))[rows]
        # One matrix makes the keys, and its type may differ from the fitted one by more than a whole layer's does.
        written = [
            replace(each, judged=each.judged.only(rows), exact=each.exact[rows])
            for each in judge_caches(span, exact, rounded, self._margin ** (1 + self._device.is_guess))
            if (rows := each.judged.comparison.slots < self.slot_limit).any()
        ]
        return Checked(part, output, written, Trial(span, self._arithmetic(part), self._margin), difference)

    def _is_shifted(self, checked: Checked) -> bool:
        wrong = checked.output.comparison.slots[checked.output.wrong] if checked.output else torch.arange(0)
        return bool((wrong >= self._walk.timeline.first_shifted_slot).any())

    def _is_doubtful(self, checked: Checked) -> bool:
        every = [each for each in (checked.output, *(each.judged for each in checked.written)) if each]
        is_plain = any(each.comparison.excess.median() > _BEYOND_DOUBT for each in every)
        return checked.is_wrong and not is_plain

    def _with_most_noise(self, first: Checked, second: Checked) -> Checked:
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
                rows.append(
                    Row(
                        "layer",
                        f"cache {layer}",
                        worst,
                        self._walk.chunk_of(layer),
                        range(layer, layer + 1),
                        self.dilution,
                    )
                )
        return rows

    @property
    def trials(self) -> list[Trial]:
        """For the first faulty spans. Empty if the very first has no output to reproduce."""
        wrong = [each for each in self._checked if each.is_wrong]
        if not wrong or not wrong[0].output:
            return []
        return [each.trial for each in wrong if each.trial and each.output][:_TRIALS]

    def cause(self, explain: Explain, outcome: Outcome) -> Cause | None:
        """A doubtful layer before the first faulty one is blamed too, if the same confirmed cause is at work in it."""
        trials, before = self.trials, doubtful(self._checked)
        if before and before.trial and before.output:
            cause = explain([before.trial, *trials])
            if cause and cause.confirmed:
                before.output = replace(before.output, suspects=before.high_slots)
                outcome.faults = faults_of(self._checked, self._walk)
                outcome.warnings = [each for each in outcome.warnings if each.code != "doubtful_token"]
                return cause
        return explain(trials)

    @property
    def shift(self) -> Remark | None:
        if self.slot_limit == len(self._walk.timeline):
            return None
        text = (
            f"step {self._walk.timeline.steps[self.slot_limit]} does not follow from the tokens before it, as after a "
            "context shift; it and the later steps could not be replayed"
        )
        return Remark("context_shift", text)

    def outcome(self) -> Outcome:
        rows, count = self.rows, len(self._walk.decoder.original.layers)
        if not rows:
            return Outcome("layer", False, "The run has no layer's output or cache that could be replayed.")
        covered = sum(len(row.layers or ()) for row in rows)
        outcome = Outcome(
            "layer", True, f"{covered} of {counted(count, 'layer')} were replayed from the run's own inputs."
        )
        outcome.faults = faults_of(self._checked, self._walk)
        if self._unsettled:
            text = (
                f"a stray token in layer {self._unsettled[0]} is a little over its limit, and its router has a tie "
                "that may have gone another way on the device; try another prompt"
            )
            outcome.reasons.append(Remark("router_ties", text))
        outcome.warnings += doubts_of(self._checked)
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
            smallest = torch.tensor([row.smallest_fault for row in rows]).median()
            text = (
                "no common scheme gives the device's weights, so one level of noise was fitted to all layers. A fault "
                f"under {percent(smallest)} of what a layer adds would not be seen; with --weights it is about 2%"
            )
            outcome.warnings.append(Remark("fitted_noise", text))
        return outcome
