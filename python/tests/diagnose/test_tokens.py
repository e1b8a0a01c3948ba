from types import SimpleNamespace

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from llmdump_torch._diagnose.tokens import check_tokens

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|done|>{% endfor %}<|turn|>model\n"
)
PLAIN = "the cat sat\non the mat"
CHAT = f"<|turn|>user\n{PLAIN}<|done|><|turn|>model\n"
BOS, EOS = 0, 1


def model_with(adds_bos, template):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special = ["<s>", "</s>", "<|turn|>", "<|done|>"]
    trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    tokenizer.train_from_iterator([PLAIN], trainer)
    if adds_bos:
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", BOS)])
    fast = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=template
    )
    return SimpleNamespace(tokenizer=fast, saved_tokenizer=tokenizer)


CHAT_MODEL, BASE_MODEL = model_with(True, TEMPLATE), model_with(False, None)


def ids(text, **options):
    return CHAT_MODEL.tokenizer.encode(text, add_special_tokens=False, **options)


def spelled(text):
    return [token for letter in text for token in ids(letter)]


@pytest.mark.parametrize(
    ("model", "text", "tokens", "warnings"),
    [
        (CHAT_MODEL, CHAT, [BOS, *ids(CHAT)], []),
        (CHAT_MODEL, "<s>" + CHAT, [BOS, *ids(CHAT)], []),
        (CHAT_MODEL, PLAIN, [BOS, *ids(PLAIN)], ["no_template"]),
        (CHAT_MODEL, "is [INST] like [/INST]?", [BOS, *ids("is [INST] like [/INST]?")], ["no_template"]),
        (CHAT_MODEL, "<b><i>cat</i></b>", [BOS, *ids("<b><i>cat</i></b>")], ["no_template"]),
        (CHAT_MODEL, CHAT + "<|done|>", [BOS, *ids(CHAT), *spelled("<|done|>")], ["special_tokens"]),
        (BASE_MODEL, PLAIN, ids(PLAIN), []),
        (BASE_MODEL, "\ufeff" + PLAIN.replace("\n", "\r\n") + "\r\n", ids(PLAIN), []),
        (BASE_MODEL, PLAIN, ids(PLAIN)[:3], ["short_prompt"]),
        (BASE_MODEL, "<s>" * 5, [BOS] * 5, []),
    ],
)
def test_a_right_prompt_passes(model, text, tokens, warnings):
    outcome = check_tokens(model, text, tokens)
    assert (outcome.is_checked, outcome.faults, [warning.code for warning in outcome.warnings]) == (True, [], warnings)


FOREIGN = f"[INST] {PLAIN} [/INST]"


@pytest.mark.parametrize(
    ("model", "text", "tokens", "code"),
    [
        (CHAT_MODEL, CHAT, [BOS, BOS, *ids(CHAT)], "bos"),
        (CHAT_MODEL, "<s>" + CHAT, [BOS, BOS, *ids(CHAT)], "bos"),
        (CHAT_MODEL, "<s><s>" + CHAT, [BOS, BOS, *ids(CHAT)], "bos"),
        (CHAT_MODEL, None, [BOS, BOS, *ids(CHAT)], "bos"),
        (CHAT_MODEL, CHAT, ids(CHAT), "bos"),
        (CHAT_MODEL, None, ids(CHAT), "bos"),
        (CHAT_MODEL, PLAIN, ids(PLAIN), "bos"),
        (BASE_MODEL, PLAIN, [BOS, *ids(PLAIN)], "bos"),
        (BASE_MODEL, PLAIN, [*ids(PLAIN), EOS], "eos"),
        (CHAT_MODEL, CHAT, [BOS, *ids(CHAT, split_special_tokens=True)], "special_tokens"),
        (CHAT_MODEL, None, [BOS, *spelled(CHAT)], "special_tokens"),
        (CHAT_MODEL, FOREIGN, [BOS, *ids(FOREIGN)], "template"),
        (CHAT_MODEL, PLAIN, [BOS, *ids(FOREIGN)], "template"),
        (BASE_MODEL, PLAIN, spelled(PLAIN), "tokenizer"),
        (BASE_MODEL, PLAIN, ids(PLAIN)[::-1], "tokenizer"),
        (BASE_MODEL, PLAIN, ids(" " + PLAIN), "tokenizer"),
    ],
)
def test_a_wrong_prompt_is_a_fault(model, text, tokens, code):
    (fault,) = check_tokens(model, text, tokens).faults
    assert (fault.stage, fault.chunk, fault.cause.code, fault.cause.confirmed) == ("tokens", None, code, True)


def test_a_runtime_may_follow_the_saved_tokenizer_where_transformers_differs():
    model, words = model_with(False, None), [*ids("the"), *ids(" "), *ids("cat")]
    assert len(check_tokens(model, "the cat", words).faults) == 1
    spaces = pre_tokenizers.Split(" ", "isolated")
    model.saved_tokenizer.pre_tokenizer = pre_tokenizers.Sequence([spaces, model.saved_tokenizer.pre_tokenizer])
    assert check_tokens(model, "the cat", words).faults == []
    assert check_tokens(model, "the cat", ids("the cat")).faults == []


def test_both_readings_are_shown_as_text():
    (fault,) = check_tokens(CHAT_MODEL, FOREIGN, [BOS, *ids(FOREIGN)]).faults
    assert [line.partition(": ")[2] for line in fault.evidence] == [repr("<s>" + FOREIGN), repr("<s>" + CHAT[:-1])]
    (fault,) = check_tokens(BASE_MODEL, "the cat", [BOS, *ids("the cat")]).faults
    assert [line.partition(": ")[2] for line in fault.evidence] == ["'<s>' 'the' ' cat'", "'the' ' cat'"]


@pytest.mark.parametrize(
    ("model", "text", "tokens"),
    [
        (CHAT_MODEL, None, spelled(PLAIN)),
        (CHAT_MODEL, PLAIN, [BOS, *ids(CHAT)]),
        (CHAT_MODEL, PLAIN, []),
        (SimpleNamespace(tokenizer=None), PLAIN, [5]),
    ],
)
def test_without_the_tokenized_text_the_stage_is_unchecked(model, text, tokens):
    outcome = check_tokens(model, text, tokens)
    assert (outcome.is_checked, outcome.faults) == (False, [])
