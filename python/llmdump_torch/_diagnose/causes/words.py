"""The sentences that the causes share."""

from collections.abc import Sequence

from ..findings import Cause
from ..weights.causes import spans
from .bench import Mistake
from .experiment import shown


def listed(noun: str, numbers: Sequence[int]) -> str:
    return f"{noun}{'s' * (len(numbers) > 1)} {spans(list(numbers))}"


def clause(mistake: Mistake, span: range) -> str:
    where = f"in {listed('layer', list(mistake.layers))}" if len(mistake.layers) < len(span) else ""
    return ", ".join(filter(None, [mistake.experiment.text.format(shown(mistake.value)), where, mistake.scope.text]))


def name_cause(subject: str, equals: Sequence[Mistake], span: range, also: str = "") -> Cause:
    """`equals` are the mistakes that reproduce the run equally well."""
    if len(equals) > 1:
        ways = "; and when ".join(clause(each, span) for each in equals)
        text = f"{subject} reproduced equally well when {ways}. This run cannot tell them apart; a longer one may."
        return Cause("ambiguous", text, False, "; ".join(dict.fromkeys(each.experiment.look_at for each in equals)))
    mistake, experiment = equals[0], equals[0].experiment
    text = f"{subject} reproduced when {clause(mistake, span)}{experiment.instead and '; '}{experiment.instead}.{also}"
    if experiment.number is None:
        return Cause(experiment.code, text, True, experiment.look_at, experiment.value)
    if not experiment.number.is_telling(mistake.value):
        text += " Too few values show it to rule out other causes."
        return Cause(experiment.code, text, False, experiment.look_at)
    return Cause(experiment.code, text, True, experiment.look_at, mistake.value)
