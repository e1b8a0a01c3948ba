"""Wrong tensors as faults, with each mistake said once."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from ..findings import Cause, Fault, Outcome
from ..original import Original
from .causes import spans
from .gap import Gap
from .pieces import Piece

# A mistake in more layers than this is one fault, at the lowest.
_MOST_LAYERS_APART = 2
_MOST_LINES = 4


@dataclass(eq=False)
class Finding:
    name: str
    label: str
    layer: int | None
    is_vector: bool
    # Its text goes on from the label.
    cause: Cause | None
    gap: Gap | None = None
    type: str = ""
    parameter: str = ""

    @classmethod
    def of(cls, piece: Piece, gap: Gap | None, cause: Cause | None) -> "Finding":
        return cls(piece.name, piece.label, piece.layer, piece.is_vector, cause, gap, piece.type, piece.parameter)

    @property
    def few_rows(self) -> list[int]:
        """The wrong rows, if most are right."""
        if self.gap is None or not self.gap.is_local or self.gap.wrong_rows.float().mean() > 0.5:
            return []
        return self.gap.wrong_rows.nonzero().flatten().tolist()


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share * 100:.2g}%"


def _heads(finding: Finding, original: Original) -> list[int]:
    owner = finding.parameter.rpartition(".")[0]
    if not owner.endswith((".q_proj", ".k_proj", ".v_proj")):
        return []
    head_dim = getattr(original.model.get_submodule(owner.rpartition(".")[0]), "head_dim", 0)
    return sorted({row // head_dim for row in finding.few_rows}) if head_dim else []


def _evidence(finding: Finding, original: Original) -> str:
    gap, rows = finding.gap, finding.few_rows
    if gap is None or not math.isfinite(gap.share):
        return f"{finding.label} {finding.cause.text if finding.cause else 'is not the original'}."
    error, noise, energy = (part[rows or slice(None)].sum() for part in (gap.error, gap.noise, gap.energy))
    where = f"{finding.label}, in row{'s' * (len(rows) > 1)} {spans(rows)}," if rows else finding.label
    text = (
        f"{where} differs from the original by {_percent(float(error / energy) ** 0.5)}; "
        f"rounding{'' if finding.type.startswith(('F', 'BF')) else f' to {finding.type}'} "
        f"explains {_percent(float(noise / energy) ** 0.5)}."
    )
    if rows and finding.parameter in original.vocabulary_parameters and original.tokenizer:
        text += f" The rows are those of {', '.join(repr(original.tokenizer.decode([row])) for row in rows[:4])}"
        text += " and more." if len(rows) > 4 else "."
    return text


def _fault(findings: list[Finding], original: Original) -> Fault:
    first, rest = findings[0], findings[1:]
    layers = sorted({finding.layer for finding in findings if finding.layer is not None})
    evidence = [_evidence(finding, original) for finding in findings[:_MOST_LINES]]
    if len(findings) > _MOST_LINES:
        evidence.append(f"{len(findings) - _MOST_LINES} more tensors are wrong in the same way.")
    cause = first.cause
    if cause:
        text = f"{first.label} {cause.text}."
        if rest:
            is_everywhere = len(layers) == len(original.layers)
            where = "every layer" if is_everywhere else f"layer{'s' * (len(layers) > 1)} {spans(layers)}"
            others = rest[0].label if len(rest) == 1 else f"{len(rest)} more tensors" + f", in {where}" * bool(layers)
            text += f" The same mistake is in {others}."
        cause = replace(cause, text=text)
    return Fault(
        "weights",
        first.name,
        chunk=layers[0] if layers else None,
        layers=(layers[0], layers[-1]) if layers else None,
        heads=_heads(first, original),
        evidence=evidence,
        cause=cause,
    )


def faults_of(findings: list[Finding], original: Original) -> list[Fault]:
    """In the order in which the model uses them."""
    order = {parameter: index for index, parameter in enumerate(original.parameter_names)}
    first_in_layers = min(index for parameter, index in order.items() if original.layer_of(parameter) is not None)

    def place(finding: Finding) -> float:
        if finding.layer is not None:
            return finding.layer
        return -1 if order.get(finding.parameter, math.inf) < first_in_layers else math.inf

    by_cause = defaultdict(list)
    for finding in sorted(findings, key=place):
        by_cause[finding.cause and (finding.cause.code, finding.cause.confirmed)].append(finding)
    groups = []
    for same in by_cause.values():
        places = sorted({place(finding) for finding in same})
        is_widespread = len(places) > _MOST_LAYERS_APART or set(places) >= set(range(len(original.layers)))
        groups += [same] if is_widespread else [[f for f in same if place(f) == where] for where in places]
    return [_fault(group, original) for group in sorted(groups, key=lambda group: place(group[0]))]


def summary_of(pieces: list[Piece], findings: list[Finding], setting_count: int, outcome: Outcome) -> str:
    types = {piece.name: piece.type for piece in pieces}
    listed = ", ".join(name for name, _ in Counter(types.values()).most_common())
    compared = f"{len(types)} tensors ({listed}) and {setting_count} settings"
    if outcome.faults:
        wrong = len({finding.name for finding in findings}) + sum(
            fault.layers is None and fault.chunk == 0 for fault in outcome.faults
        )
        return f"Of {compared}, {wrong} {'is' if wrong == 1 else 'are'} not the original's."
    if outcome.reasons:
        return f"{compared} were compared with the original's, and some cannot be judged."
    return f"{compared} are the original's, as far as their rounding lets one see."
