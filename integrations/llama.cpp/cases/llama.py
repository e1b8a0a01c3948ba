"""Makes GGUF files, and runs them in llama.cpp with dumping on."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
SCRIPTS = HERE.parent / "scripts"
MODELS = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
    "granite": "ibm-granite/granite-3.1-1b-a400m-instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
# `imatrix` is Q4_K_M, made with an importance matrix.
PRECISIONS = ("f16", "q8_0", "q4_0", "q4_k_m", "imatrix")


def call(*command: str | Path, variables: Mapping[str, str] = {}) -> None:
    environment = {key: value for key, value in os.environ.items() if not key.startswith("LLMDUMP_")}
    done = subprocess.run(
        command, env={**environment, **variables}, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr.decode(errors='replace')[-2000:]}")


@dataclass(frozen=True)
class Llama:
    prefix: Path
    build: Path
    models: Path

    def gguf(self, model: str, precision: str) -> Path:
        """Makes the file if it is missing."""
        path = self.models / f"{model}-{precision}.gguf"
        if path.exists():
            return path
        self.models.mkdir(parents=True, exist_ok=True)
        if precision == "f16":
            call(sys.executable, SCRIPTS / "convert.py", MODELS[model], path)
            return path
        with self._staged(path) as partial:
            has_importance = precision == "imatrix"
            self.quantize(model, "q4_k_m" if has_importance else precision, partial, has_importance=has_importance)
        return path

    def quantize(self, model: str, mix: str, path: Path, *, has_importance: bool) -> None:
        options: list[str | Path] = ["--imatrix", self._importance(model)] if has_importance else []
        call(self.prefix / "bin/llama-quantize", *options, self.gguf(model, "f16"), path, mix, "1")

    def _importance(self, model: str) -> Path:
        path = self.models / f"{model}-importance.gguf"
        if not path.exists():
            source = self.gguf(model, "f16")
            text: list[str | Path] = ["-f", HERE / "calibration.txt", "-c", "256", "-t", "1", "--no-ppl"]
            with self._staged(path) as partial:
                call(self.prefix / "bin/llama-imatrix", "-m", source, *text, "-o", partial)
        return path

    @contextmanager
    def _staged(self, path: Path) -> Iterator[Path]:
        """Other scripts share the folder, and must never find half a file."""
        with tempfile.TemporaryDirectory(dir=self.models) as scratch:
            yield (partial := Path(scratch, path.name))
            partial.replace(path)

    def run(self, gguf: Path, folder: Path, options: list[str], settings: Mapping[str, str] = {}) -> None:
        variables = {"LLMDUMP_LEVEL": "1", "LLMDUMP_DIR": str(folder), **settings}
        call(self.build / "llmdump-llama", gguf, "--threads", "1", *options, variables=variables)

    def run_stock(self, gguf: Path, folder: Path, options: list[str], settings: Mapping[str, str] = {}) -> None:
        """llama.cpp's own `llama-completion`."""
        preload = str(self.build / "libllmdump-preload.so")
        variables = {"LLMDUMP_LEVEL": "1", "LLMDUMP_DIR": str(folder), "LD_PRELOAD": preload, **settings}
        call(self.prefix / "bin/llama-completion", "-m", gguf, "-t", "1", "-no-cnv", *options, variables=variables)


def absolute(path: str) -> Path:
    return Path(path).absolute()


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=absolute, help="a new folder")
    parser.add_argument("--prefix", type=absolute, required=True, help="where llama.cpp is installed")
    parser.add_argument("--build", type=absolute, required=True, help="holds llmdump-llama")
    parser.add_argument("--models", type=absolute, required=True, help="keeps the GGUF files")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def start(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, Llama]:
    arguments = parser.parse_args()
    try:
        arguments.out.mkdir(parents=True)
    except OSError as error:
        parser.error(f"cannot make {arguments.out}: {error.strerror}")
    return arguments, Llama(arguments.prefix, arguments.build, arguments.models)
