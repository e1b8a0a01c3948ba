"""The model as it should be. No code that comes with it is run, and nothing is unpickled."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from huggingface_hub.errors import LocalEntryNotFoundError
from torch import nn

from ..._errors import LlmdumpError
from .checkpoint import Checkpoint
from .download import VOCABULARY_FILES, download
from .skeleton import build_skeleton, find_decoder
from .source import FLOAT_TYPES, Weights, f32_copy, f32_empty

__all__ = ["FLOAT_TYPES", "Checkpoint", "Original", "Weights", "f32_copy", "f32_empty"]


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _find_folder(name: str) -> Path:
    if not name:
        raise LlmdumpError("the model's name is empty; give a Hugging Face name or a folder")
    if Path(name).is_dir():
        return Path(name)
    if Path(name).is_file():
        raise LlmdumpError(
            f"{name} is a file; give the Hugging Face name or folder of the model that it was made from, "
            "and the file as --weights"
        )
    if name.startswith((".", "/")):
        raise LlmdumpError(f"the model folder {name} does not exist")
    try:
        return download(name)
    except LocalEntryNotFoundError as error:
        raise LlmdumpError(
            f"{name} is not on this machine, and Hugging Face cannot be reached; "
            "go online, or give the folder of a copy"
        ) from error
    except Exception as error:  # The hub and its HTTP client raise types of their own.
        raise LlmdumpError(
            f"cannot download {name} ({_first_line(error)}); check the name, log in if the model is gated, "
            "or give the folder of a copy"
        ) from error


class Original(Checkpoint):
    """A model's structure, with no weights in memory until `loaded` brings those of one module."""

    def __init__(self, name: str | os.PathLike[str]) -> None:
        name = os.fspath(name)
        self.folder = _find_folder(name)
        if not (self.folder / "config.json").is_file():
            raise LlmdumpError(f"{name} has no config.json; give the model in Transformers' format")
        try:
            self.model = build_skeleton(self.folder)
            self.decoder, self.layers = find_decoder(self.model)
        except Exception as error:  # Each config class raises what it likes.
            if "trust_remote_code" in str(error):
                raise LlmdumpError(
                    f"{name} needs code of its own, which is never run; try `pip install --upgrade transformers`"
                ) from error
            raise LlmdumpError(f"cannot use the model {name}: {_first_line(error)}") from error
        self.config = self.model.config.get_text_config()
        self.embeddings: nn.Module = self.model.get_input_embeddings()
        self.head: nn.Module = self.model.get_output_embeddings()
        self._names = {module: name for name, module in self.model.named_modules()}
        self._shapes = {
            f"{self.name_of(module)}.{name}".lstrip("."): tuple(value.shape)
            for module in (self.decoder, self.head)
            for name, value in module.state_dict().items()
        }
        # Those of the text decoder and the head, with the buffers that a checkpoint stores.
        self.parameter_names = list(self._shapes)
        super().__init__(self.folder, self.model, self.parameter_names)
        self.name = name
        for parameter, shape in self._shapes.items():
            if (stored := super().shape_of(parameter)) != shape:
                raise LlmdumpError(
                    f"{name} holds {parameter} as {list(stored)}, and its config.json asks for {list(shape)}; "
                    "give a folder whose files belong together"
                )

    @cached_property
    def tokenizer(self) -> Any:
        """None if the model comes without one."""
        if not any((self.folder / name).is_file() for name in VOCABULARY_FILES):
            return None
        try:
            return transformers.AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
        except Exception as error:  # The tokenizers library raises plain exceptions.
            raise LlmdumpError(f"cannot load the tokenizer of {self.name}: {_first_line(error)}") from error

    @cached_property
    def saved_tokenizer(self) -> Any:
        """tokenizer.json as it stands, or None. Transformers 5 replaces some of its rules with those of a class."""
        path = self.folder / "tokenizer.json"
        if not path.is_file():
            return None
        tokenizer = tokenizers.Tokenizer.from_file(str(path))
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    @property
    def vocabulary_parameters(self) -> tuple[str, str]:
        """The embeddings and the head, which have a row for each token."""
        return f"{self.name_of(self.embeddings)}.weight", f"{self.name_of(self.head)}.weight"

    def name_of(self, module: nn.Module) -> str:
        name: str = self._names[module]
        return name

    def shape_of(self, parameter: str) -> tuple[int, ...]:
        return self._shapes[parameter]

    def layer_of(self, parameter: str) -> int | None:
        found = re.match(rf"{re.escape(self.name_of(self.layers))}\.(\d+)\.", parameter)
        return int(found[1]) if found else None

    def is_transposed(self, parameter: str) -> bool:
        """GPT-2 keeps a matrix as [input, output], and everything else as [output, input]."""
        owner, _, attribute = parameter.rpartition(".")
        return attribute == "weight" and type(self.model.get_submodule(owner)).__name__ == "Conv1D"

    @contextmanager
    def loaded(
        self, module: nn.Module, weights: Weights | None = None, device: torch.device | str | None = None
    ) -> Iterator[None]:
        """Gives `module` its parameters from `weights`, or the original's, and takes them away afterwards."""
        replaced = []
        try:
            for owner in module.modules():
                for attribute, old in [*owner._parameters.items(), *owner._buffers.items()]:
                    if old is None:
                        continue
                    name = f"{self.name_of(owner)}.{attribute}".lstrip(".")
                    new = ((weights or self).tensor(name) if name in self._shapes else old).to(device, old.dtype)
                    replaced.append((owner, attribute, old))
                    is_parameter = attribute in owner._parameters
                    setattr(owner, attribute, nn.Parameter(new, requires_grad=False) if is_parameter else new)
            yield
        finally:
            for owner, attribute, old in replaced:
                setattr(owner, attribute, old)
