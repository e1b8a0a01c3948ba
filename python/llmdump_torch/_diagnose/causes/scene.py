"""What the experiments are made from: a layer's parts, its right tensors, and where the run differs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from ..original import Original, Weights
from ..outputs import first_tensor
from ..replay.attention import Attention
from ..replay.decoder import Call
from ..replay.span import Change
from ..replay.timeline import Timeline
from .experiment import Part


def child(module: nn.Module | None, *names: str) -> Any:
    children = dict(module.named_children()) if module else {}
    return next((children[name] for name in names if name in children), None)


def matrix(module: Any) -> Tensor:
    """The weights as a view with one row for each output."""
    weight: Tensor = module.weight.data
    return weight.T if isinstance(module, Conv1D) else weight


class Parts:
    """A layer's modules, by the names that Transformers gives them. One that the layer lacks is None."""

    def __init__(self, layer: nn.Module) -> None:
        self.layer = layer
        self.names = {module: name for name, module in layer.named_modules()}
        self.attention = child(layer, "self_attn", "attn", "attention", "self_attention")
        self.attention_out = child(self.attention, "o_proj", "c_proj", "out_proj", "dense")
        self.mlp = child(layer, "mlp", "block_sparse_moe", "feed_forward")
        self.gate = child(self.mlp, "gate_proj", "w1")
        self.up = child(self.mlp, "up_proj", "w3")
        self.down = child(self.mlp, "down_proj", "c_proj", "fc2", "w2", "dense_4h_to_h")
        self.router = child(self.mlp, "router", "gate") or child(layer, "router")
        # The modules whose outputs are added to the residual stream.
        last_norm = child(layer, "post_feedforward_layernorm")
        self.attention_end = child(layer, "post_attention_layernorm") if last_norm else self.attention
        self.mlp_end = last_norm or self.mlp
        before_mlp = () if last_norm else ("post_attention_layernorm", "ln_2", "ffn_norm")
        self.mlp_start = child(layer, "pre_feedforward_layernorm", *before_mlp) or (last_norm and self.mlp)
        self.norms: list[Any] = [each for each in self.names if type(each).__name__.endswith("Norm")]
        self.activations = [
            each for each, name in self.names.items() if name.endswith((".act_fn", ".act", ".activation", "ation_fn"))
        ]
        self.matrices: list[Any] = [
            each for each, name in self.names.items() if isinstance(each, nn.Linear | Conv1D) and "experts." not in name
        ]

    def name(self, module: nn.Module) -> str:
        return f"`{self.names[module]}`"

    def part_of(self, module: nn.Module) -> Part | None:
        if module in (self.mlp_start, self.mlp_end) or (self.mlp and module in self.mlp.modules()):
            return "mlp"
        is_inside = self.attention and module in self.attention.modules()
        is_around = self.mlp_start and module in (self.attention_end, child(self.layer, "input_layernorm", "ln_1"))
        return "attention" if is_inside or is_around else None


@dataclass
class Recording(Change):
    """One layer's right tensors. Inputs and outputs have a row for each slot."""

    slot_count: int
    inputs: dict[nn.Module, Tensor] = field(default_factory=dict)
    outputs: dict[nn.Module, Tensor] = field(default_factory=dict)
    call: Call = field(default_factory=lambda: Call([], {}))
    # None for a model that computes attention in its own way.
    attended: Attention | None = None

    @contextmanager
    def layer(self, index: int, module: nn.Module, call: Call) -> Iterator[None]:
        self.call = call
        with ExitStack() as hooks:
            for name, inner in module.named_modules():
                if "experts." not in name:
                    hooks.enter_context(inner.register_forward_hook(self._record))
            yield

    def _record(self, module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
        for kept, tensor in ((self.inputs, args[0] if args else None), (self.outputs, first_tensor(output))):
            if isinstance(tensor, Tensor) and tensor.shape[:-1].numel() == self.slot_count:
                kept[module] = tensor.reshape(self.slot_count, -1).cpu().clone()

    def attention(self, index: int, call: Attention) -> None:
        self.attended = call


@dataclass(frozen=True)
class Scene:
    index: int
    parts: Parts
    right: Recording
    original: Original
    weights: Weights
    timeline: Timeline
    # The slots in which the span's output is wrong, and there the run's rows and their difference from the right ones.
    wrong: Tensor
    run: Tensor
    difference: Tensor
    # The rows of those that a fit may use.
    fitted: Tensor
    # Whether the span's output is this layer's.
    is_last: bool

    @property
    def positions(self) -> Tensor:
        return torch.tensor(self.timeline.positions, device=self.timeline.device)

    @property
    def is_decode(self) -> Tensor:
        return (self.timeline.batches == 1).to(self.timeline.device)

    def parameter(self, module: nn.Module, layer: int | None = None) -> str:
        """The name of a module's weights, or of their counterpart in another layer."""
        owner = self.original.layers[self.index if layer is None else layer]
        return f"{self.original.name_of(owner)}.{self.parts.names[module]}.weight"

    def matrix(self, module: nn.Module, weights: Weights | None = None) -> Tensor:
        """With one row for each output."""
        stored = (weights or self.weights).tensor(self.parameter(module))
        return stored.T if isinstance(module, Conv1D) else stored
