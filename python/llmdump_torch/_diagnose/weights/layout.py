"""What llama.cpp's converter does to a parameter, besides rounding it."""

import re
from collections.abc import Container
from dataclasses import dataclass

import gguf
import torch

from ..original import Original, f32_empty

ARCHITECTURES = {name: architecture for architecture, name in gguf.MODEL_ARCH_NAMES.items()}
# ggml rotates neighbouring channels in these, and Transformers the two halves of a head.
_REORDERS_Q_AND_K = {"llama", "granite", "granitemoe", "smollm3", "mistral3", "arcee", "olmo"}
# Transformers multiplies by 1 + weight in their norms, and ggml by the weight.
_ADDS_ONE_TO_NORMS = {"gemma", "gemma2", "gemma3"}
_CHANGES_NEITHER = {"gpt2", "phi2", "phi3", "gemma3n", "gemma4", "olmo2", "stablelm", "starcoder2", "lfm2"}
_CHANGES_NEITHER |= {"qwen2", "qwen2moe", "qwen3", "qwen3moe", "qwen3vl"}
KNOWN_ARCHITECTURES = _REORDERS_Q_AND_K | _ADDS_ONE_TO_NORMS | _CHANGES_NEITHER

# The `gguf` package knows these by their names in checkpoints, which Transformers' modules no longer have.
_RENAMED = {
    r"experts\.gate_up_proj|moe\.input_linear\.weight": ["ffn_gate_up_exps.weight"],
    r"experts\.down_proj|moe\.output_linear\.weight": ["ffn_down_exps.weight"],
    r"experts\.(\d+)\.(?:w1|gate_proj)\.weight": ["ffn_gate_exps.weight"],
    r"experts\.(\d+)\.(?:w3|up_proj)\.weight": ["ffn_up_exps.weight"],
    r"experts\.(\d+)\.(?:w2|down_proj)\.weight": ["ffn_down_exps.weight"],
    r"(?:mlp|moe)\.(?:gate|router)\.weight": ["ffn_gate_inp.weight"],
    r"shared_mlp\.input_linear\.weight": ["ffn_gate_shexp.weight", "ffn_up_shexp.weight"],
    r"router\.scale": ["ffn_gate_inp.scale"],
    r"router\.per_expert_scale": ["ffn_down_exps.scale"],
    r"altup_projections\.(\d+)\.weight": ["altup_proj.weight"],
    r"altup_unembed_projections\.(\d+)\.weight": ["altup_unembd_proj.weight"],
}


def interleave(values: torch.Tensor, heads: int) -> torch.Tensor:
    """From Transformers' order of a head's rows to ggml's."""
    return torch.unflatten(values, 0, (heads, 2, -1)).transpose(1, 2).reshape(values.shape)


def deinterleave(values: torch.Tensor, heads: int) -> torch.Tensor:
    return torch.unflatten(values, 0, (heads, -1, 2)).transpose(1, 2).reshape(values.shape)


def rotary_heads(original: Original, parameter: str) -> int:
    """The number of heads, if its rows are queries or keys, and otherwise 0."""
    owner = parameter.rpartition(".")[0]
    if not owner.endswith((".q_proj", ".k_proj")):
        return 0
    head_dim = getattr(original.model.get_submodule(owner.rpartition(".")[0]), "head_dim", 0)
    return original.shape_of(parameter)[0] // head_dim if head_dim and head_dim % 2 == 0 else 0


@dataclass(frozen=True)
class Layout:
    # Several if the converter cuts the rows into equal parts.
    names: tuple[str, ...]
    # Its place in a stack, such as of experts, whose members Transformers keeps apart.
    expert: int | None = None
    is_transposed: bool = False
    interleaved_heads: int = 0
    added: float = 0.0

    def store(self, values: torch.Tensor) -> list[torch.Tensor]:
        if self.is_transposed:
            values = values.T
        if self.interleaved_heads:
            values = interleave(values, self.interleaved_heads)
        if self.added:
            values = values + self.added
        return list(values.chunk(len(self.names), -2)) if len(self.names) > 1 else [values]

    def restore(self, parts: list[torch.Tensor]) -> torch.Tensor:
        values = parts[0]
        if len(parts) > 1:
            *outer, rows, columns = values.shape
            values = torch.cat(parts, -2, out=f32_empty([*outer, rows * len(parts), columns]))
        if self.added:
            values = values - self.added
        if self.interleaved_heads:
            values = deinterleave(values, self.interleaved_heads)
        return values.T if self.is_transposed else values


class Converter:
    def __init__(self, original: Original, architecture: gguf.MODEL_ARCH, stored: Container[str]) -> None:
        self._original = original
        self._architecture = gguf.MODEL_ARCH_NAMES[architecture]
        self._names = gguf.get_tensor_name_map(architecture, len(original.layers))
        self._stored = stored

    def layout(self, parameter: str) -> Layout | None:
        """None if GGUF has no name for it. The file may still lack the names given."""
        layer = self._original.layer_of(parameter)
        for pattern, suffixes in _RENAMED.items():
            if found := re.search(rf"(?:{pattern})$", parameter):
                names = [suffix if layer is None else f"blk.{layer}.{suffix}" for suffix in suffixes]
                if "gate_up" in names[0] and names[0] not in self._stored:
                    names = [names[0].replace("gate_up", part) for part in ("gate", "up")]
                return Layout(tuple(names), expert=int(found[1]) if found.groups() else None)
        name = self._name(parameter)
        if name is None:
            return None
        return Layout(
            (name,),
            is_transposed=self._original.is_transposed(parameter),
            interleaved_heads=rotary_heads(self._original, parameter) if self._architecture in _REORDERS_Q_AND_K else 0,
            added=float(self._architecture in _ADDS_ONE_TO_NORMS and parameter.endswith("norm.weight")),
        )

    def _name(self, parameter: str) -> str | None:
        if parameter == self._original.vocabulary_parameters[1]:
            # Without a head of its own, llama.cpp uses the embeddings.
            return "output.weight" if "output.weight" in self._stored else "token_embd.weight"
        within = parameter.removeprefix(f"{self._original.name_of(self._original.decoder)}.")
        for candidate in (f"model.{within}", parameter, within, *self._original.keys_of(parameter)):
            if name := self._names.get_name(candidate, try_suffixes=(".weight", ".bias")):
                return name if name.endswith((".weight", ".bias")) or name in self._stored else f"{name}.weight"
        return None
