"""Replays a faulty span with one mistake made in it: quickly for a few tokens, or whole with its noise."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from ..judge.limits import Judged
from ..original import Weights
from ..outputs import first_tensor, with_first_tensor
from ..replay.attention import Attention
from ..replay.comparison import length
from ..replay.decoder import Call
from ..replay.span import Change, Span, Start, Variant
from ..trial import Trial
from .experiment import Experiment, Live
from .proof import BEYOND_DOUBT, Result, fitted_rows
from .scene import Parts, Recording, Scene

Catalogue = Sequence[Callable[[Scene], Iterable[Experiment]]]

_DRAWS = 4


@dataclass(frozen=True)
class Scope:
    """The tokens in which a mistake is made."""

    text: str = ""
    slots: Tensor | None = None


@dataclass(frozen=True)
class Mistake:
    # One experiment, as made for each layer that it is tried in.
    layers: Mapping[int, Experiment]
    value: float = 0
    scope: Scope = Scope()

    @property
    def experiment(self) -> Experiment:
        return next(iter(self.layers.values()))


class _Held(Weights):
    """Reads each tensor once, as the layers of a span take turns to be loaded. `Live` undoes its edits of them."""

    def __init__(self, weights: Weights) -> None:
        self.name, self._weights, self._read = weights.name, weights, cache(weights.tensor)

    def tensor(self, parameter: str) -> Tensor:
        return self._read(parameter)

    def type_of(self, parameter: str) -> str:
        return self._weights.type_of(parameter)

    def _row_range(self, parameter: str, rows: slice) -> Tensor:
        return self._weights.rows(parameter, rows)


def _on_rows(forward: Callable[..., Any], slots: Tensor, hidden: Tensor, *args: Any, **kwargs: Any) -> Any:
    if args or kwargs or hidden.ndim != 3:
        return forward(hidden, *args, **kwargs)
    output = forward(hidden[:, slots])
    rows = first_tensor(output).view(1, len(slots), -1)
    whole = rows.new_zeros(*hidden.shape[:2], rows.shape[-1])
    whole[:, slots] = rows
    return with_first_tensor(output, whole)


class _Planted(Change):
    """`needed` has, by layer, the only slots whose output is of use."""

    def __init__(self, mistake: Mistake, parts: Mapping[int, Parts], needed: Mapping[int, Tensor]) -> None:
        self._mistake, self._parts, self._needed = mistake, parts, needed
        self._attention_edits: Sequence[Callable[[Attention], None]] = ()

    @contextmanager
    def layer(self, index: int, module: nn.Module, call: Call) -> Iterator[None]:
        with ExitStack() as patches:
            for inner in (self._parts[index].attention_out, self._parts[index].mlp):
                if inner and index in self._needed:
                    shortcut = partial(_on_rows, inner.forward, self._needed[index])
                    patches.enter_context(patch.object(inner, "forward", shortcut))
            if index in self._mistake.layers:
                patches.enter_context(patch.object(module, "forward", partial(self._forward, index, module.forward)))
            yield

    def _forward(self, index: int, forward: Callable[..., Any], hidden: Tensor, *args: Any, **kwargs: Any) -> Any:
        module, live = self._parts[index].layer, Live(Call(list(args), dict(kwargs)), self._mistake.value)
        with live.undo, patch.object(module, "forward", forward):
            with torch._C.DisableTorchFunction():
                self._mistake.layers[index].plant(live)
            self._attention_edits = live.attention_edits
            changed = module(hidden.clone(), *live.call.args, **live.call.kwargs)
            self._attention_edits = ()
        slots = self._mistake.scope.slots
        if slots is None or slots[self._needed.get(index, ...)].all():
            return changed
        right = first_tensor(forward(hidden, *args, **kwargs))
        return with_first_tensor(changed, torch.where(slots[:, None].to(right.device), first_tensor(changed), right))

    def attention(self, index: int, call: Attention) -> None:
        call.queries = self._needed.get(index)
        for edit in self._attention_edits:
            edit(call)


class Bench:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.span = span = replace(trial.span, weights=_Held(trial.span.weights))
        self.timeline = span.decoder.timeline
        self._parts = {index: Parts(span.decoder.original.layers[index]) for index in span.layers}
        # By layer, the rest of the span from there.
        self._tails: dict[int, Span] = {}
        # By layer, that layer as a span, and its right output.
        self._alone: dict[int, tuple[Span, Tensor]] = {}
        recordings, stream = {}, span.start.exact
        for index in span.layers:
            start = Start(stream, stream, span.is_sound[index])
            self._tails[index] = replace(span, layers=range(index, span.layers.stop), start=start)
            recordings[index] = Recording(len(self.timeline))
            alone = replace(span, layers=range(index, index + 1), start=start)
            stream = alone.run([Variant(change=recordings[index], reads_cache=False)])[0].stream
            self._alone[index] = alone, stream.rows
        self.before = self.result(None)
        found = self.before.judged
        rows = (found.wrong if found.is_wrong else ~found.wrong).nonzero()[:, 0]
        # In a span of several layers a token needs all those before it, so the earliest are the cheapest.
        self.fitted = fitted_rows(rows, prefers_early=len(span.layers) > 1)
        self.scenes = [
            Scene(
                index,
                self._parts[index],
                recordings[index],
                span.decoder.original,
                span.weights,
                self.timeline,
                found.dumped.slots[rows],
                found.dumped.values[rows],
                self.before.difference[rows],
                torch.isin(rows, self.fitted),
                is_last=index == span.layers[-1],
            )
            for index in span.layers
        ]

    def mistakes(self, catalogue: Catalogue, text: str | None = None) -> list[Mistake]:
        """Each experiment, or the one with this text, in all of the span's layers and in each by itself."""
        by_text: dict[str, dict[int, Experiment]] = {}
        for scene in self.scenes:
            for experiment in (each for make in catalogue for each in make(scene) if text in (None, each.text)):
                by_text.setdefault(experiment.text, {})[scene.index] = experiment
        return [
            Mistake(layers)
            for every in by_text.values()
            for layers in [every] * (len(every) > 1) + [{index: each} for index, each in every.items()]
        ]

    def difference(self, mistake: Mistake, rows: Tensor) -> Tensor:
        """The run less the changed span, in these rows of `before`."""
        dumped, span = self.before.judged.dumped, self._tails[min(mistake.layers)]
        slots = dumped.slots[rows]
        needed = {index: torch.arange(int(slots.max()) + 1) for index in span.layers} | {span.layers[-1]: slots}
        (exact,) = span.run([Variant(change=_Planted(mistake, self._parts, needed), reads_cache=False)])
        return dumped.values[rows] - exact.stream.rows[slots]

    def effect(self, index: int, experiment: Experiment, value: float, rows: Tensor) -> Tensor:
        """What an experiment does to the output of its own layer, in these rows of `before`."""
        (span, right), slots = self._alone[index], self.before.judged.dumped.slots[rows]
        change = _Planted(Mistake({index: experiment}, value), self._parts, {index: slots})
        return span.run([Variant(change=change, reads_cache=False)])[0].stream.rows[slots] - right[slots]

    def result(self, mistake: Mistake | None) -> Result:
        span, arithmetic = self.span, self._trial.arithmetic
        assert span.output
        variant = Variant(change=_Planted(mistake, self._parts, {}) if mistake else Change(), reads_cache=False)
        exact, rounded = span.run([variant, replace(variant, arithmetic=arithmetic)])
        rows = span.output.slots < self.timeline.first_shifted_slot
        judged = Judged(span.output, span.compare(exact, rounded), self.timeline, self._trial.margin).only(rows)
        if mistake and judged.is_wrong and judged.comparison.excess.max() < BEYOND_DOUBT:
            draws = span.run([replace(variant, arithmetic=arithmetic, seed=seed + 1) for seed in range(_DRAWS)], exact)
            noise = span.compare(exact, *draws).noise[rows].maximum(judged.comparison.noise)
            judged = replace(judged, comparison=judged.comparison.with_noise(noise))
        rounding = length(span.rows(rounded) - span.rows(exact)).hypot(span.output.storage_noise())
        return Result(judged, (span.output.values - span.rows(exact))[rows], rounding[rows])

    def scopes(self) -> list[Scope]:
        """All tokens, and then ever fewer that still hold every wrong one."""
        timeline, wrong = self.timeline, self.scenes[0].wrong
        scopes, is_decode = [Scope()], timeline.batches == 1
        for text, slots in (("in the decode steps only", is_decode), ("in the prefill only", ~is_decode)):
            if slots[wrong].all() and not slots.all():
                scopes.append(Scope(text, slots))
        if len(wrong) == 1:
            scopes.append(Scope(f"at position {timeline.positions[wrong[0]]} only", timeline.mask(wrong)))
        elif len(steps := {timeline.steps[slot] for slot in wrong}) == 1:
            step = steps.pop()
            scopes.append(Scope(f"in step {step} only", torch.tensor(timeline.steps) == step))
        return scopes
