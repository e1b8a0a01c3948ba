"""Works out which tokens a run's model saw, and at which positions."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llmdump import LlmdumpError, _native
from llmdump import open as open_run
from llmdump._run import StrPath, Tokens

NAME = "input_tokens"
# All the tokens before its step, from a runtime that knows that it skipped some steps.
EARLIER = "earlier_tokens"

log = logging.getLogger(__package__)


@dataclass(frozen=True)
class Step:
    """Tokens that are fed at once.

    Attributes:
        number: The step's number in the run. With None, it is fed but not dumped.
        position: That of its first token. Its tokens take the place of any at this position or later.
        tokens: Their ids, without padding.
    """

    number: int | None
    position: int
    tokens: tuple[int, ...]


@dataclass(frozen=True)
class TokenDump:
    name: str
    step: int
    position: int | None
    # The position comes from a description, and so from counting the tokens of the steps that were dumped.
    is_counted: bool
    # Without padding. None where the data is gone, and `loss` then says why.
    tokens: list[int] | None
    loss: str


def read_steps(
    run: StrPath,
    *,
    sequence: int | None = None,
    earlier_tokens: Sequence[int] | None = None,
    describe: StrPath | None = None,
    llmdump: StrPath = "llmdump",
    tokens: Tokens | None = None,
) -> list[Step]:
    """The tokens that a run's model was fed, step by step, for `write_reference`.

    Where steps are missing in the middle of the run, it stops there with a warning.

    Args:
        run: A dump folder or a recording, with `input_tokens` in each step or a `sampled_token` in the step before.
        sequence: Which prompt of the process to read, from 0. The default is the last.
        earlier_tokens: The tokens before a run that was switched on late, which is otherwise refused. They are fed
            but not dumped. Give an empty list if there were none.
        describe: As for `llmdump.open`: a TOML file for another tool's files or for raw dumps.
        llmdump: Has no effect, as every kind of run is read without the tool.
        tokens: As for `llmdump.open`: the tokens of a run that has none.
    """
    if not Path(run).exists():
        raise LlmdumpError(f"{run} does not exist")
    opened = open_run(run, sequence=sequence, describe=describe or None, tokens=tokens)
    found, continued_step = _native.token_dumps(opened._handle)
    dumps = _without_counted_positions([TokenDump(**fields) for fields in found])
    if not any(dump.name == NAME for dump in dumps):
        raise LlmdumpError(
            f"sequence {opened.sequence} of {run} has no {NAME}; dump them in each step, as an input, or give --tokens"
        )

    if dumps[0].name == EARLIER and dumps[0].tokens is not None:
        earlier_tokens = None
    if all(dump.position is None for dump in dumps):
        dumps = _count_positions(dumps, continued_step, earlier_tokens)
    elif earlier_tokens is not None and dumps[0].position not in (None, len(earlier_tokens)):
        raise LlmdumpError(
            f"the run starts at position {dumps[0].position}, but --earlier-tokens has {len(earlier_tokens)} tokens"
        )
    steps = _with_distinct_numbers(_replayable(dumps, len(earlier_tokens or ())))
    return [Step(None, 0, tuple(earlier_tokens)), *steps] if earlier_tokens else steps


def _late_start(what: str) -> LlmdumpError:
    return LlmdumpError(
        f"{what}, and every result depends on the tokens before that, which it lacks. Dump again from the first "
        "step, or list them with --earlier-tokens ('' if there were none)"
    )


def _without_counted_positions(dumps: list[TokenDump]) -> list[TokenDump]:
    """A description counts from the first step that it sees, which would hide a late start."""
    end = 0
    for dump in dumps:
        if dump.position is not None and not (dump.is_counted and dump.position == end):
            return dumps
        end += len(dump.tokens or ())
    return [replace(dump, position=None) for dump in dumps]


def _count_positions(
    found: list[TokenDump], continued_step: int, earlier_tokens: Sequence[int] | None
) -> list[TokenDump]:
    """Where a run gives no positions, they follow from its step numbers, and a step dumped twice was done again.

    `continued_step` is where the sequence began, if the process kept counting from the one before.
    """
    newest = {dump.step: dump for dump in found}
    if len(newest) < len(found):
        log.warning("some steps were dumped more than once and have no positions; using the last dump of each")
    dumps = [newest[step] for step in sorted(newest)]
    if earlier_tokens is None and dumps[0].step not in (0, continued_step):
        raise _late_start(f"the run's tokens start at step {dumps[0].step}")

    counted: list[TokenDump] = []
    position = len(earlier_tokens or ())
    for dump in dumps:
        # Some runtimes number a step by its position.
        if counted and dump.step not in (counted[-1].step + 1, position):
            log.warning("the reference stops after step %d, as the next step's tokens are missing", counted[-1].step)
            break
        counted.append(replace(dump, position=position))
        if dump.tokens is None:
            break
        position += len(dump.tokens)
    return counted


def _replayable(dumps: list[TokenDump], known: int) -> list[Step]:
    """The steps for which every earlier token is known. `known` counts those."""
    steps: list[Step] = []
    left_out: list[TokenDump] = []
    follows_on = True
    for dump in dumps:
        position = known if dump.position is None and follows_on else dump.position
        follows_on = False
        if position is None or position > known:
            left_out.append(dump)
        elif dump.tokens is None:
            left_out.append(dump)
            known = position
        else:
            if dump.tokens:
                steps.append(Step(dump.step if dump.name == NAME else None, position, tuple(dump.tokens)))
            known, follows_on = position + len(dump.tokens), True

    if not left_out:
        if not steps:
            raise LlmdumpError(f"the run's {NAME} are all empty")
        return steps
    first = left_out[0]
    if not steps and first.tokens is not None:
        raise _late_start(f"the run's tokens start at position {first.position}, in step {first.step}")
    reason = f"the tokens of step {first.step} are gone: {first.loss}"
    if first.tokens is not None:
        reason = f"the tokens before step {first.step} are missing"
    if not steps:
        raise LlmdumpError(reason)
    log.warning("%d of the run's steps are left out; %s", len(left_out), reason)
    return steps


def _with_distinct_numbers(steps: list[Step]) -> list[Step]:
    """A tree has room for each number once. Runs are aligned by position, so other numbers do no harm."""
    numbers = [step.number for step in steps if step.number is not None]
    if len(set(numbers)) == len(numbers):
        return steps
    return [step if step.number is None else replace(step, number=number) for number, step in enumerate(steps)]
