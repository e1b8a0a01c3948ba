"""Finds the device's arithmetic.

Size alone cannot: a fault in every layer is as large as some coarser kind. But rounding is a function of the values,
so the right kind predicts the direction of each token's error too. A coarser kind is taken only if it does, or if the
type of the run's dumps vouches for it.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from ..replay.arithmetic import LAYOUTS, Arithmetic
from ..replay.dumps import Dumped
from ..replay.rounding import BY_TYPE, INT16, ROUNDINGS
from ..replay.span import Variant
from ..replay.timeline import Phase, Timeline
from ..replay.walk import Walk
from .sample import Evidence, Sample

# Unrelated directions among hundreds of channels have a cosine of a few hundredths.
_ALIKE = 0.3
# The median token of healthy layers stays under this when the arithmetic is right.
FITS = 1.15
_CACHE_TYPES = ("Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1")
_ROUNDS = 6


def expected_arithmetic(walk: Walk) -> Arithmetic:
    """From the types of the run's dumps alone."""
    arithmetic = Arithmetic(dict.fromkeys(walk.timeline.phases, BY_TYPE))
    chunk = walk.parts[0].chunk
    if chunk is not None and (output := walk.dumps.output(chunk)):
        arithmetic = _vouched_by(output, arithmetic)
    for name, field in (("k", "keys"), ("v", "values")):
        cache = walk.dumps.read_cache(("cache", 0, name))
        if cache and (stored := cache.dtype.removeprefix("ggml_").upper()) in _CACHE_TYPES:
            arithmetic = replace(arithmetic, **{field: stored})  # type: ignore[arg-type]
    return arithmetic


def _vouched_by(output: Dumped, arithmetic: Arithmetic) -> Arithmetic:
    if output.absolute_rounding and not output.dtype.startswith(("f16", "bf16")):
        return replace(arithmetic, products=dict.fromkeys(arithmetic.products, INT16), experts=INT16)
    values = output.values.nan_to_num(0, 0, 0)
    for kind in ("bf16", "f16"):
        if values.any() and torch.equal(values, ROUNDINGS[kind](values)):
            return replace(arithmetic, activations=kind)
    return arithmetic


def _unexplained(evidence: Evidence, rows: Tensor) -> float:
    """The log of the share of the error that is left when its predicted part is taken away."""
    return float((1 - evidence.likeness[rows].clamp(0, 0.999).square()).log().mean()) / 2


class Search:
    def __init__(self, sample: Sample, expected: Arithmetic) -> None:
        self._sample = sample
        self.arithmetic = expected
        self.evidence = sample.first
        timeline: Timeline = sample.timeline
        rows = {phase: slots[self.evidence.slots] for phase, slots in timeline.phases.items()}
        self.rows = {phase: its_rows for phase, its_rows in rows.items() if its_rows.any()}
        for _ in range(_ROUNDS):
            if not any(self._improve(list(options)) for options in self._options()):
                break

    def fits(self, phase: Phase) -> bool:
        return bool(self.evidence.excess[self.rows[phase]].median() <= FITS)

    def is_proved(self, phase: Phase) -> bool:
        return bool(self.evidence.likeness[self.rows[phase]].mean() >= _ALIKE)

    def is_doubtful(self, phase: Phase) -> bool:
        """Whether it allows for much noise that the run does not show to be rounding."""
        rows = self.rows[phase]
        is_vouched = self.arithmetic.products[phase] == INT16 or self.arithmetic.activations == "bf16"
        is_coarse = bool((self.evidence.rounding / self.evidence.noise)[rows].median() > 0.9)
        return is_coarse and not is_vouched and not self.is_proved(phase)

    def _options(self) -> Iterator[Iterator[tuple[Arithmetic, Phase | None]]]:
        """In groups, the likeliest first. Each option is judged in the phase that it changes, or in all."""
        now = self.arithmetic

        def with_products(phases: list[Phase], kinds: list[str]) -> Iterator[tuple[Arithmetic, Phase | None]]:
            for phase, kind in product(phases, kinds):
                yield replace(now, products={**now.products, phase: kind}), phase

        def with_caches(types: list[tuple[str, str]]) -> Iterator[tuple[Arithmetic, Phase | None]]:
            for (keys, values), layout in product(types, LAYOUTS):
                yield replace(now, keys=keys, values=values, layout=layout), None

        unfit = [phase for phase in self.rows if not self.fits(phase)]
        doubtful = [phase for phase in self.rows if self.is_doubtful(phase)]
        if doubtful:
            yield with_products(doubtful, ["f32"])
            yield with_products(doubtful, ["f16"])
            yield iter([(replace(now, products=dict.fromkeys(now.products, "f16"), experts="f16"), None)])
        if not unfit and not doubtful:
            return
        if now.keys != "F16" or now.values != "F16":
            yield with_caches([(now.keys, now.values)])
        yield with_caches([(kind, kind) for kind in _CACHE_TYPES[:2]])
        yield with_products([*{*unfit, *doubtful}], [BY_TYPE, *(kind for kind in ROUNDINGS if kind != INT16)])
        yield iter([(replace(now, f16_sums_below=math.inf), None)])
        kinds = ("F16", *_CACHE_TYPES)
        yield with_caches([(kind, now.values) for kind in kinds])
        layouts = [layout for layout in LAYOUTS if layout.is_interleaved == now.layout.is_interleaved]
        yield iter((replace(now, values=kind, layout=layout), None) for kind in kinds for layout in layouts)
        if INT16 in now.products.values():
            yield iter([(replace(now, activations=INT16), None)])

    def _improve(self, options: list[tuple[Arithmetic, Phase | None]]) -> bool:
        options = [option for option in options if option[0] != self.arithmetic]
        if not options:
            return False
        found = self._sample.evidence([Variant(arithmetic) for arithmetic, _ in options])
        gains = [self._gain(*option, evidence) for option, evidence in zip(options, found, strict=True)]
        best = gains.index(max(gains))
        if gains[best] <= 0:
            return False
        self.arithmetic, self.evidence = options[best][0], found[best]
        return True

    def _gain(self, option: Arithmetic, phase: Phase | None, evidence: Evidence) -> float:
        rows = self.rows[phase] if phase else torch.ones_like(evidence.slots, dtype=torch.bool)
        gain = _unexplained(self.evidence, rows) - _unexplained(evidence, rows) + math.log(1 - _ALIKE**2) / 2
        fits = evidence.excess[rows].median() <= FITS
        is_finer = (evidence.noise / self.evidence.noise)[rows].median() < 0.8
        # Less noise needs no proof, and int16 has that of the dumps' type.
        if fits and (is_finer or (option.activations == INT16 != self.arithmetic.activations)):
            return max(gain, 1e-3)
        return gain if evidence.likeness[rows].mean() >= _ALIKE else 0
