"""The `llmdump-reference` command."""

import argparse
import logging
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from llmdump import LlmdumpError, __version__
from llmdump._extra import require_torch

from ._steps import Step, read_steps

PROGRAM = "llmdump-reference"


def _token_list(text: str) -> list[int]:
    try:
        return [int(token) for token in text.strip().strip("{}[]").replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError("expected token ids, such as 504,3575,282") from None


def _glob_filter(lists: Sequence[str]) -> Callable[[str], bool]:
    """As the tool's `--names`: the last glob that matches decides, and `-` excludes."""
    globs = [glob.strip().replace("[", "[[]") for glob in ",".join(lists).split(",") if glob.strip()]

    def accepts(path: str) -> bool:
        verdicts = (not glob.startswith("-") for glob in reversed(globs) if fnmatchcase(path, glob.removeprefix("-")))
        return next(verdicts, not globs or globs[0].startswith("-"))

    return accepts


def _inert(text: str) -> str:
    """Spells out what would steer a terminal. Messages quote runs and models that others made."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        description="Feeds a run's own tokens to a model in f32, and writes a reference for llmdump diff.",
        epilog="Chunk N of the reference is layer N. Exit status: 0, or 2 on an error.",
        # A script that shortened a flag would break when another is added.
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hugging Face model: its name or its folder")
    add("run", metavar="RUN", type=Path, help="a dump folder or a recording, with input_tokens in each step")
    add("--out", metavar="DIR", type=Path, required=True, help="a new or empty folder for the reference")
    add("--inner", action="store_true", help="also write the output of every module in a layer, and the final norm's")
    add("--inner-only", metavar="GLOBS", action="append", help="--inner for some modules: 'self_attn.*,-*.o_proj'")
    add("--caches", action="store_true", help="also write each layer's keys and values, for all positions so far")
    add("--sequence", metavar="N", type=int, help="which prompt of the process, from 0 (default: the last)")
    add(
        "--earlier-tokens",
        metavar="IDS",
        type=_token_list,
        help="the tokens before a run that was switched on late, as in 504,3575,282, or '' if there were none; "
        "they are fed but not dumped",
    )
    add(
        "--describe",
        metavar="FILE",
        help="a TOML file that names another tool's files, or gives raw dumps a dtype and shape "
        "(default: RUN/describe.toml)",
    )
    add(
        "--tokens",
        metavar="IDS",
        help="the tokens of a run that has none, or a file with them; / may part the steps, as in 1,2,3/4/5",
    )
    add("--llmdump", metavar="PATH", help="has no effect: every kind of run is read without the tool")
    add("--version", action="version", version=f"{PROGRAM} {__version__}")
    return parser


def _show_progress(steps: Sequence[Step]) -> Iterator[Step]:
    for done, step in enumerate(steps):
        print(f"step {done + 1} of {len(steps)}", end="\r", file=sys.stderr, flush=True)
        yield step
    print("\x1b[K", end="", file=sys.stderr, flush=True)


def _run(arguments: argparse.Namespace) -> None:
    require_torch()
    from ._reference import load_model, write_reference
    from ._tree import require_unused

    # Whatever can be refused is, before the model takes its time to load.
    require_unused(arguments.out)
    steps = read_steps(
        arguments.run,
        sequence=arguments.sequence,
        earlier_tokens=arguments.earlier_tokens,
        describe=arguments.describe,
        tokens=arguments.tokens,
    )
    write_reference(
        load_model(arguments.model),
        steps,
        arguments.out,
        inner=_glob_filter(arguments.inner_only) if arguments.inner_only else arguments.inner,
        caches=arguments.caches,
        progress=_show_progress if sys.stderr.isatty() else iter,
    )
    lengths = [len(step.tokens) for step in steps if step.number is not None]
    print(_inert(f"Wrote {arguments.out} (steps: {len(lengths)}, tokens: {sum(lengths)})"))


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    logging.basicConfig(format=f"{PROGRAM}: %(message)s")
    try:
        _run(arguments)
    except (LlmdumpError, OSError) as error:
        print(_inert(f"{PROGRAM}: {error}"), file=sys.stderr)
        return 2
    except Exception:
        # A model can fail in any way, and Python's own exit code, 1, is a verdict in llmdump.
        print(_inert(traceback.format_exc()), end="", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
