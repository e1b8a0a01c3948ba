"""The preloaded library on llama.cpp's own programs."""

import http.client
import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from runtime import (
    BUILD,
    PRELOAD,
    PROMPT,
    SMOLLM2,
    STOCK,
    TEXT,
    Tree,
    assert_same_bits,
    diagnose,
    environment,
    positions,
    run,
    sequence_of,
    tokens_of,
    tool,
)

COMPLETION = [STOCK / "llama-completion", "-m", SMOLLM2, "-n", "3", "-c", "256", "-t", "1", "--temp", "0", "-no-cnv"]
OURS = [BUILD / "llmdump-llama", SMOLLM2, "--threads", "1"]


def dumped(folder, *command, **variables):
    done = run(*command, LLMDUMP_LEVEL=1, LLMDUMP_DIR=folder, **variables)
    assert done.returncode == 0, done.stderr
    return done, Tree(folder)


def test_a_sampler_needs_no_name(tmp_path):
    program = """
import ctypes as c
llama, apply = c.CDLL(None), c.CFUNCTYPE(None, c.c_void_p, c.c_void_p)(lambda *_: print("applied"))
interface = (c.c_void_p * 16)(None, None, c.cast(apply, c.c_void_p))
llama.llama_sampler_apply((c.c_void_p * 2)(c.addressof(interface)), (c.c_size_t * 4)())
"""
    done = run(sys.executable, "-c", program, LD_PRELOAD=PRELOAD, LLMDUMP_LEVEL=1, LLMDUMP_DIR=tmp_path)
    assert (done.returncode, done.stdout) == (0, "applied\n"), done.stderr


def test_llama_completion(tmp_path):
    dumping, stock = dumped(tmp_path / "stock", *COMPLETION, "-p", TEXT, LD_PRELOAD=PRELOAD)
    assert dumping.stdout == run(*COMPLETION, "-p", TEXT).stdout

    _, ours = dumped(tmp_path / "ours", *OURS, "--prompt", TEXT, "--generate", "3")
    assert stock.dumps == [dump for dump in ours.dumps if dump.get("step") != 3]
    assert stock.facts == ours.facts
    assert stock.drops == {}
    for dump in stock.dumps:
        assert (stock.folder / dump["file"]).read_bytes() == (ours.folder / dump["file"]).read_bytes()


@pytest.mark.slow
def test_a_prompt_cache_in_a_file(tmp_path):
    cached = [*COMPLETION, "-n", "1", "--prompt-cache", tmp_path / "cache"]
    assert run(*cached, "-p", TEXT).returncode == 0
    _, tree = dumped(tmp_path / "run", *cached, "-p", f"{TEXT} not Rome", LD_PRELOAD=PRELOAD)
    assert tree.load("earlier_tokens") in (PROMPT[:4], PROMPT)
    assert tokens_of(tree)[-1][-2:] == [441, 7268]


def test_another_version(tmp_path):
    (tmp_path / "other.c").write_text('const char *ggml_commit(void) { return "other"; }')
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "other.so", tmp_path / "other.c"], check=True)
    done = run(*COMPLETION, "-p", TEXT, LD_PRELOAD=f"{tmp_path / 'other.so'}:{PRELOAD}")
    assert done.returncode == 1
    assert "this program uses other; build it again" in done.stderr


class Server:
    def __init__(self, folder):
        self.address, self.run, self.props = folder / "server.sock", folder / "run", folder / "props"

    def set_level(self, level):
        self.props.with_suffix(".new").write_text(f"debug.llm.dumplevel={level}\n")
        self.props.with_suffix(".new").replace(self.props)

    def post(self, path, **body):
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.connect(str(self.address))
            connection.request("POST", path, json.dumps(body))
            response = connection.getresponse()
            return json.load(response) if response.status == 200 else None

    def complete(self, prompt, count=2, **body):
        return self.post("/completion", prompt=prompt, n_predict=count, temperature=0, return_tokens=True, **body)

    def tokenize(self, text):
        return self.post("/tokenize", content=text)["tokens"]

    def sequences(self):
        return [
            sequence_of(self.run, number)
            for number in range(json.loads(tool("ls", self.run, "--json"))["sequence_count"])
        ]


@pytest.fixture
def serve(tmp_path_factory):
    @contextmanager
    def serve(*options, level=1):
        server = Server(tmp_path_factory.mktemp("server"))
        server.set_level(level)
        command = [STOCK / "llama-server", "-m", SMOLLM2, "-c", "512", "-t", "1", "--host", server.address, *options]
        variables = environment(
            LD_PRELOAD=PRELOAD, LLMDUMP_PROPS=server.props, LLMDUMP_DIR=server.run, LLMDUMP_FORMAT="recording"
        )
        with subprocess.Popen(command, env=variables) as process:
            try:
                deadline = time.monotonic() + 120
                while not server.address.exists() or not server.post("/tokenize", content=""):
                    assert process.poll() is None
                    assert time.monotonic() < deadline
                    time.sleep(0.1)
                assert not server.run.exists()
                yield server
            finally:
                process.terminate()

    return serve


def sampled_in(tree):
    return [tree.read(dump) for dump in tree.find("sampled_token")]


@pytest.mark.parametrize(
    "options", [[], pytest.param(["-np", "2"], marks=pytest.mark.slow)], ids=["one cache", "a cache each"]
)
def test_requests_at_once_are_kept_apart(serve, options):
    # Of one length and with one end, so that neither positions nor tokens tell them apart.
    texts = [TEXT, "A capital of Japan is"]
    with serve(*options) as server, ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda text: server.complete(text, 8, ignore_eos=True), texts))
        prompts = [server.tokenize(text) for text in texts]
    trees = {tree.load("text"): tree for tree in server.sequences()}
    assert sorted(trees) == sorted(texts)
    for text, prompt, answer in zip(texts, prompts, answers, strict=True):
        tree = trees[text]
        assert tree.drops == {}
        assert tokens_of(tree) == [prompt, *([token] for token in answer["tokens"][:-1])]
        assert sampled_in(tree) == answer["tokens"]
        assert [tree.read(dump).argmax() for dump in tree.find("logits")][:3] == answer["tokens"][:3]
        assert [positions(dump) for dump in tree.find("logits")] == [[position] for position in range(4, 12)]


@pytest.mark.slow
def test_a_reused_prompt_cache_is_followed(serve):
    story = "Once upon a time there was a small dog that"
    with serve("-np", "1", level=0) as server:
        answer = server.complete(story)
        server.set_level(1)
        # The next turn; a fork within the prompt; another prompt, which parks the cache; and back to the parked one.
        texts = [story + answer["content"] + " and then", story + " sang", TEXT, story + " sang loudly"]
        reused = [server.complete(text)["timings"]["cache_n"] for text in texts]
        prompts = [server.tokenize(text) for text in texts]
    assert reused == [11, 10, 0, 11]
    for tree, text, prompt, count in zip(server.sequences(), texts, prompts, reused, strict=True):
        assert tree.load("text") == text
        assert [tree.read(dump) for dump in tree.find("earlier_tokens")] == [prompt[:count]][:count]
        assert tree.load("input_tokens", step=0) == prompt[count:]


@pytest.mark.slow
def test_a_forced_token_is_no_sampled_one(serve):
    with serve() as server:
        answers = [
            server.complete(TEXT, 1, grammar='root ::= "zz"'),
            server.complete(TEXT, 1, logit_bias=[[9000, 100]]),
        ]
    for tree, answer in zip(server.sequences(), answers, strict=True):
        assert (sampled_in(tree), [tree.load("forced_token")]) == ([], answer["tokens"])


@pytest.mark.slow
def test_a_context_shift_is_followed_and_replayed(serve, tmp_path):
    prompt = np.random.default_rng(0).integers(100, 2000, 252).tolist()
    with serve("-np", "1", "-c", "256", "--context-shift") as server:
        answer = server.complete(prompt, 7, n_keep=4, n_discard=100, ignore_eos=True)
    (tree,) = server.sequences()
    assert sampled_in(tree) == answer["tokens"]
    assert [positions(dump)[0] for dump in tree.find("input_tokens")] == [0, 252, 253, 254, 155, 156, 157]
    assert tree.load("context_shift", step=4) == [104, 255, -100]
    assert not tree.find("earlier_tokens")

    _, replayed = dumped(tmp_path, *OURS, "--replay", tree.folder)
    assert_same_bits(replayed.load("logits", step=6), tree.load("logits", step=6))

    report = diagnose(server.run)
    assert (report["verdict"], [reason["code"] for reason in report["reasons"]]) == ("inconclusive", ["context_shift"])


@pytest.mark.slow
def test_each_request_is_diagnosed_by_itself(serve):
    texts = [TEXT, "A capital of Japan is", f"{TEXT} not Rome but"]
    with serve() as server, ThreadPoolExecutor() as pool:
        list(pool.map(lambda text: server.complete(text, 8, ignore_eos=True), texts[:2]))
        assert server.complete(texts[2])["timings"]["cache_n"] == len(PROMPT)
    listed = json.loads(tool("ls", server.run, "--json"))["sequences"]
    assert {each["text"]: each["first_position"] for each in listed} == dict(zip(texts, [0, 0, 5], strict=True))
    for each in listed:
        report = diagnose(server.run, "--sequence", str(each["sequence"]))
        assert (report["verdict"], report["unchecked"]) == ("match", [])
