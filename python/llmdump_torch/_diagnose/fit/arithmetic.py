"""Finds the device's arithmetic.

Size alone cannot: a fault in every layer is as large as some coarser kind. But rounding is a function of the values,
so the right kind predicts the direction of each token's error too. A coarser kind is taken only if it does, or if the
type of the run's dumps vouches for it.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from ..replay.arithmetic import LAYOUTS, Arithmetic
from ..replay.dumps import Dumped
from ..replay.rounding import BY_TYPE, INT16, ROUNDINGS, STATIC_INT8
from ..replay.span import Variant
from ..replay.timeline import Phase, Timeline
from ..replay.walk import Walk
from .sample import Evidence, Sample

# Unrelated directions among hundreds of channels have a cosine of a few hundredths.
_ALIKE = 0.3
# The cosine at which the prediction holds two thirds of the error's energy.
_MOSTLY = 0.8
# The median token of healthy layers stays under this when the arithmetic is right.
FITS = 1.15
_SAME_SIZE = 1.4
_INT8 = [kind for kind in ROUNDINGS if kind.startswith("int8")]
_CACHE_TYPES = ("Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1")
# Types that replay cannot round to, and one that it can with as much noise.
_AS_COARSE = {"iq4_nl": "Q4_0", "f8_e4m3": "Q5_0", "f8e4m3": "Q5_0"}
_ROUNDS = 6

# A guess, and the phase that it is judged in, if it changes only one.
Option = tuple[Arithmetic, Phase | None]


def expected_arithmetic(walk: Walk) -> Arithmetic:
    """From the types of the run's dumps, and those that it states."""
    arithmetic = Arithmetic(dict.fromkeys(walk.timeline.phases, BY_TYPE))
    chunk = walk.parts[0].chunk
    if chunk is not None and (output := walk.dumps.output(chunk)):
        arithmetic = _vouched_by(output, arithmetic)
    for name, field in (("k", "keys"), ("v", "values")):
        cache = walk.dumps.read_cache(("cache", 0, name))
        stated = cache.dtype.removeprefix("ggml_") if cache else walk.dumps.facts.get(f"cache.{name}.type", "")
        if (stored := _AS_COARSE.get(stated, stated.upper())) in _CACHE_TYPES:
            arithmetic = replace(arithmetic, **{field: stored})  # type: ignore[arg-type]
    # MediaTek's runner only numbers its caches.
    if (cache := walk.dumps.read_cache(("cache", 0, "cache_0"))) and cache.dtype == "i8":
        arithmetic = replace(arithmetic, keys=STATIC_INT8, values=STATIC_INT8)
    return arithmetic


def _vouched_by(output: Dumped, arithmetic: Arithmetic) -> Arithmetic:
    if output.absolute_rounding.all():
        return replace(arithmetic, products=dict.fromkeys(arithmetic.products, INT16), experts=INT16)
    values = output.values.nan_to_num(0, 0, 0)
    for kind in ("bf16", "f16"):
        if values.any() and torch.equal(values, ROUNDINGS[kind](values)):
            return replace(arithmetic, activations=kind)
    return arithmetic


def _unexplained(evidence: Evidence, rows: Tensor) -> float:
    """The log of the share of the error that is left when its predicted part is taken away."""
    return float((1 - evidence.likeness[rows].clamp(0, 0.999).square()).log().mean()) / 2


def _with_products(base: Arithmetic, phases: list[Phase], kinds: list[str]) -> list[Option]:
    return [(replace(base, products={**base.products, phase: kind}), phase) for phase, kind in product(phases, kinds)]


def _with_all_products(base: Arithmetic, kind: str) -> Option:
    return replace(base, products=dict.fromkeys(base.products, kind), experts=kind), None


def _with_caches(base: Arithmetic, types: list[tuple[str, str]]) -> list[Option]:
    pairs = product(types, LAYOUTS)
    return [(replace(base, keys=keys, values=values, layout=layout), None) for (keys, values), layout in pairs]


class Search:
    def __init__(self, sample: Sample, expected: Arithmetic) -> None:
        self._sample = sample
        self.arithmetic = expected
        self.evidence = sample.first
        timeline: Timeline = sample.timeline
        rows = {phase: slots[self.evidence.slots] for phase, slots in timeline.phases.items()}
        self.rows = {phase: its_rows for phase, its_rows in rows.items() if its_rows.any()}
        plain = self.arithmetic, self.evidence
        for _ in range(_ROUNDS):
            if not any(self._improve(list(options)) for options in self._options()):
                break
            if (self.arithmetic.keys, self.arithmetic.values) == (expected.keys, expected.values):
                plain = self.arithmetic, self.evidence
        # A cache's error lies in few directions, as does that of a fault in attention, so one of the many types can
        # resemble a fault by chance. The right one leaves nothing to explain.
        if not any(self.fits(phase) or self._is_settled(phase) for phase in self.rows):
            self.arithmetic, self.evidence = plain
        # A 4-bit cache hides the products' noise, except in a token that hardly reads it. Only BLAS shows through.
        if {self.arithmetic.keys, self.arithmetic.values} - {"F16", "Q8_0"}:
            found = self.arithmetic.products
            hidden: dict[Phase, str] = {
                phase: BY_TYPE for phase in found if phase != "prefill" and found[phase] in ("f32", "f16")
            }
            experts = BY_TYPE if self.arithmetic.experts in ("f32", "f16") else self.arithmetic.experts
            self.arithmetic = replace(self.arithmetic, products={**found, **hidden}, experts=experts)
        # A phase that the run does not show, such as the prefill before a late start, may be as coarse as any.
        products = self.arithmetic.products
        if coarse := [products[phase] for phase in self.rows if products[phase] not in ("f32", "f16")]:
            unseen: dict[Phase, str] = {phase: coarse[0] for phase in products if phase not in self.rows}
            self.arithmetic = replace(self.arithmetic, products={**products, **unseen})

    def fits(self, phase: Phase) -> bool:
        return self._median_excess(phase) <= FITS

    def _median_excess(self, phase: Phase) -> float:
        return float(self.evidence.excess[self.rows[phase]].median())

    def is_proved(self, phase: Phase) -> bool:
        return bool(self.evidence.likeness[self.rows[phase]].mean() >= _ALIKE)

    def _is_settled(self, phase: Phase) -> bool:
        return bool(self.evidence.likeness[self.rows[phase]].median() >= _MOSTLY)

    def is_doubtful(self, phase: Phase) -> bool:
        """Whether it allows for much noise that the run does not show to be rounding."""
        rows = self.rows[phase]
        is_vouched = self.arithmetic.products[phase] == INT16 or self.arithmetic.activations == "bf16"
        is_coarse = bool((self.evidence.rounding / self.evidence.noise)[rows].median() > 0.9)
        is_shown = self.is_proved(phase) or (self.fits(phase) and self.evidence.likeness[rows].mean() >= _ALIKE / 2)
        return is_coarse and not is_vouched and not is_shown

    def _options(self) -> Iterator[Iterable[Option]]:
        """In groups, the likeliest first."""
        now = self.arithmetic
        unfit = [phase for phase in self.rows if not self.fits(phase)]
        doubtful = [phase for phase in self.rows if self.is_doubtful(phase)]
        if doubtful:
            yield _with_products(now, doubtful, ["f32"])
            yield _with_products(now, doubtful, ["f16"])
        # These can be within the limits here and over them in later layers.
        if not all(map(self._is_settled, self.rows)):
            has_type = (now.keys, now.values) != ("F16", "F16")
            yield _with_caches(now, [(now.keys, now.values) if has_type else ("Q8_0", "Q8_0")])
            yield [_with_all_products(now, kind) for kind in ("f32", "f16")]
            yield _with_products(now, [phase for phase in self.rows if phase == "prefill"], ["f32"])
        # One kind of int8 resembles another.
        guessed = [phase for phase in self.rows if now.products[phase] in _INT8 and not self._is_settled(phase)]
        yield _with_products(now, guessed, _INT8)
        if not unfit and not doubtful:
            return
        yield _with_caches(now, [("Q4_0", "Q4_0")])
        if doubtful:
            exact = replace(now, products={**now.products, **dict.fromkeys(doubtful, "f32")})
            yield _with_caches(exact, [("Q8_0", "Q8_0"), ("Q8_0", "F16")])
        kinds = [BY_TYPE, *(kind for kind in ROUNDINGS if kind != INT16)]
        yield [_with_all_products(now, kind) for kind in kinds]
        yield _with_products(now, [phase for phase in self.rows if phase in unfit + doubtful], kinds)
        yield [(replace(now, f16_sums_below=math.inf), None)]
        yield _with_caches(now, [(kind, now.values) for kind in ("F16", *_CACHE_TYPES)])
        with_values = _with_caches(now, [(now.keys, kind) for kind in ("F16", *_CACHE_TYPES)])
        yield [each for each in with_values if each[0].layout.is_interleaved == now.layout.is_interleaved]
        if INT16 in now.products.values():
            yield [(replace(now, activations=INT16), None)]

    def _improve(self, options: list[Option]) -> bool:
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

    def _first_token_refutes(self, option: Evidence, rows: Tensor) -> bool:
        """A fault of attention in every layer can be as large as some coarser products. But it spares the first token,
        which meets no other, so that token still shows the true kind."""
        first = rows & self._sample.is_first(option)
        if not first.any():
            return False
        likeness = self.evidence.likeness[first].median()
        return bool(likeness >= _MOSTLY and likeness > option.likeness[first].median())

    def _gain(self, option: Arithmetic, phase: Phase | None, evidence: Evidence) -> float:
        # The cost of int16 shows only in layers with massive activations, which the sample may lack.
        if any(
            kind == INT16 and option.products[each] in ("f32", "f16") for each, kind in self.arithmetic.products.items()
        ):
            return 0
        if phase is None and option.experts in ("f32", "f16") and option.experts != self.arithmetic.experts:
            # One phase's gain must not take the other's noise away.
            return min(self._gain(option, each, evidence) for each in self.rows)
        rows = self.rows[phase] if phase else torch.ones_like(evidence.slots, dtype=torch.bool)
        gain = _unexplained(self.evidence, rows) - _unexplained(evidence, rows) + math.log(1 - _ALIKE**2) / 2
        fits = all(evidence.excess[rows & each].median() <= FITS for each in self.rows.values() if (rows & each).any())
        is_finer = (evidence.noise / self.evidence.noise)[rows].median() < 0.8
        # Less noise needs no proof, and int16 has that of the dumps' type.
        if is_finer or option.activations == INT16 != self.arithmetic.activations:
            return max(gain, 1e-3) if fits else 0
        likeness = float(evidence.likeness[rows].mean())
        if replace(option, products=self.arithmetic.products, experts=self.arithmetic.experts) == self.arithmetic:
            if self._first_token_refutes(evidence, rows):
                return 0
            # Over several layers two runs of one arithmetic drift apart, so the size must be right as well.
            did_not_fit = self.evidence.excess[rows].median() > FITS
            if did_not_fit and fits and evidence.excess[rows].median() > 1 / _SAME_SIZE and likeness >= _ALIKE / 2:
                return max(gain, 0) + likeness
        is_closer = (evidence.residue / self.evidence.residue)[rows].median() < 0.9
        return gain if is_closer and likeness >= _ALIKE else 0
