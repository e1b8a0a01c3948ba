"""A folder of safetensors, read through the renamings and merges that Transformers applies when it loads one."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from ..._errors import LlmdumpError
from .skeleton import IS_TRANSFORMERS_4
from .source import FLOAT_TYPES, Weights, f32_copy

_NOTHING = ("", torch.empty(0))


@dataclass(frozen=True)
class _Entry:
    file: Path
    type: str
    shape: tuple[int, ...]


@dataclass
class _Recipe:
    """The keys that make a parameter, each with the converter's pattern that it matched."""

    target: str
    converter: Any = None
    sources: list[tuple[str, str | None]] = field(default_factory=list)


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with safe_open(file, "pt") as source:
            yield source
    except (OSError, SafetensorError) as error:
        raise LlmdumpError(f"{file} is missing, cut short or damaged ({error}); copy it again") from error


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    index = path / "model.safetensors.index.json"
    if (path / "model.safetensors").is_file():
        return [path / "model.safetensors"]
    if index.is_file():
        try:
            return [path / name for name in sorted(set(json.loads(index.read_bytes())["weight_map"].values()))]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise LlmdumpError(f"{index} is not an index of safetensors files: {error}") from error
    if files := sorted(path.glob("[!.]*.safetensors")):
        return files
    raise LlmdumpError(f"{path} has no .safetensors file; pickled weights are never loaded, so save it as safetensors")


def _recipes_of_version_4(model: Any, keys: list[str], names: dict[str, Any]) -> dict[str, _Recipe]:
    recipes = {}
    for key, renamed in model._get_key_renaming_mapping(keys, model._checkpoint_conversion_mapping).items():
        for name in (renamed, key, f"{model.base_model_prefix}.{renamed}"):
            if name in names:
                recipes[name] = _Recipe(name, sources=[(key, None)])
                break
    return recipes


def _recipes(model: Any, keys: list[str], names: dict[str, Any]) -> dict[str, _Recipe]:
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightConverter, WeightRenaming, dot_natural_key, rename_source_key

    transforms = get_model_conversion_mapping(model)
    renamings = [transform for transform in transforms if isinstance(transform, WeightRenaming)]
    converters = [transform for transform in transforms if isinstance(transform, WeightConverter)]
    by_pattern = {pattern: converter for converter in converters for pattern in converter.source_patterns}
    recipes: dict[str, _Recipe] = {}
    # In natural order, expert 10 is stacked after expert 9.
    for key in sorted(keys, key=dot_natural_key):
        name, pattern = rename_source_key(key, renamings, converters, model.base_model_prefix, names)
        if name not in names and key in names:
            name, pattern = key, None
        if name in names:
            converter = by_pattern[pattern] if pattern else None
            recipe = recipes.setdefault(name, _Recipe(name, converter))
            recipe.sources.append((key, pattern))
            for target in converter.target_patterns[1:] if converter else []:
                recipes[name.replace(recipe.converter.target_patterns[0], target)] = recipe
    return recipes


class Checkpoint(Weights):
    def __init__(self, path: Path, model: Any, parameters: list[str]) -> None:
        self.name = str(path)
        self._model = model
        # A stack of experts is kept until its last has been asked for, rather than merged again for each.
        self._converted = _NOTHING
        self._entries: dict[str, _Entry] = {}
        for file in _files(path):
            with _opened(file) as source:
                for key in source.keys():  # noqa: SIM118  (not a dict)
                    view = source.get_slice(key)
                    self._entries[key] = _Entry(file, view.get_dtype(), tuple(view.get_shape()))
        state = model.state_dict(keep_vars=True)
        self._recipes = (_recipes_of_version_4 if IS_TRANSFORMERS_4 else _recipes)(model, list(self._entries), state)
        self._share_tied(state)
        self._validate({name: state[name] for name in parameters})

    def _share_tied(self, state: dict[str, torch.Tensor]) -> None:
        tied = defaultdict(list)
        for name, parameter in state.items():
            tied[id(parameter)].append(name)
        for names in tied.values():
            for stored in [name for name in names if name in self._recipes][:1]:
                for name in names:
                    self._recipes.setdefault(name, self._recipes[stored])

    def _validate(self, parameters: dict[str, torch.Tensor]) -> None:
        for name, parameter in parameters.items():
            if name not in self._recipes:
                packed = [key for key in self._entries if re.search(r"\.(qweight|weight_packed)$", key)]
                raise LlmdumpError(
                    f"{self.name} holds packed weights, such as {packed[0]}; save them dequantized, as floats"
                    if packed
                    else f"{self.name} lacks {name}; it is incomplete, or of another model"
                )
            if parameter.is_floating_point() and self.type_of(name) not in FLOAT_TYPES:
                raise LlmdumpError(
                    f"{self.name} holds {name} as {self.type_of(name)}, which cannot be decoded without its scales; "
                    "save the weights dequantized, as floats"
                )

    def keys_of(self, parameter: str) -> list[str]:
        """Its names in the files."""
        return [key for key, _ in self._recipes[parameter].sources]

    def count_keys(self, part: str) -> int:
        return sum(part in f".{key}" for key in self._entries)

    def shape_of(self, parameter: str) -> tuple[int, ...]:
        if self._recipes[parameter].converter is None:
            return self._entries[self.keys_of(parameter)[0]].shape
        return tuple(self._convert(parameter, lambda key: torch.empty(self._entries[key].shape, device="meta")).shape)

    def type_of(self, parameter: str) -> str:
        return self._entries[self.keys_of(parameter)[0]].type

    def tensor(self, parameter: str) -> torch.Tensor:
        if self._recipes[parameter].converter is None:
            return self._read(self.keys_of(parameter)[0])
        return self._convert(parameter, self._read)

    def _row_range(self, parameter: str, rows: slice) -> torch.Tensor:
        if self._recipes[parameter].converter is None:
            return self._read(self.keys_of(parameter)[0], rows)
        if self._converted[0] != parameter:
            self._converted = parameter, self.tensor(parameter)
        values = self._converted[1][rows].clone()
        if rows.indices(len(self._converted[1]))[1] == len(self._converted[1]):
            self._converted = _NOTHING
        return values

    def _read(self, key: str, rows: slice | None = None) -> torch.Tensor:
        # A copy, and the file closed again: pages that stay mapped count as memory in use.
        with _opened(self._entries[key].file) as source:
            mapped: torch.Tensor = source.get_tensor(key)
            return f32_copy(mapped if rows is None else mapped[rows])

    def _convert(self, parameter: str, read: Any) -> torch.Tensor:
        recipe = self._recipes[parameter]
        converter = deepcopy(recipe.converter)
        for key, pattern in recipe.sources:
            converter.add_tensor(recipe.target, key, pattern, partial(read, key))
        try:
            made = converter.convert(recipe.target, model=self._model, config=self._model.config)
        except (RuntimeError, ValueError) as error:
            raise LlmdumpError(f"the parts of {parameter} in {self.name} do not fit together: {error}") from error
        value = made.get(parameter, made[recipe.target])
        tensor: torch.Tensor = value[0] if isinstance(value, list) else value
        return tensor.contiguous()
