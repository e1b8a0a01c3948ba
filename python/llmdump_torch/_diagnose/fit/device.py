"""What a replay takes the device to be: its weights, its arithmetic and any noise that these leave unexplained."""

from dataclasses import dataclass, field, replace

import torch

from ..findings import Remark
from ..original import Original, Weights
from ..replay.arithmetic import Arithmetic
from ..replay.cache import Cache
from ..replay.comparison import FLOOR, compare, length
from ..replay.rounding import BY_TYPE, STATIC_INT8, kind_for
from ..replay.span import Start, Variant
from ..replay.walk import Walk
from ..weights import SCHEMES, Requantized, StatedTypes
from .arithmetic import FITS, Search
from .sample import Evidence, Sample

# Levels of noise, where 1 is that of Q4_0 weights. No arithmetic in use costs more than int8 activations, and no
# weights more than 2 bits. Above 3 bits a fault in every layer is as likely as noise.
MOST_FROM_ARITHMETIC = 0.15
_MOST_FROM_WEIGHTS = 4
_MOST_FOR_A_MATCH = 2
_LIKELIEST_SCHEMES = ("Q4_0", "Q8_0")


@dataclass
class Device:
    weights: Weights
    arithmetic: Arithmetic
    # Without the device's own weights.
    is_guess: bool
    # Whether the guess is a scheme of quantization that the run shows.
    has_scheme: bool = False
    # The phases that the run showed.
    phases: list[str] = field(default_factory=list)
    # How far the level of noise may rise when it is fitted over all layers.
    most_level: float = 0
    reasons: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)


def fit_device(walk: Walk, weights: Weights | None, start: Start, expected: Arithmetic) -> Device:
    original = walk.decoder.original
    device = Device(weights or Requantized(original, "F16"), expected, is_guess=weights is None)

    def sampled() -> Sample:
        return Sample(walk, start, device.weights, expected)

    sample = sampled()
    if _has_other_caches(sample):
        walk.uses_caches = False
        text = "the run's caches are in a form that is not known, so they were neither checked nor used"
        device.warnings.append(Remark("unknown_cache", text))
        sample = sampled()
    if not sample.spans:
        return _assume_the_worst(device, has_caches=walk.uses_caches and ("cache", 0, "k") in walk.dumps.series)
    if device.is_guess:
        _guess_weights(device, walk, start, sample)
    else:
        _finish_arithmetic(device, *_search(device, walk, start, sample))
    device.notes.append(Remark("arithmetic", _describe(device, original)))
    return device


def _search(device: Device, walk: Walk, start: Start, sample: Sample) -> tuple[Sample, Search]:
    search = Search(sample, device.arithmetic)
    if sample.has_carried_rows and search.arithmetic != device.arithmetic:
        sample = Sample(walk, start, device.weights, search.arithmetic)
        search = Search(sample, search.arithmetic)
    device.arithmetic, device.phases = search.arithmetic, list(search.rows)
    return sample, search


def _guess_weights(device: Device, walk: Walk, start: Start, plain: Sample) -> None:
    expected, plain_weights, sample = device.arithmetic, device.weights, plain
    if scheme := _find_scheme(
        plain, StatedTypes(walk.decoder.original, walk.dumps.facts), walk.decoder.original, expected
    ):
        device.weights, device.has_scheme = scheme, True
        sample = Sample(walk, start, scheme, expected)
    sample, search = _search(device, walk, start, sample)
    if _is_reproduced(sample, search, device):
        text = f"no weights were given, and those of {device.weights.name} reproduce the run"
        device.notes.append(Remark("weights_guessed", text))
        _note_doubts(device, sample, search)
        return
    # A scheme that only some matrices have leaves an error that differs too much from layer to layer.
    if scheme and sample.relative_error > plain.relative_error / 2.5:
        device.weights, device.has_scheme, sample = plain_weights, False, plain
        if plain.evidence([Variant(weights=scheme)])[0].share.median() > 0.95:
            text = f"the run shows all the rounding of {scheme.name}, and more error in every layer; give --weights"
            device.reasons.append(Remark("too_noisy", text))
    # The error of other weights can pass for coarse products.
    device.arithmetic = replace(device.arithmetic, products=expected.products, experts=expected.experts)
    (base,) = sample.evidence([Variant(device.arithmetic)])
    if not _fit_level(device, sample, base, _MOST_FROM_WEIGHTS):
        text = "the layers differ from the original in a way that quantization does not explain; give --weights"
        device.reasons.append(Remark("too_noisy", text))


def _is_reproduced(sample: Sample, search: Search, device: Device) -> bool:
    """Whether guessed weights leave nothing but rounding, at least in the first token."""
    evidence, is_first = search.evidence, sample.is_first(search.evidence)
    # A quantized cache can hide the error of other weights, unless their scheme was recognised.
    is_hidden = search.arithmetic.keys not in ("F16", STATIC_INT8) and not device.has_scheme
    is_stored_coarsely = (evidence.rounding / evidence.noise).median() < 0.9 or search.arithmetic.activations != "f32"
    is_stored_coarsely |= search.arithmetic.keys == STATIC_INT8
    # Whatever more noise was allowed for, as for embeddings that were not dumped, the run has no need of it.
    is_stored_coarsely |= (evidence.error.hypot(evidence.rounding) / evidence.noise).median() <= 1
    is_vouched = is_stored_coarsely and (device.has_scheme or sample.relative_error < 8 * FLOOR)
    return not is_hidden and any(
        rows.any() and evidence.excess[rows].median() <= FITS and (is_vouched or evidence.likeness[rows].median() > 0.7)
        for rows in (*search.rows.values(), is_first)
    )


def _assume_the_worst(device: Device, *, has_caches: bool) -> Device:
    """With no layer's output nothing can be found out. An unseen cache may be as coarse as 4-bit weights."""
    level = MOST_FROM_ARITHMETIC if has_caches and not device.is_guess else _MOST_FOR_A_MATCH
    device.arithmetic, device.most_level = replace(device.arithmetic, level=level), level
    text = "no layer's output shows the device's arithmetic, so the coarsest was allowed for"
    device.notes.append(Remark("arithmetic", text))
    return device


def _has_other_caches(sample: Sample) -> bool:
    """Whether no layer's cache is what it should be, although the layers are right without it."""

    def is_unlike(cache: Cache, written: torch.Tensor, is_sound: torch.Tensor) -> bool:
        stored = cache.stored.only(is_sound[cache.stored.slots])
        if not cache.head_dim or not stored.paths:
            return not cache.head_dim
        rows = written[stored.slots]
        return bool(compare(cache.restore(stored), rows, length(rows) / 8).excess.median() > 2)

    unlike = [
        any(is_unlike(*pair, span.is_sound[layer]) for pair in zip(span.caches[layer], written, strict=True))
        for span, exact in sample.spans
        for layer, written in exact.written.items()
    ]
    if not unlike or not all(unlike):
        return False
    span, _ = sample.spans[0]
    (exact,) = span.run([Variant(reads_cache=False)])
    found = span.compare(exact, exact)
    return bool((found.error / found.size).median() < 1 / 16)


def _find_scheme(sample: Sample, stated: StatedTypes, original: Original, expected: Arithmetic) -> Weights | None:
    """The scheme whose every rounding error is in the run. Another quantizer of the same width shares only some."""
    if sample.first.excess.median() <= 1 and (sample.first.rounding / sample.first.noise).median() < 0.9:
        return None
    is_first = sample.is_first(sample.first)
    # The first token meets no other, so a fault of attention leaves it alone.
    groups = [rows for rows in (torch.ones_like(is_first), is_first) if rows.any()]
    schemes = list(dict.fromkeys([*_LIKELIEST_SCHEMES, *(scheme for scheme in SCHEMES if scheme != "F16")]))
    for weights in [stated] * stated.can_round + [Requantized(original, scheme) for scheme in schemes]:
        scheme = weights.scheme
        # At 8 bits the activations' rounding is the larger part, so it is tried with that too.
        alone, with_rounding = sample.evidence([Variant(weights=weights), Variant(expected, weights=weights)])
        for rows in groups:
            is_all_there = abs(alone.share[rows].median() - 1) < 0.1 and alone.likeness[rows].median() > 0.2
            if is_all_there or (scheme == "Q8_0" and with_rounding.likeness[rows].median() > 0.7):
                # Two that differ only in how they store their scales share most of their errors, and are neighbours.
                if weights is not stated and scheme not in (*_LIKELIEST_SCHEMES, schemes[-1]):
                    neighbour = Requantized(original, schemes[schemes.index(scheme) + 1])
                    (other,) = sample.evidence([Variant(weights=neighbour)])
                    if other.residue[rows].median() < alone.residue[rows].median():
                        return neighbour
                return weights
    return None


def _fits_somewhere(sample: Sample, search: Search) -> bool:
    is_first = sample.is_first(search.evidence)
    return any(map(search.fits, search.rows)) or bool(
        is_first.any() and search.evidence.excess[is_first].median() <= FITS
    )


def _fit_level(device: Device, sample: Sample, base: Evidence, most: float) -> bool:
    """Fits the level of noise in the weights to the median token. Returns whether the error looks like such noise."""
    level = min(1, most)
    # Twice, since the response to much noise is not linear. Noise under half of the known would not have shown.
    for _ in range(2):
        (found,) = sample.evidence([Variant(replace(device.arithmetic, level=level))])
        added = (found.noise.square() - base.noise.square()).clamp_min((base.noise / 8).square())
        wanted = (base.error.square() - base.noise.square()).clamp_min((base.noise / 2).square())
        fitted = level * float((wanted / added).median().sqrt())
        level = min(fitted, most)
    device.arithmetic, device.most_level = replace(device.arithmetic, level=level), most
    is_first = sample.is_first(base)
    # Noise is in every token, while a fault of attention spares the first.
    spares_first = is_first.any() and 5 * found.excess[is_first].median() < found.excess.median()
    return fitted <= _MOST_FOR_A_MATCH and not spares_first and not sample.leans_on_update()


def _finish_arithmetic(device: Device, sample: Sample, search: Search) -> None:
    evidence = search.evidence
    fits_a_layer = any(evidence.excess[evidence.spans == span].median() <= FITS for span in evidence.spans.unique())
    if fits_a_layer or _fits_somewhere(sample, search):
        _note_doubts(device, sample, search)
    elif not any(map(search.is_proved, search.rows)) and not sample.leans_on_update():
        _fit_level(device, sample, evidence, MOST_FROM_ARITHMETIC)
        device.reasons.append(_unknown_arithmetic(device.phases))


def _note_doubts(device: Device, sample: Sample, search: Search) -> None:
    # Over several layers two runs of one arithmetic drift apart, so only the weights' type can vouch for it.
    if len(sample.spans[0][0].layers) == 1 and (doubtful := list(filter(search.is_doubtful, search.rows))):
        device.reasons.append(_unknown_arithmetic(list(doubtful)))


def _unknown_arithmetic(phases: list[str]) -> Remark:
    return Remark(
        "unknown_arithmetic",
        f"in {' and '.join(phases)} every layer has a small error that no known kind of rounding reproduces; "
        "it is either the device's own arithmetic or a fault in every layer",
    )


def _describe(device: Device, original: Original) -> str:
    arithmetic = device.arithmetic
    matrices = [name for name in original.parameter_names if original.layer_of(name) == 0]
    kinds = {kind_for(device.weights.type_of(name)) for name in matrices if len(original.shape_of(name)) > 1}
    by_type = " or ".join(sorted(kinds - {"f32"})) or "f32"
    parts = [
        f"{by_type if kind == BY_TYPE else kind} in {phase}"
        for phase, kind in arithmetic.products.items()
        if phase in device.phases
    ]
    text = f"the arithmetic that fits: products take {', and '.join(parts)}"
    if arithmetic.activations != "f32":
        text += f"; activations are {arithmetic.activations}"
    return f"{text}; cached keys are {arithmetic.keys} and values {arithmetic.values}"
