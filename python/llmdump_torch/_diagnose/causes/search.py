"""Screens the experiments on a few tokens, and puts the promising ones to the proof on all."""

from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from ..replay.comparison import cosine
from .bench import Bench, Mistake, Scope
from .experiment import Experiment
from .fit import Target, fit
from .proof import Result, lead, reproduces

# The share of the fault that an experiment may leave in the screening.
_PROMISING = 0.25
_SHORTLISTED = 16
_FINALISTS = 8
_MOST_REFITTED = 32
# A rounder number is given if the run is this little further from it, in the units of `lead`: two deviations.
_AS_GOOD = 0.25


@dataclass(frozen=True)
class Screened:
    mistake: Mistake
    share_left: float


@dataclass(frozen=True)
class Tested:
    mistake: Mistake
    result: Result
    is_reproduced: bool


class Replayable(Protocol):
    """A span of layers, or the head."""

    before: Result
    # The rows of `before` that a fit may use.
    fitted: Tensor

    def difference(self, mistake: Mistake, rows: Tensor) -> Tensor: ...

    def result(self, mistake: Mistake | None) -> Result: ...

    def scopes(self) -> list[Scope]: ...


def shortlist(bench: Bench, mistakes: list[Mistake]) -> list[Mistake]:
    """A layer's error travels on in the residual stream, so a mistake's effect on its own layer is a first guide to
    its effect on the span. That spares most mistakes the replay of the later layers."""
    if len(bench.scenes) == 1 or not mistakes:
        return mistakes
    # The first wrong token is the only one whose error did not also come through the other tokens' keys and values.
    rows = torch.cat([bench.before.judged.wrong.nonzero()[:1, 0], bench.fitted])
    effects: dict[tuple[str, int], Tensor] = {}

    def effect(index: int, experiment: Experiment) -> Tensor:
        if (key := (experiment.text, index)) not in effects:
            starts = experiment.number.starts if experiment.number else (0,)
            effects[key] = torch.stack([bench.effect(index, experiment, start, rows) for start in starts])
        return effects[key]

    def likeness(mistake: Mistake) -> Tensor:
        """In the first wrong token, and in the others."""
        summed = torch.stack([effect(index, experiment) for index, experiment in mistake.layers.items()]).sum(0)
        cosines = cosine(summed.mT, bench.before.difference[rows].T[None])
        both = torch.stack([cosines[:, 0], cosines[:, 1:].mean(1)], 1)
        return (both.abs() if mistake.experiment.number else both).amax(0)

    best = torch.stack([likeness(each) for each in mistakes]).argsort(dim=0, descending=True, stable=True)
    return [mistakes[index] for index in best[:_SHORTLISTED].unique().tolist()]


def _fit(bench: Replayable, mistake: Mistake, target: Target, starts: tuple[float, ...] = ()) -> Screened:
    if (number := mistake.experiment.number) is None:
        return Screened(mistake, target.share_left(target.weighed(bench.difference(mistake, target.rows))))
    number = replace(number, starts=starts or number.starts)
    value, left = fit(number, target, lambda value: bench.difference(replace(mistake, value=value), target.rows))
    return Screened(replace(mistake, value=value), left if number.is_rival(value) else 1)


def screen(bench: Replayable, mistakes: list[Mistake]) -> list[Screened]:
    """In the order given, which is that of preference within a family."""
    target, scope = Target(bench.before, bench.fitted), bench.scopes()[-1]
    return [_fit(bench, replace(mistake, scope=scope), target) for mistake in mistakes]


def test(bench: Replayable, screened: list[Screened]) -> list[Tested]:
    shares = sorted(each.share_left for each in screened)
    most = min([_PROMISING, *shares[_FINALISTS - 1 : _FINALISTS]])
    return [_test(bench, each.mistake) for each in screened if each.share_left <= most]


def _test(bench: Replayable, mistake: Mistake) -> Tested:
    """In the widest scope that reproduces the run."""
    for scope in bench.scopes():
        mistake = replace(mistake, scope=scope)
        result = bench.result(mistake)
        if reproduces(bench.before, result, bench.fitted if mistake.experiment.number else None):
            tested = Tested(mistake, result, is_reproduced=True)
            return _refined(bench, tested) if mistake.experiment.number else tested
    return Tested(mistake, result, is_reproduced=False)


def _refined(bench: Replayable, tested: Tested) -> Tested:
    """Once the tokens that were kept back have done their work, they sharpen the number."""
    wrong, value = bench.before.judged.wrong.nonzero()[:, 0], tested.mistake.value
    rows = wrong[:: -(-len(wrong) // _MOST_REFITTED)]
    best = _fit(bench, tested.mistake, Target(bench.before, rows), (value, 1.01 * value)).mistake
    result = bench.result(best)
    for digits in (1, 2, 3):
        rounder = replace(best, value=float(f"{best.value:.{digits}g}"))
        if abs(rounder.value - best.value) < 0.1 * abs(best.value):
            found = bench.result(rounder)
            if lead(result, found.difference) < _AS_GOOD and not found.judged.is_wrong:
                return Tested(rounder, found, is_reproduced=True)
    return tested if result.judged.is_wrong else Tested(best, result, is_reproduced=True)


def equals(tested: list[Tested]) -> list[Tested]:
    """The best that reproduces the run and those that the run cannot tell from it, with one of each family."""
    if not (reproducing := [each for each in tested if each.is_reproduced]):
        return []
    best = min(reproducing, key=lambda each: lead(reproducing[0].result, each.result.difference))
    found: list[Tested] = []
    for each in sorted(tested, key=lambda each: not each.is_reproduced):
        is_new = not any(_are_one(each.mistake, other.mistake) for other in found)
        if is_new and not each.result.is_plainly_wrong and lead(best.result, each.result.difference) < 1:
            found.append(each)
    return found


def _are_one(first: Mistake, second: Mistake) -> bool:
    families = {each.experiment.family or each.experiment.text for each in (first, second)}
    return len(families) == 1 and not first.layers.keys().isdisjoint(second.layers)
