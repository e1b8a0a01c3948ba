"""The stage `sampler`: the tokens that the runtime chose, against its own logits.

The sampler's settings are unknown, so a choice is a fault only if no ordinary settings would have made it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike

from .findings import Cause, Fault, Outcome
from .original import Original

# Ordinary temperatures, and a guess at how often each is met. The lowest stands for greedy choice.
_TEMPERATURES = torch.tensor([0.1, 0.7, 1.0, 1.25, 1.5], dtype=torch.float64)
_PRIOR = torch.tensor([0.4, 0.35, 0.2, 0.04, 0.01], dtype=torch.float64)
_UNTEMPERED = 2
# Top-k, penalties and a high temperature together can pick any of the first tokens, however unlikely.
_PLAUSIBLE_RANK = 100
# The share of healthy runs that may be called faulty.
_FALSE_ALARMS = 3e-4


@dataclass(frozen=True)
class Choice:
    """A `sampled_token`. A token that was forced is only an input, and is no choice."""

    step: int
    # That of the logits.
    position: int
    token: int
    logits: ArrayLike
    path: str = ""


@dataclass(frozen=True)
class _Weighed:
    step: int
    position: int
    token: int
    path: str
    best: int
    # From 1, or 0 if the logits have no such token.
    rank: int
    count: int
    # At each temperature: the token's log-probability, and the chance of one at most as likely.
    log_probability: torch.Tensor
    tail: torch.Tensor

    @property
    def is_far_down(self) -> bool:
        return not 1 <= self.rank <= min(_PLAUSIBLE_RANK, self.count // 2)


def _weigh(choice: Choice, logits: torch.Tensor) -> _Weighed:
    token = choice.token
    rank, log_probability, tail = 0, torch.full_like(_PRIOR, -torch.inf), torch.zeros_like(_PRIOR)
    if 0 <= token < len(logits):
        logs = (logits / _TEMPERATURES[:, None]).log_softmax(1)
        is_likelier = logits > logits[token]
        rank, log_probability, tail = (
            int(is_likelier.sum()) + 1,
            logs[:, token].clone(),
            logs.exp() @ (~is_likelier).double(),
        )
    best = int(logits.argmax())
    return _Weighed(choice.step, choice.position, token, choice.path, best, rank, len(logits), log_probability, tail)


def _ruled_out(choices: list[_Weighed]) -> list[_Weighed]:
    # No sampler keeps hitting the id beside the likeliest, however likely that is.
    if len(choices) >= 4 and {choice.token - choice.best for choice in choices} in ({1}, {-1}):
        return choices
    logs = torch.stack([choice.log_probability for choice in choices]).clamp(min=-1e3)
    tails = torch.stack([choice.tail for choice in choices])
    # The run's other choices tell how hot it samples.
    beliefs = (_PRIOR.log() + logs.sum(0) - logs).softmax(1)
    is_wrong = (beliefs * tails).sum(1) * len(choices) < _FALSE_ALARMS
    # Many wrong choices would vouch for one another, so they are also judged together, by Fisher's method.
    surprise = -tails[:, -1].clamp(min=1e-300).log().sum()
    if torch.special.gammaincc(torch.tensor(float(len(choices)), dtype=torch.float64), surprise) < _FALSE_ALARMS:
        is_wrong |= tails[:, _UNTEMPERED] * len(choices) < 0.1
    return [choice for choice, wrong in zip(choices, is_wrong, strict=True) if wrong and choice.is_far_down]


def _cause(wrong: list[_Weighed]) -> Cause | None:
    offsets = {choice.token - choice.best for choice in wrong}
    if all(choice.rank == choice.count for choice in wrong):
        text, look_at = "The sampler chose the least likely token.", "the direction of the sampler's comparison"
        return Cause("sampler_order", text, True, look_at)
    if offsets in ({1}, {-1}):
        text = f"The chosen id is that of the likeliest token {'plus' if offsets == {1} else 'less'} 1."
        return Cause("shift", text, len(wrong) > 1, "how the sampler turns an index into a token's id")
    return None


def _describe(choice: _Weighed, original: Original) -> str:
    def named(token: int) -> str:
        return f"{original.tokenizer.decode([token])!r} (id {token})" if original.tokenizer else f"id {token}"

    if not choice.rank:
        return f"Step {choice.step} chose id {choice.token}, and its logits have only {choice.count:,} tokens."
    return (
        f"Step {choice.step} chose {named(choice.token)}, which its own logits give rank {choice.rank:,} of "
        f"{choice.count:,} and probability {float(choice.log_probability[_UNTEMPERED].exp()):.1e}. "
        f"The likeliest was {named(choice.best)}."
    )


def check_sampler(original: Original, choices: Iterable[Choice]) -> Outcome:
    weighed = []
    for choice in choices:
        logits = torch.tensor(choice.logits, dtype=torch.float64).flatten()
        # Logits with NaN are the fault of an earlier stage. -inf is a token that was banned.
        if logits.max().isfinite():
            weighed.append(_weigh(choice, logits))
    ends = getattr(original.config, "eos_token_id", None)
    # A runtime may force the end token when it reaches its limit.
    if len(weighed) > 1 and weighed[-1].token in (ends if isinstance(ends, list) else [ends]):
        weighed.pop()
    if not weighed:
        return Outcome("sampler", False, "No step has both a sampled_token and logits to hold it against.")
    wrong = _ruled_out(weighed)
    if not wrong:
        greedy = sum(choice.rank == 1 for choice in weighed)
        summary = f"The run's own logits allow its {len(weighed)} sampled tokens, of which {greedy} were the likeliest."
        return Outcome("sampler", True, summary)
    evidence = [_describe(choice, original) for choice in wrong[:3]]
    evidence.append("If a grammar or your own code forced the token, dump it as an input and not as sampled_token.")
    first, positions = wrong[0], [choice.position for choice in wrong]
    fault = Fault(
        "sampler", "sampled_token", first.path, "response", first.step, positions=positions, evidence=evidence
    )
    fault.cause = _cause(wrong)
    summary = f"The run's own logits all but rule out {len(wrong)} of its {len(weighed)} sampled tokens."
    return Outcome("sampler", True, summary, [fault])
