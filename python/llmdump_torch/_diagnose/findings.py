"""What a stage of the diagnosis reports. The names are those of the verdict's JSON."""

from dataclasses import dataclass, field
from typing import Literal

Stage = Literal["tokens", "weights", "embeddings", "layer", "head", "sampler"]


@dataclass(frozen=True)
class Remark:
    """Scripts depend on the code. The text is for people."""

    code: str
    text: str


@dataclass(frozen=True)
class Cause:
    code: str
    text: str
    # Only if an experiment reproduced the run, or the files themselves show it.
    confirmed: bool
    # Where in their own code the user should look.
    look_at: str
    # The number that was fitted or read, such as RoPE's base.
    value: float | None = None


@dataclass
class Fault:
    stage: Stage
    # The dump that shows it, as `llmdump show` takes it. For weights and settings, `path` and `kind` are empty.
    name: str
    path: str = ""
    kind: str = ""
    step: int = 0
    chunk: int | None = None
    layers: tuple[int, int] | None = None
    positions: list[int] = field(default_factory=list)
    heads: list[int] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    cause: Cause | None = None


@dataclass
class Outcome:
    stage: Stage
    is_checked: bool
    # One sentence: what was checked, or why nothing could be.
    summary: str
    faults: list[Fault] = field(default_factory=list)
    # Why the absence of a fault makes no match.
    reasons: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
