"""Hands the run's text and chosen tokens to the stages at its two ends."""

from collections.abc import Iterator

import numpy as np

import llmdump

from .findings import Outcome
from .original import Original
from .replay.dumps import Dumped, Dumps
from .sampler import Choice, check_sampler
from .tokens import check_tokens


def _sampled(run: llmdump.Run, names: str = "sampled_token") -> list[llmdump.Dump]:
    return [dump for dump in run.dumps(names=names) if dump.kind == "response" and dump.stored == "data"]


def _prompt_text(run: llmdump.Run) -> str | None:
    texts = {dump.name: dump for dump in run.dumps(names="prompt_text,text,text_of_tokens") if dump.kind == "prompt"}
    # A text that was spelled from given tokens was never tokenized.
    dump = texts.get("prompt_text") or (None if "text_of_tokens" in texts else texts.get("text"))
    text = run[dump.path] if dump and dump.stored == "data" else None
    return text if isinstance(text, str) else None


def prompt_length(run: llmdump.Run, dumps: Dumps, original: Original) -> int:
    """The prompt ends where the run first chose a token, or else with its prefill."""
    timeline = dumps.timeline
    decoded = (position for position, slot in enumerate(timeline.final) if position and timeline.batches[slot] == 1)
    length = next(decoded, len(timeline.final))
    if chosen := [
        dump.step for dump in _sampled(run, "sampled_token,forced_token") if dump.step in timeline.step_slots
    ]:
        return len(timeline.context(min(chosen)))
    # Its last pieces may be single tokens.
    if (text := _prompt_text(run)) and original.tokenizer:
        length = max(length, len(original.tokenizer(text)["input_ids"]))
    return min(length, len(timeline.final))


def tokens_stage(run: llmdump.Run, dumps: Dumps, original: Original, length: int) -> Outcome:
    timeline = dumps.timeline
    first_step, text = next(iter(timeline.step_slots)), _prompt_text(run)
    # Of a run that starts late, the prompt's end is not known.
    if timeline.step_slots[first_step].start:
        length = min(length, len(original.tokenizer(text)["input_ids"])) if text and original.tokenizer else length
    ids = timeline.tokens[:length]
    paths = [dump.path for dump in run.dumps(steps=first_step, names="input_tokens")]
    known = [] if None in ids else [token for token in ids if token is not None]
    return check_tokens(original, text, known, path=paths[0] if paths else "")


def sampler_stage(run: llmdump.Run, dumps: Dumps, original: Original, logits: Dumped | None) -> Outcome:
    return check_sampler(original, _choices(run, dumps, logits) if logits and not logits.lacks_scale else ())


def _choices(run: llmdump.Run, dumps: Dumps, logits: Dumped) -> Iterator[Choice]:
    timeline = dumps.timeline
    rows = {slot: row for row, slot in enumerate(logits.slots.tolist())}
    for number, dump in enumerate(_sampled(run)):
        slots = timeline.step_slots.get(dump.step or 0, range(0))
        # After the prompt, a step of several tokens checks a draft, and does not say which row it chose from.
        is_last_row = bool(slots) and (len(slots) == 1 or number == 0)
        tokens = np.ravel(run[dump.path]) if is_last_row and slots[-1] in rows else np.zeros(0)
        if len(tokens) == 1 and tokens.dtype.kind in "iu":
            row = logits.values[rows[slots[-1]]].numpy()
            yield Choice(dump.step or 0, timeline.positions[slots[-1]], int(tokens[0]), row, dump.path)
