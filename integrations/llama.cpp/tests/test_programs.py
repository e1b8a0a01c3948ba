"""llmdump-llama, the preloaded library on llama.cpp's own programs, and the scripts."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import gguf
import numpy as np
import pytest
from runtime import BUILD, PROMPT, SMOLLM2, Tree, assert_same_bits, environment, positions

STOCK = Path(os.environ["LLAMA_PREFIX"]) / "bin"
PRELOAD = BUILD / "libllmdump-preload.so"
SOURCE = Path(__file__).parent.parent
TEXT = "The capital of France is"


def run(*command, **variables):
    return subprocess.run(
        command, env=environment(**variables), stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )


def llmdump_llama(folder, *options):
    done = run(BUILD / "llmdump-llama", SMOLLM2, "--threads", "1", *options, LLMDUMP_LEVEL=1, LLMDUMP_DIR=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout, Tree(folder)


def tokens_of(tree):
    return [tree.read(dump) for dump in tree.find("input_tokens")]


def test_it_generates_or_follows(tmp_path):
    text, generated = llmdump_llama(tmp_path / "generated", "--prompt", TEXT, "--generate", "1")
    assert text == f"{TEXT} Paris\n"
    assert (generated.folder / "prompt/text.txt").read_text() == TEXT
    assert tokens_of(generated) == [PROMPT, [generated.load("logits", step=0).argmax()]]
    assert int((generated.folder / "inference/0/response/sampled_token.txt").read_text()) == tokens_of(generated)[1][0]

    dumped = (generated.folder / "inference/0/input_tokens.txt").read_text()
    _, followed = llmdump_llama(tmp_path / "followed", "--tokens", dumped, "--follow", "2,40", "--batch", "3")
    assert tokens_of(followed) == [PROMPT[:3], PROMPT[3:], [2], [40]]
    assert [dump["dump"] for dump in followed.find(kind="prompt")] == ["text_of_tokens"]
    assert not followed.find("sampled_token")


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
        (["--nonsense"], "unexpected argument '--nonsense'"),
    ],
)
def test_bad_options_are_named(options, message):
    done = run(BUILD / "llmdump-llama", SMOLLM2, *options)
    assert done.returncode == 2
    assert message in done.stderr


COMPLETION = [STOCK / "llama-completion", "-m", SMOLLM2, "-p", TEXT, "-n", "3", "-c", "256", "-t", "1"]
COMPLETION += ["--temp", "0", "-no-cnv", "--no-mmap"]


def test_preloaded_into_llama_completion(tmp_path):
    plain = run(*COMPLETION)
    dumping = run(*COMPLETION, LD_PRELOAD=PRELOAD, LLMDUMP_LEVEL=1, LLMDUMP_DIR=tmp_path / "stock")
    assert (dumping.returncode, dumping.stdout) == (0, plain.stdout)
    assert "warming up" in dumping.stderr

    stock, (_, ours) = Tree(tmp_path / "stock"), llmdump_llama(tmp_path / "ours", "--prompt", TEXT, "--generate", "2")
    assert stock.dumps == [dump for dump in ours.dumps if dump["dump"] not in ("text", "sampled_token")]
    assert stock.facts == ours.facts
    assert stock.drops == {}
    for dump in stock.find(form="tensor"):
        assert_same_bits(stock.read(dump), ours.read(dump))


def test_preloaded_into_another_version(tmp_path):
    (tmp_path / "other.c").write_text('const char *ggml_commit(void) { return "other"; }')
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "other.so", tmp_path / "other.c"], check=True)
    done = run(*COMPLETION, LD_PRELOAD=f"{tmp_path / 'other.so'}:{PRELOAD}")
    assert done.returncode == 1
    assert "this program uses other; build it again" in done.stderr


def post(address, path, body):
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.connect(str(address))
        connection.request("POST", path, json.dumps(body))
        return connection.getresponse().status


def test_preloaded_into_llama_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    address = folder / "server.sock"
    command = [STOCK / "llama-server", "-m", SMOLLM2, "-c", "512", "-t", "1", "--host", address]
    variables = environment(LD_PRELOAD=PRELOAD, LLMDUMP_LEVEL=1, LLMDUMP_DIR=folder / "run")
    with subprocess.Popen(command, env=variables) as server:
        try:
            deadline = time.monotonic() + 120
            while not address.exists() or post(address, "/tokenize", {"content": ""}) != 200:
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
            assert not (folder / "run").exists()
            for prompt in (PROMPT, [40, 41, 42]):
                assert post(address, "/completion", {"prompt": prompt, "n_predict": 2, "temperature": 0}) == 200
        finally:
            server.terminate()
    steps = [(dump["sequence"], positions(dump)) for dump in Tree(folder / "run").find("input_tokens")]
    assert steps == [(0, [0, 1, 2, 3, 4]), (0, [5]), (1, [0, 1, 2]), (1, [3])]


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
