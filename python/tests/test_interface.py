"""What has been released. Add to these lists; whatever leaves them breaks someone's script."""

import inspect
import pkgutil
from typing import get_args

import pytest

import llmdump_torch
from llmdump_torch import Capture
from llmdump_torch._cli import _parser
from llmdump_torch._tree import Kind

SIGNATURES = {
    "capture": "(model, folder, *, layers=None, inner=False)",
    "load_model": "(name)",
    "read_steps": "(run, *, sequence=None, earlier_tokens=None, describe=None, llmdump='llmdump')",
    "write_reference": "(model, steps, folder, *, inner=False, caches=False, progress=<built-in function iter>)",
    "Step": "(number, position, tokens)",
}
METHODS = {"dump": "(self, kind, name, tensor, *, chunk=0)", "paused": "(self)", "set_fact": "(self, key, value)"}
FLAGS = "-h --help --out --inner --inner-only --caches --sequence --earlier-tokens --describe --llmdump --version"


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_names():
    assert public(dir(llmdump_torch)) == public(llmdump_torch.__all__) == {*SIGNATURES, "Capture", "LlmdumpError"}
    assert not public(module.name for module in pkgutil.iter_modules(llmdump_torch.__path__))
    assert {name: signature(getattr(llmdump_torch, name)) for name in SIGNATURES} == SIGNATURES


def test_a_capture():
    assert {name: signature(getattr(Capture, name)) for name in public(dir(Capture))} == METHODS
    assert list(Capture.__annotations__) == ["step", "position"]
    assert get_args(Kind) == ("inputs", "chunk_output", "cache", "response")


def test_flags():
    words = [action.option_strings or [action.metavar] for action in _parser()._actions]
    assert {word for spellings in words for word in spellings} == {"MODEL", "RUN", *FLAGS.split()}
    with pytest.raises(SystemExit):
        _parser().parse_args(["model", "run", "--out", "out", "--cache"])
