"""The cause of a fault, by experiment: a faulty layer is replayed with one mistake after another."""

from dataclasses import replace

import torch

from ..findings import Cause
from ..judge.evidence import spanned
from ..trial import Trial
from .bench import Bench, Mistake
from .experiments import CATALOGUES
from .locate import locate
from .nonfinite import explain_nonfinite
from .proof import has_its_size
from .search import Screened, Tested, equals, screen, shortlist, test
from .words import listed, name_cause

# The experiments keep a span's weights in memory, and their cost grows with the square of its layers.
_MOST_LAYERS = 8


def explain(trials: list[Trial]) -> Cause | None:
    """The cause of the first trial's fault. The others show whether later layers have the same."""
    if any(len(trial.span.layers) > _MOST_LAYERS for trial in trials):
        return None
    # A fault that grows with the position may be blamed on a layer where it is still under the limit.
    for trial in trials:
        if (bench := Bench(trial)).before.judged.is_wrong:
            return _explain(bench, trial, trials)
    return None


def _explain(bench: Bench, own: Trial, trials: list[Trial]) -> Cause | None:
    if not bench.scenes[0].run.isfinite().all():
        return explain_nonfinite(bench) if own is trials[0] else None
    screened: list[Screened] = []
    tested: list[Tested] = []
    for catalogue in CATALOGUES:
        screened += (more := screen(bench, shortlist(bench, bench.mistakes(catalogue))))
        tested += test(bench, more)
        if found := equals(tested):
            break
    else:
        return locate(bench, screened) if own is trials[0] else None
    mistake = found[0].mistake
    shared = [trial for trial in trials if trial is own or _also_explains(mistake, Bench(trial))]
    if shared[0] is not trials[0]:
        return None
    layers, also = bench.span.layers, ""
    if others := [index for trial in shared if trial is not own for index in trial.span.layers]:
        also = f" The same change explains {listed('layer', others)}"
        also += ", and so every faulty layer that was tried." if len(shared) == len(trials) else "."
    subject = spanned("layer", layers).capitalize() + (" is" if len(layers) == 1 else " are")
    return name_cause(subject, [each.mistake for each in found], layers, also)


def _also_explains(mistake: Mistake, bench: Bench) -> bool:
    """With the same number: nothing is fitted again."""
    candidates = (each for catalogue in CATALOGUES for each in bench.mistakes(catalogue, mistake.experiment.text))
    if (same := next(candidates, None)) is None:
        return False
    after = bench.result(replace(mistake, layers=same.layers))
    return not after.judged.is_wrong and has_its_size(bench.before, after, torch.ones_like(after.judged.wrong))
