"""An ONNX model from GenAI's builder, or one whose nodes have the names of Transformers' modules."""

import re
from pathlib import Path

import torch

from ..original import Original
from .device import DeviceWeights, Shape
from .layout import Layout
from .onnx_file import OnnxFile, OnnxTensor, narrowed

# From Transformers' names to those of GenAI's builder. Each is tried on the name as the earlier ones left it.
_RENAMED = {
    r"\.self_attn\.": ".attn.",
    r"\.attn\.dense\.": ".attn.o_proj.",
    r"\.([qk]_norm)\.": r".\1.layernorm.",
    r"^model\.(?:norm|final_layernorm)\.": "model.layers.{layers}.final_norm_layernorm.",
}
_FUSED = {"qkv_proj": ("q_proj", "k_proj", "v_proj"), "gate_up_proj": ("gate_proj", "up_proj")}
# Transformers multiplies by 1 + weight in their norms, and ONNX's operators by the weight.
_ADDS_ONE_TO_NORMS = {"gemma", "gemma2", "gemma3_text"}


class OnnxWeights(DeviceWeights):
    def __init__(self, path: Path, original: Original) -> None:
        super().__init__(path, original)
        self._file = OnnxFile(path)
        layers = {found[1] for name in self._file.tensors if (found := re.search(r"layers\.(\d+)\.\w*attn\.", name))}
        if layers and len(layers) != len(original.layers):
            raise self.refuse(f"it has {len(layers)} layers, and the model has {len(original.layers)}")
        self._parts = {parameter: self._find(parameter) for parameter in original.parameter_names}
        for parameter, parts in self._parts.items():
            if not parts and len(original.shape_of(parameter)) > 1:
                raise self.refuse(f"no MatMul, MatMulNBits or Gather in it is named after {parameter}")
        self._check_shapes()

    def _find(self, parameter: str) -> list[OnnxTensor]:
        if tensor := self._named(parameter):
            width = self.original.shape_of(parameter)[-1]
            is_table = parameter == self.original.vocabulary_parameters[0] and tensor.type.startswith("INT")
            is_padded = is_table and 0 < tensor.shape[1] - width < int(tensor.type.partition("_")[2])
            return [narrowed(tensor, width) if is_padded else tensor]
        for whole, members in _FUSED.items():
            # The original has them apart and the file as one, or the other way round.
            for index, member in enumerate(members):
                if f".{member}." in parameter and (tensor := self._named(parameter.replace(member, whole))):
                    counts = [self.original.shape_of(parameter.replace(member, each))[0] for each in members]
                    is_right = sum(counts) == tensor.shape[0]
                    return [tensor.part(sum(counts[:index]), counts[index]) if is_right else tensor]
            parts = [self._named(parameter.replace(whole, member)) for member in members]
            if f".{whole}." in parameter and all(parts):
                return [part for part in parts if part]
        return []

    def _named(self, parameter: str) -> OnnxTensor | None:
        name = re.sub(rf"^{re.escape(self.original.name_of(self.original.decoder))}\.", "model.", parameter)
        names = [parameter, name]
        for pattern, replacement in _RENAMED.items():
            names.append(re.sub(pattern, replacement.format(layers=len(self.original.layers)), names[-1]))
        return next((self._file.tensors[name] for name in names if name in self._file.tensors), None)

    def layout(self, parameter: str) -> Layout:
        names = self.keys_of(parameter)
        is_scale = parameter.endswith("norm.weight") and not self._file.norm_scales.isdisjoint(names)
        return Layout(names, added=float(is_scale and self.original.config.model_type in _ADDS_ONE_TO_NORMS))

    def tensor(self, parameter: str) -> torch.Tensor:
        """A bias that was not found may be there under another name, so it is not taken for zero."""
        return super().tensor(parameter) if self._parts[parameter] else self.original.tensor(parameter)

    def stored(self, parameter: str, part: int = 0, rows: slice = slice(None)) -> torch.Tensor:
        return self._parts[parameter][part].read(rows)

    def keys_of(self, parameter: str) -> tuple[str, ...]:
        return tuple(part.name for part in self._parts[parameter])

    def stored_shapes(self, parameter: str) -> list[Shape]:
        return [part.shape for part in self._parts[parameter]]

    def stored_types(self, parameter: str) -> list[str]:
        return [part.type for part in self._parts[parameter]]
