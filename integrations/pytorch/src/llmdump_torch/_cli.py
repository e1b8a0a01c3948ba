"""The `llmdump-reference` command."""

import argparse
import logging
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from .errors import LlmdumpError
from .reference import load_model, write_reference
from .steps import Step, read_steps
from .tree import require_unused

PROGRAM = "llmdump-reference"


def _token_list(text: str) -> list[int]:
    try:
        return [int(token) for token in text.strip().strip("{}[]").replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError("expected token ids, such as 504,3575,282") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=PROGRAM, description="Feeds a run's own tokens to a model in f32, and writes a reference for llmdump diff."
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hugging Face model: its name or its folder")
    add("run", metavar="RUN", type=Path, help="a dump folder or a recording")
    add("--out", metavar="DIR", type=Path, required=True, help="a new or empty folder for the reference")
    add("--inner", action="store_true", help="also write the output of every module inside a layer")
    add("--inner-only", metavar="GLOB", action="append", help="only of these, such as 'self_attn.*'; can be repeated")
    add("--caches", action="store_true", help="also write each layer's keys and values")
    add("--sequence", metavar="N", type=int, help="which prompt of the run (default: the last)")
    add("--earlier-tokens", metavar="IDS", type=_token_list, help="the tokens before a run that was switched on late")
    add("--describe", metavar="FILE", help="the TOML file for the run's raw dumps (default: its describe.toml)")
    add("--llmdump", metavar="PATH", default="llmdump", help="the tool that reads recordings (default: from PATH)")
    return parser


def _show_progress(steps: Sequence[Step]) -> Iterator[Step]:
    for done, step in enumerate(steps):
        print(f"step {done + 1} of {len(steps)}", end="\r", file=sys.stderr, flush=True)
        yield step
    print("\x1b[K", end="", file=sys.stderr, flush=True)


def _run(arguments: argparse.Namespace) -> None:
    # Whatever can be refused is, before the model takes its time to load.
    require_unused(arguments.out)
    steps = read_steps(
        arguments.run,
        sequence=arguments.sequence,
        earlier_tokens=arguments.earlier_tokens,
        description=arguments.describe,
        tool=arguments.llmdump,
    )
    globs = arguments.inner_only
    write_reference(
        load_model(arguments.model),
        steps,
        arguments.out,
        inner=(lambda path: any(fnmatchcase(path, glob) for glob in globs)) if globs else arguments.inner,
        caches=arguments.caches,
        progress=_show_progress if sys.stderr.isatty() else iter,
    )
    lengths = [len(step.tokens) for step in steps if step.number is not None]
    print(f"Wrote {arguments.out} (steps: {len(lengths)}, tokens: {sum(lengths)})")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    logging.basicConfig(format=f"{PROGRAM}: %(message)s")
    try:
        _run(arguments)
    except (LlmdumpError, OSError) as error:
        print(f"{PROGRAM}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
