"""What has been released. Add to these lists; whatever leaves them breaks someone's script."""

import inspect
import pkgutil
import re
import subprocess
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

import pytest

import llmdump
import llmdump_torch
from llmdump_torch import Capture
from llmdump_torch._cli import _parser
from llmdump_torch._tree import Kind

ROOT = Path(__file__).parents[2]

# Since 0.1.0, but for `tokens` and `--tokens`, which came with 0.2.0.
SIGNATURES = {
    "capture": "(model, folder, *, layers=None, inner=False)",
    "load_model": "(name)",
    "read_steps": "(run, *, sequence=None, earlier_tokens=None, describe=None, llmdump='llmdump', tokens=None)",
    "write_reference": "(model, steps, folder, *, inner=False, caches=False, progress=<built-in function iter>)",
    "Step": "(number, position, tokens)",
}
METHODS = {"dump": "(self, kind, name, tensor, *, chunk=0)", "paused": "(self)", "set_fact": "(self, key, value)"}
FLAGS = "-h --help --out --inner --inner-only --caches --sequence --earlier-tokens --describe --llmdump --version"
FLAGS += " --tokens"

# Since 0.2.0.
FUNCTIONS = {
    "open": "(path, *, sequence=None, describe=None, tokens=None)",
    "diff": "(run, reference, *, baseline=None, map=None, exact=False, atol=None, rtol=None, sequence=None, "
    "describe=None, html=None, csv=None, tokens=None, save_description=None)",
    "diagnose": "(run, model, *, weights=None, map=None, torch_device=None, advise=False, sequence=None, "
    "describe=None, html=None, csv=None, tokens=None, save_description=None)",
}
MEMBERS = {
    "Run": "path sequence sequences facts drops dumps get items keys values",
    "Dump": "path name kind sequence step chunk stored form dtype shape quantization tokens context summary",
    "Verdict": "verdict first also reasons warnings notes unchecked logits noise_floor compared fork tolerance "
    "unmatched pairs advice inferred to_json write_html write_csv",
}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_names():
    assert public(dir(llmdump_torch)) == public(llmdump_torch.__all__) == {*SIGNATURES, "Capture", "LlmdumpError"}
    assert not public(module.name for module in pkgutil.iter_modules(llmdump_torch.__path__))
    assert {name: signature(getattr(llmdump_torch, name)) for name in SIGNATURES} == SIGNATURES


def test_the_names_of_llmdump():
    assert public(dir(llmdump)) == public(llmdump.__all__) == {*FUNCTIONS, *MEMBERS, "LlmdumpError"}
    assert not public(module.name for module in pkgutil.iter_modules(llmdump.__path__))
    assert {name: signature(getattr(llmdump, name)) for name in FUNCTIONS} == FUNCTIONS
    for name, members in MEMBERS.items():
        kind = getattr(llmdump, name)
        assert public([*dir(kind), *inspect.get_annotations(kind)]) == set(members.split())
    assert signature(llmdump.Run.dumps) == "(self, *, steps=None, chunks=None, names=None)"
    assert signature(llmdump.Verdict.to_json) == "(self)"
    assert issubclass(llmdump.Run, Mapping)
    assert signature(llmdump.Verdict.write_html) == signature(llmdump.Verdict.write_csv) == "(self, path)"


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(llmdump, name) for name in FUNCTIONS),
        *(getattr(llmdump_torch, name) for name in SIGNATURES),
        llmdump.Dump,
        llmdump.Run.dumps,
        Capture.dump,
    ],
)
def test_every_parameter_is_documented(function):
    documented = re.findall(r"^    (\w+): ", inspect.getdoc(function), re.MULTILINE)
    assert documented == [name for name in inspect.signature(function).parameters if name != "self"]


def test_the_distribution():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["name"] == "llmdump"
    assert project["scripts"].keys() == {"llmdump", "llmdump-reference"}
    assert project["optional-dependencies"].keys() == {"torch", "onnx"}


def test_the_packages_share_a_version_and_an_error():
    assert llmdump_torch.__version__ == llmdump.__version__
    assert llmdump_torch.LlmdumpError is llmdump.LlmdumpError


@pytest.mark.parametrize("command", ["diff", "diagnose"])
def test_every_option_of_a_command_is_a_keyword(command):
    usage = subprocess.check_output([sys.executable, "-m", "llmdump", command, "--help"], text=True)
    options = set(re.findall(r"^ +(?:-\w, )?--([a-z-]+)", usage, re.MULTILINE)) - {"help", "json"}
    parameters = inspect.signature(getattr(llmdump, command)).parameters.values()
    assert options == {
        parameter.name.replace("_", "-") for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY
    }


def test_both_distributions_require_the_same_and_never_each_other():
    whole, old = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "integrations/pytorch")
    )
    assert old["dependencies"] == whole["dependencies"] + whole["optional-dependencies"]["torch"]
    assert not any("llmdump" in requirement for requirement in old["dependencies"])


def test_a_capture():
    assert {name: signature(getattr(Capture, name)) for name in public(dir(Capture))} == METHODS
    assert list(Capture.__annotations__) == ["step", "position"]
    assert get_args(Kind) == ("inputs", "chunk_output", "cache", "response")


def test_flags():
    words = [action.option_strings or [action.metavar] for action in _parser()._actions]
    assert {word for spellings in words for word in spellings} == {"MODEL", "RUN", *FLAGS.split()}
    with pytest.raises(SystemExit):
        _parser().parse_args(["model", "run", "--out", "out", "--cache"])
