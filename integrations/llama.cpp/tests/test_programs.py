"""llmdump-llama and the scripts."""

import os
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from runtime import BUILD, PROMPT, SMOLLM2, STOCK, TEXT, Tree, assert_same_bits, positions, run, tokens_of

SOURCE = Path(__file__).parent.parent
WITH_TOOL = f"{Path(os.environ['LLMDUMP_TOOL']).parent}:{os.environ['PATH']}"


def llmdump_llama(folder, *options, model=SMOLLM2, **variables):
    command = BUILD / "llmdump-llama", model, "--threads", "1", *options
    done = run(*command, LLMDUMP_LEVEL=1, LLMDUMP_DIR=folder, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout, Tree(folder)


def test_it_generates_or_follows(tmp_path):
    text, generated = llmdump_llama(tmp_path / "generated", "--prompt", TEXT, "--generate", "1")
    assert text == f"{TEXT} Paris\n"
    assert (generated.folder / "prompt/text.txt").read_text() == TEXT
    assert tokens_of(generated) == [PROMPT, [generated.load("logits", step=0).argmax()]]
    assert int((generated.folder / "inference/0/response/sampled_token.txt").read_text()) == tokens_of(generated)[1][0]

    dumped = (generated.folder / "inference/0/input_tokens.txt").read_text()
    _, followed = llmdump_llama(tmp_path / "followed", "--tokens", dumped, "--follow", "2,40", "--batch", "3")
    assert tokens_of(followed) == [PROMPT[:3], PROMPT[3:], [2], [40]]
    assert {dump["dump"]: followed.read(dump) for dump in followed.find(kind="prompt")} == {"text": TEXT}
    assert not followed.find("sampled_token")


def test_given_tokens_that_their_text_would_not_give_are_marked(tmp_path):
    _, tree = llmdump_llama(tmp_path, "--tokens", "81,81", "--generate", "0")
    assert tree.load("text") == tree.load("text_of_tokens") == "aa"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--chat"], "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"),
        (
            ["--system", "Be"],
            "<|im_start|>system\nBe<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n",
        ),
        (["--chat-template", "gemma"], "<start_of_turn>user\nHi<end_of_turn>\n<start_of_turn>model\n"),
    ],
)
def test_the_prompt_goes_into_a_chat_template(tmp_path, options, expected):
    assert llmdump_llama(tmp_path, "--prompt", "Hi", "--generate", "0", *options)[1].load("text") == expected


def test_an_override_reaches_the_graph_and_the_facts(tiny, tmp_path):
    overrides = ["llama.rope.freq_base=float:500", "llama.attention.layer_norm_rms_epsilon=float:1e-3"]
    options = [f"--override-kv={override}" for override in overrides]
    _, tree = llmdump_llama(tmp_path, "--tokens", "1,2", "--generate", "0", *options, model=tiny())
    assert (tree.facts["settings.rope_base"], tree.facts["settings.norm_epsilon"]) == ("500", "0.001")


@pytest.mark.parametrize("store", ["tree", "recording"])
def test_a_replay_takes_the_same_steps(start, tiny, tmp_path, store):
    driver = start(tiny(), level=1, format=store)
    driver.decode([9, 9])
    driver.go_back(0)
    driver.send("prompt", "hello")
    driver.decode([1, 2, 3])
    driver.decode([4, 5, 6], outputs=range(3))
    driver.go_back(5)
    driver.decode([7])
    original = driver.tree()
    search = {"PATH": WITH_TOOL if store == "recording" else ""}
    _, replayed = llmdump_llama(tmp_path / "replayed", "--replay", driver.run, model=tiny(), **search)
    assert replayed.load("text") == "hello"
    assert tokens_of(replayed) == [[1, 2, 3], [4, 5, 6], [7]]
    assert [dump["file"] for dump in replayed.dumps] == [dump["file"] for dump in original.find(sequence=1)]
    for dump in original.find(sequence=1, form="tensor"):
        assert_same_bits(replayed.read(dump), original.read(dump))

    first = BUILD / "llmdump-llama", tiny(), "--threads=1", "--replay", driver.run, "--sequence=0"
    if store == "tree":
        assert "another sequence has replaced inference/0/input_tokens.txt" in run(*first).stderr
    else:
        assert "`llmdump` must be on the PATH" in run(*first, PATH="").stderr
        assert tokens_of(llmdump_llama(tmp_path / "first", *first[3:], model=tiny(), **search)[1]) == [[9, 9]]


def test_a_replay_of_a_late_start_computes_the_earlier_tokens(start, tiny, tmp_path):
    driver = start(tiny(), level=1, steps="1,3")
    for tokens in ([1, 2], [3], [4], [5]):
        driver.decode(tokens)
    driver.stop()
    _, replayed = llmdump_llama(tmp_path / "replayed", "--replay", driver.run, model=tiny())
    assert tokens_of(replayed) == [[1, 2], [3], [4], [5]]
    assert positions(replayed.entry("logits", step=3)) == [4]

    (driver.run / "inference/3/input_tokens.txt").write_text("\ufeff{x}\r\n")
    done = run(BUILD / "llmdump-llama", tiny(), "--replay", driver.run)
    assert "inference/3/input_tokens.txt takes whole numbers from 0 up, not 'x'" in done.stderr


@pytest.mark.parametrize("store", ["tree", "recording"])
def test_a_shift_that_only_the_graph_showed_is_not_replayed(start, tiny, store):
    driver = start(tiny(), level=1, format=store)
    driver.decode([1, 2, 3, 4, 5])
    driver.send("remove", 0, 1, 3)
    driver.send("shift", 0, 3, -2)
    driver.position = 3
    driver.decode([6])
    driver.decode([7])
    assert [dump["step"] for dump in driver.tree().find("unknown_context_shift")] == [1]
    done = run(BUILD / "llmdump-llama", tiny(), "--replay", driver.run, PATH=WITH_TOOL)
    assert (done.returncode, "step 1 of the run follows a context shift" in done.stderr) == (2, True)


def test_control_characters_do_not_reach_the_terminal(tmp_path):
    text, tree = llmdump_llama(tmp_path, "--prompt=a=\x1b[2J\x9b2J\x7f\xa9", "--generate=0")
    assert text == "a=?[2J\xbf2J?\xa9\n"
    assert (tree.folder / "prompt/text.txt").read_text() == "a=\x1b[2J\x9b2J\x7f\xa9"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--tokens", "1,x"], "--tokens takes whole numbers from 0 up, not 'x'"),
        (["--follow", "49152"], "token 49152 is outside the model's vocabulary"),
        (["--prompt", ""], "the prompt has no tokens"),
        (["--generate"], "--generate needs a value"),
        (["--flash-attn", "maybe"], "takes on or off"),
        (["--threads=100000"], "--threads takes whole numbers from 1 to"),
        (["--inner=no"], "--inner takes no value"),
        (["--prompt", "a", "--tokens", "1"], "give --prompt or --tokens, not both"),
        (["--follow", "1", "--generate", "1"], "give --generate or --follow, not both"),
        (["--replay", "run", "--prompt", "a"], "give --prompt or --replay, not both"),
        (["--replay", "nowhere"], "the run nowhere does not exist"),
        (["--sequence", "1"], "--sequence needs --replay"),
        (["--chat-template", "none"], "llama.cpp has no chat template 'none'; give --chat-template one of"),
        (["--override-kv", "llama.rope.freq_base=1"], "--override-kv takes KEY=TYPE:VALUE"),
        (["--override-kv", "llama.rope.freq_base=float:1x"], "--override-kv takes KEY=TYPE:VALUE"),
        (["--override-kv", "llama.rope.freq_base=int:1"], "did not use --override-kv llama.rope.freq_base"),
        (["--nonsense"], "unexpected argument '--nonsense'"),
    ],
)
def test_bad_options_are_named(options, message):
    done = run(BUILD / "llmdump-llama", SMOLLM2, *options)
    assert done.returncode == 2
    assert message in done.stderr


def test_a_planted_fault_changes_one_tensor(tiny, tmp_path):
    plant = [sys.executable, SOURCE / "scripts/plant_fault.py", tiny(), tmp_path / "faulty.gguf", "--layer"]
    assert "no Llama model with a layer 99" in run(*plant, "99").stderr
    assert run(*plant, "1").returncode == 0
    pairs = zip(gguf.GGUFReader(tiny()).tensors, gguf.GGUFReader(tmp_path / "faulty.gguf").tensors, strict=True)
    assert [old.name for old, new in pairs if not np.array_equal(old.data, new.data)] == ["blk.1.attn_q.weight"]


def test_the_converter_refuses_other_models(tmp_path):
    (tmp_path / "config.json").write_text('\ufeff{"model_type": "bloom"}\r\n')
    (tmp_path / "tokenizer.json").write_text("{}")
    done = run(sys.executable, SOURCE / "scripts/convert.py", tmp_path, tmp_path / "out.gguf")
    assert "this converter needs the Llama, GPT-2 or Granite MoE architecture" in done.stderr
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize("flag", ["-DLLMDUMP_DISABLE", "-fsyntax-only"])
def test_the_released_signatures_hold_and_disabled_needs_no_library(tmp_path, flag):
    includes = [f"-I{folder}/include" for folder in (SOURCE, SOURCE / "../../crates/capi", STOCK.parent)]
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", flag]
    subprocess.run(["cc", *flags, *includes, "-o", tmp_path / "main", SOURCE / "tests/released.c"], check=True)
    assert flag == "-fsyntax-only" or run(tmp_path / "main").returncode == 0
