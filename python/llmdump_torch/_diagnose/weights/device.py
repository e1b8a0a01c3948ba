"""The weights that a device loaded, fitted to the original's parameters."""

from abc import abstractmethod
from pathlib import Path

import torch

from ..._errors import LlmdumpError
from ..original import Checkpoint, Original, Weights
from .gguf_file import GgufFile
from .layout import ARCHITECTURES, Converter, Layout

Shape = tuple[int, ...]


class OtherModelError(LlmdumpError):
    """The weights can be read, and are not the original's."""


class DeviceWeights(Weights):
    """A file may pad the vocabulary, or leave the original's padding out. Its rows are made the original's."""

    # Whether it says that it was quantized with an importance matrix.
    has_importance = False

    def __init__(self, path: Path, original: Original) -> None:
        self.name = str(path)
        self.original = original

    @abstractmethod
    def layout(self, parameter: str) -> Layout:
        """With no names if the file does not hold it."""

    @abstractmethod
    def stored(self, parameter: str, part: int = 0, rows: slice = slice(None)) -> torch.Tensor:
        """One of its parts as the file holds it. `rows` is for parameters whose layout keeps the first axis."""

    @abstractmethod
    def keys_of(self, parameter: str) -> tuple[str, ...]:
        """Its names in the file. Tied parameters have the same."""

    @abstractmethod
    def stored_shapes(self, parameter: str) -> list[Shape]: ...

    @abstractmethod
    def stored_types(self, parameter: str) -> list[str]: ...

    def type_of(self, parameter: str) -> str:
        return next(iter(self.stored_types(parameter)), "F32")

    def tensor(self, parameter: str) -> torch.Tensor:
        if self._has_token_rows(parameter):
            return self._row_range(parameter, slice(None))
        layout = self.layout(parameter)
        if not layout.names:
            values = self.original.tensor(parameter)
            return values.zero_() if parameter.endswith(".bias") else values
        return layout.restore([self.stored(parameter, part) for part in range(len(layout.names))])

    def _row_range(self, parameter: str, rows: slice) -> torch.Tensor:
        if not self._has_token_rows(parameter):
            layout = self.layout(parameter)
            is_as_stored = len(layout.names) == 1 and layout == Layout(layout.names)
            return self.stored(parameter, rows=rows) if is_as_stored else self.tensor(parameter)[rows]
        start, stop, _ = rows.indices(self.original.shape_of(parameter)[0])
        values = self.stored(parameter, rows=slice(start, stop))
        if start + len(values) < stop:
            return torch.cat([values, self.original.rows(parameter, slice(start + len(values), stop))])
        return values

    def _has_token_rows(self, parameter: str) -> bool:
        return parameter in self.original.vocabulary_parameters or parameter.endswith("embed_tokens_per_layer.weight")

    def refuse(self, difference: str) -> OtherModelError:
        return OtherModelError(
            f"{self.name} is not made from {self.original.name}: {difference}. "
            "Give the model that these weights were converted from"
        )

    def _check_shapes(self) -> None:
        for parameter in self.original.parameter_names:
            layout = self.layout(parameter)
            wanted = layout.store(torch.empty(self.original.shape_of(parameter), device="meta"))
            for name, shape, part in zip(layout.names, self.stored_shapes(parameter), wanted, strict=False):
                if self._has_token_rows(parameter) and shape[1:] == part.shape[1:]:
                    self._check_vocabulary(parameter, shape[0], len(part))
                elif shape != part.shape:
                    raise self.refuse(f"its {name} is {list(shape)}, and the model's is {list(part.shape)}")

    def _check_vocabulary(self, parameter: str, count: int, wanted: int) -> None:
        if count == wanted or (count > wanted and not self.stored(parameter, rows=slice(wanted, count)).any()):
            return
        if self.original.tokenizer is None or not self.original.tokenizer.vocab_size <= count < wanted:
            raise self.refuse(f"its vocabulary has {count:,} tokens, and the model's has {wanted:,}")


class GgufWeights(DeviceWeights):
    def __init__(self, path: Path, original: Original) -> None:
        super().__init__(path, original)
        self.file = GgufFile(path)
        self.has_importance = any(key.startswith("quantize.imatrix.") for key in self.file.settings)
        if self.file.architecture not in ARCHITECTURES:
            raise LlmdumpError(
                f"{path} has the unknown architecture {self.file.architecture}; "
                "try `pip install --upgrade gguf`, or leave out --weights"
            )
        if (count := self.file.setting("block_count")) != len(original.layers):
            raise self.refuse(f"it has {count} layers, and the model has {len(original.layers)}")
        converter = Converter(original, ARCHITECTURES[self.file.architecture], self.file.tensors)
        self._layouts = {}
        # Vectors that GGUF has a name for and the file lacks, with that name.
        self.missing: dict[str, str] = {}
        for parameter in original.parameter_names:
            layout = converter.layout(parameter)
            if layout and all(name in self.file.tensors for name in layout.names):
                self._layouts[parameter] = layout
            elif len(original.shape_of(parameter)) > 1:
                raise self.refuse(f"it is a {self.file.architecture} model with no tensor for {parameter}")
            elif layout:
                self.missing[parameter] = layout.names[0]
        self._check_shapes()

    def layout(self, parameter: str) -> Layout:
        return self._layouts.get(parameter, Layout(()))

    def stored(self, parameter: str, part: int = 0, rows: slice = slice(None)) -> torch.Tensor:
        layout = self.layout(parameter)
        tensor = self.file.tensors[layout.names[part]]
        if layout.expert is not None:
            return tensor.read(slice(layout.expert, layout.expert + 1))[0][rows]
        return tensor.read().view(self.stored_shapes(parameter)[part]) if rows == slice(None) else tensor.read(rows)

    def keys_of(self, parameter: str) -> tuple[str, ...]:
        return self.layout(parameter).names

    def stored_shapes(self, parameter: str) -> list[Shape]:
        layout = self.layout(parameter)
        shapes = [self.file.tensors[name].shape for name in layout.names]
        if layout.expert is not None:
            return [shape[1:] if layout.expert < shape[0] else shape for shape in shapes]
        # GGUF may drop or add axes of size 1.
        wanted = self.original.shape_of(parameter)
        is_same = [[size for size in shape if size != 1] == [size for size in wanted if size != 1] for shape in shapes]
        return [wanted] if is_same == [True] and not layout.is_transposed else shapes

    def stored_types(self, parameter: str) -> list[str]:
        return [self.file.tensors[name].type for name in self.layout(parameter).names]


class FolderWeights(DeviceWeights):
    """Safetensors under Transformers' names, as a toolchain saves them after it has rounded them."""

    def __init__(self, path: Path, original: Original) -> None:
        super().__init__(path, original)
        self._checkpoint = Checkpoint(path, original.model, original.parameter_names)
        extra_layer = f".{original.name_of(original.layers).rpartition('.')[2]}.{len(original.layers)}."
        if self._checkpoint.count_keys(extra_layer) > original.count_keys(extra_layer):
            raise self.refuse(f"it has more than the model's {len(original.layers)} layers")
        self._check_shapes()

    def layout(self, parameter: str) -> Layout:
        return Layout((parameter,))

    def stored(self, parameter: str, part: int = 0, rows: slice = slice(None)) -> torch.Tensor:
        return self._checkpoint.tensor(parameter) if rows == slice(None) else self._checkpoint.rows(parameter, rows)

    def keys_of(self, parameter: str) -> tuple[str, ...]:
        return tuple(self._checkpoint.keys_of(parameter))

    def stored_shapes(self, parameter: str) -> list[Shape]:
        return [self._checkpoint.shape_of(parameter)]

    def stored_types(self, parameter: str) -> list[str]:
        return [self._checkpoint.type_of(parameter)]
