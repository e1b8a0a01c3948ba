"""The stage `tokens`: the prompt's text through the model's tokenizer, against the ids that the run fed."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from .findings import Cause, Fault, Outcome, Remark
from .original import Original

# How chat templates spell their markers. HTML has none of these shapes.
_MARKER = re.compile(r"<[|｜][^<>\s]+>|<[^<>\s]+\|>|\[/?INST\]|<</?SYS>>|<(?:start|end)_of_turn>")  # noqa: RUF001
_SHOWN_TOKENS = 12
_SHOWN_CHARACTERS = 300


def _decode(tokenizer: Any, ids: Sequence[int]) -> str:
    return str(tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False))


def _quoted(text: str) -> str:
    return repr(text[:_SHOWN_CHARACTERS]) + " and more" * (len(text) > _SHOWN_CHARACTERS)


class _Prompt:
    def __init__(self, original: Original, text: str | None, ids: list[int], path: str) -> None:
        tokenizer = original.tokenizer
        self._original, self.tokenizer, self.ids, self._path = original, tokenizer, ids, path
        self.bos: str = tokenizer.bos_token or ""
        self.bos_count, self.body = self._without_bos(ids)
        self.decoded = _decode(tokenizer, ids)
        self.has_text = text is not None
        self.text = self.decoded if text is None else self._as_tokenized(text)
        self.text_bos_count, self.text_body = self._encode(self.text)
        templates = tokenizer.chat_template or ""
        self.template: str = "".join(templates.values()) if isinstance(templates, dict) else templates
        self.added: dict[str, int] = tokenizer.get_added_vocab()
        markers = {*_MARKER.findall(self.template), *(token for token in self.added if token.strip())}
        after_bos = self.text.removeprefix(self.bos)
        self.is_in_template = any(marker in self.template and marker in after_bos for marker in markers)

    def _without_bos(self, ids: list[int]) -> tuple[int, list[int]]:
        count = len(list(takewhile(lambda token: token == self.tokenizer.bos_token_id, ids)))
        return count, ids[count:]

    def _encode(self, text: str) -> tuple[int, list[int]]:
        """Where Transformers and the model's own tokenizer.json disagree, a runtime may follow either."""
        reading = self._without_bos(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))
        if reading[1] != self.body and (saved := self._original.saved_tokenizer):
            other = self._without_bos(saved.encode(text, add_special_tokens=False).ids)
            if other[1] == self.body:
                return other
        return reading

    def _as_tokenized(self, text: str) -> str:
        # A file that was saved by hand may have gained a byte order mark, carriage returns or a last line break.
        plain = text.removeprefix("\ufeff").replace("\r\n", "\n")
        for reading in (text, plain, plain.removesuffix("\n")):
            if self._encode(reading)[1] == self.body:
                return reading
        # The text may be one message, which the runtime then put into a template or after earlier turns.
        before, found, after = _decode(self.tokenizer, self.body).partition(plain.strip() or "\0")
        if found and (before + after).replace(self.tokenizer.eos_token or "", "").strip():
            self.has_text = False
            return self.decoded
        return plain

    def fault(self, cause: Cause, right: list[int]) -> Fault:
        same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(self.ids, right, strict=False))))
        start = max(same - 3, 0)

        def shown(ids: list[int]) -> str:
            pieces = [repr(_decode(self.tokenizer, [token])) for token in ids[start : start + _SHOWN_TOKENS]]
            return " ".join(pieces) + " ..." * (len(ids) > start + _SHOWN_TOKENS)

        evidence = [
            f"From position {start}, the run has: {shown(self.ids)}",
            f"The model's tokenizer gives: {shown(right)}",
        ]
        return self.fault_at(min(same, len(self.ids) - 1), cause, evidence)

    def fault_at(self, position: int, cause: Cause, evidence: list[str]) -> Fault:
        name = self._path.rpartition("/")[2] or "input_tokens"
        kind = "prompt" if self._path.startswith("prompt/") else "inputs"
        return Fault("tokens", name, self._path, kind, positions=[position], evidence=evidence, cause=cause)


def _allowed_bos_counts(prompt: _Prompt) -> set[int]:
    is_added = prompt.tokenizer.encode("a")[0] == prompt.tokenizer.bos_token_id
    is_in_template = "bos_token" in prompt.template
    if prompt.text_bos_count:
        # Two is what a template and a tokenizer make between them. More, or nothing else, is meant.
        return {1 if prompt.text_bos_count == 2 and prompt.text_body else prompt.text_bos_count}
    if prompt.is_in_template:
        return {1} if is_in_template else {0, int(is_added)}
    # Ids that come with no text may be anything that someone wanted to feed.
    return {int(is_added), int(is_added or is_in_template)} | (set() if prompt.has_text else {0})


def _check_bos(prompt: _Prompt) -> Fault | None:
    allowed = _allowed_bos_counts(prompt)
    if not prompt.bos or prompt.bos_count in allowed:
        return None
    right = min(allowed, key=lambda count: abs(count - prompt.bos_count))
    problem = "too many" if prompt.bos_count > right else "too few"
    cause = Cause(
        "bos",
        f"The prompt has {abs(prompt.bos_count - right)} start token (BOS, {prompt.bos!r}) {problem}: "
        f"{prompt.bos_count}, where the model expects {right}.",
        confirmed=True,
        look_at="who adds the start token: the chat template, the tokenizer's add_bos setting, or your own code",
    )
    return prompt.fault(cause, [prompt.tokenizer.bos_token_id] * right + prompt.body)


def _in_own_template(prompt: _Prompt) -> str:
    """Only for show. Transformers fills in a template in Jinja's sandbox."""
    message = re.sub(r"^(user|system)\s", "", max(_MARKER.split(prompt.text), key=len).strip()).removeprefix("<s>")
    try:
        chat = [{"role": "user", "content": message.strip()}]
        return str(prompt.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True))
    except Exception:  # A template may raise anything.
        return prompt.template


def _check_template(prompt: _Prompt) -> Fault | None:
    markers = dict.fromkeys(_MARKER.findall(prompt.text))
    foreign = [marker for marker in markers if marker not in prompt.template and marker not in prompt.added]
    opening = re.sub(r"^(\s|<s>|<bos>)*", "", prompt.text.removeprefix(prompt.bos))
    # A prompt that only talks about markers does not begin with one.
    if not prompt.template or prompt.is_in_template or len(foreign) < 2 or not _MARKER.match(opening):
        return None
    cause = Cause(
        "template",
        f"The prompt is in another model's chat template: this one's has no {', '.join(map(repr, foreign[:3]))}.",
        confirmed=True,
        look_at="where the runtime chooses the chat template",
    )
    evidence = [
        f"The run read: {_quoted(prompt.decoded)}",
        f"The model's own template gives: {_quoted(_in_own_template(prompt))}",
    ]
    return prompt.fault_at(min(prompt.bos_count, len(prompt.ids) - 1), cause, evidence)


def _check_pieces(prompt: _Prompt, outcome: Outcome) -> Fault | None:
    tokenizer, body, right = prompt.tokenizer, prompt.body, prompt.text_body
    right_ids = [tokenizer.bos_token_id] * (prompt.text_bos_count or prompt.bos_count) + right
    split = [
        token
        for token, number in prompt.added.items()
        if token.strip() and prompt.ids.count(number) < min(right_ids.count(number), prompt.decoded.count(token))
    ]
    if never_whole := [token for token in split if prompt.added[token] not in body]:
        cause = Cause(
            "special_tokens",
            f"The special token {never_whole[0]!r} is split up, as if it were ordinary text.",
            confirmed=True,
            look_at="the tokenizer's switch for special tokens (parse_special in llama.cpp), and its list of them",
        )
        return prompt.fault(cause, right_ids)
    if split:
        # A careful runtime does that to what a user typed.
        text = f"The special token {split[0]!r} is whole in one place and split up in another."
        outcome.warnings.append(Remark("special_tokens", text))
    elif prompt.has_text and len(body) < len(right) and body == right[: len(body)]:
        text = f"The run holds only the first {len(prompt.ids)} of the prompt's {len(right_ids)} tokens."
        outcome.warnings.append(Remark("short_prompt", text))
    elif prompt.has_text and body != right:
        if body == [*right, tokenizer.eos_token_id]:
            if tokenizer.encode("a")[-1] == tokenizer.eos_token_id:
                return None
            text, look_at = f"The prompt has an end token ({tokenizer.eos_token!r}) too many.", "its add_eos setting"
            return prompt.fault(Cause("eos", text, True, f"the tokenizer: {look_at}"), right_ids)
        is_same_text = _decode(tokenizer, body) == _decode(tokenizer, right)
        text = "spell the prompt, but are cut in other places" if is_same_text else "spell another text than the prompt"
        look_at = "the tokenizer's vocabulary, merges and rules for splitting text (tokenizer.ggml.pre in a GGUF file)"
        return prompt.fault(Cause("tokenizer", f"The run's tokens {text}.", True, look_at), right_ids)
    return None


def check_tokens(original: Original, text: str | None, ids: Sequence[int], *, path: str = "") -> Outcome:
    """`ids` are the whole prompt's, from position 0, and `path` is the dump that holds the first of them."""
    if original.tokenizer is None:
        return Outcome("tokens", False, "The model comes with no tokenizer.")
    if not ids:
        return Outcome("tokens", False, "The run does not hold the prompt's first tokens.")
    # U+FFFD stands for bytes that were not text, which no longer say what was tokenized.
    prompt = _Prompt(original, text if text and "\ufffd" not in text else None, list(ids), path)
    outcome = Outcome("tokens", prompt.has_text, "")
    pieces = _check_pieces(prompt, outcome)
    # A start token that is split up is missing for that reason.
    is_bos_split = pieces is not None and prompt.bos_count < prompt.text_bos_count and prompt.bos in prompt.decoded
    faults = (_check_template(prompt), None if is_bos_split else _check_bos(prompt), pieces)
    outcome.faults = [fault for fault in faults if fault]
    if outcome.faults:
        outcome.is_checked, outcome.summary = True, "The prompt's tokens are not those that the model expects."
        return outcome
    if prompt.template and not prompt.is_in_template:
        warning = "The model has a chat template, and the prompt is not in it. The model may go on rather than answer."
        outcome.warnings.append(Remark("no_template", warning))
    outcome.summary = (
        f"The prompt's {len(ids)} tokens are those that the model's tokenizer gives."
        if prompt.has_text
        else "The run does not hold the text that was tokenized, so only the special tokens were looked at."
    )
    return outcome
