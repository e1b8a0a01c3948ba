"""A PyTorch model that rounds as a device's runtime does, with places where a fault can go."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers import AttentionInterface
from transformers.pytorch_utils import Conv1D

from llmdump_torch._hooks import find_layers

Kernel = Literal["plain", "flash"]
BLOCK = 32


def to_f16(values: Tensor) -> Tensor:
    return values.half().float()


def to_integers(values: Tensor, bits: int, group: int) -> Tensor:
    """Rounds each `group` of consecutive values to a symmetric grid of its own."""
    groups = values.reshape(-1, group)
    scale: Tensor = groups.abs().amax(1, keepdim=True).clamp_min(1e-30) / (2 ** (bits - 1) - 1)
    return ((groups / scale).round() * scale).reshape(values.shape)


def to_q8_0(values: Tensor) -> Tensor:
    return to_integers(values, 8, BLOCK)


def to_q4_0(values: Tensor) -> Tensor:
    """As ggml: the value of the largest magnitude in a block becomes -8."""
    blocks = values.reshape(-1, BLOCK)
    scale = to_f16(blocks.gather(1, blocks.abs().argmax(1, keepdim=True)) / -8)
    return ((blocks / scale).nan_to_num(0, 0, 0).round().clamp(-8, 7) * scale).reshape(values.shape)


@dataclass(frozen=True)
class Precision:
    """How each operand of a matrix product is rounded."""

    name: str
    weights: Callable[[Tensor], Tensor]
    activations: Callable[[Tensor], Tensor]
    embeddings: Callable[[Tensor], Tensor]


F16 = Precision("f16", to_f16, to_f16, to_f16)
Q8_0 = Precision("q8_0", to_q8_0, to_q8_0, to_q8_0)
Q4_0 = Precision("q4_0", to_q4_0, to_q8_0, to_q8_0)
# An NPU has a scale for each row of weights, and one for a whole tensor of activations.
W8A16 = Precision("w8a16", lambda w: to_integers(w, 8, w.shape[1]), lambda x: to_integers(x, 16, x.numel()), to_f16)


@dataclass
class Attention:
    """One layer's attention. The defaults are right; a fault changes one."""

    kernel: Kernel = "plain"
    gain: float = 1.0
    visible: Callable[[Tensor, Tensor], Tensor] = lambda query, key: key <= query
    kv_head: Callable[[int, int, int], int] = lambda head, heads, kv_heads: head // (heads // kv_heads)
    keys: Callable[[Tensor], Tensor] = to_f16
    values: Callable[[Tensor], Tensor] = to_f16

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scaling: float, window: int | None) -> Tensor:
        heads, count, length = query.shape[1], query.shape[2], key.shape[2]
        shared = [self.kv_head(head, heads, key.shape[1]) for head in range(heads)]
        key, value = self.keys(key)[:, shared], self.values(value)[:, shared]
        scores = to_f16(query) @ key.mT * (scaling * self.gain)
        keys = torch.arange(length)
        queries = keys[-count:, None]
        scores = scores.masked_fill(~self.visible(queries, keys) | (keys <= queries - (window or length)), -1e30)
        return to_f16(scores.softmax(-1)) @ value if self.kernel == "plain" else _flash(scores, value)


def _flash(scores: Tensor, value: Tensor) -> Tensor:
    """A running softmax with an f16 accumulator, as in ggml's flash attention."""
    peak, total, result = scores[..., :1], torch.zeros(()), torch.zeros(())
    for position in range(scores.shape[-1]):
        score = scores[..., position : position + 1]
        new_peak = torch.maximum(peak, score)
        decay, weight = (peak - new_peak).exp(), (score - new_peak).exp()
        result = to_f16(to_f16(result * decay) + weight * value[:, :, position : position + 1])
        peak, total = new_peak, total * decay + weight
    return result / total


def _attend(module: Any, query: Tensor, key: Tensor, value: Tensor, *_: object, **options: Any) -> tuple[Tensor, None]:
    # In Transformers 4, GPT-2 passes no scaling.
    scaling = options.get("scaling", query.shape[-1] ** -0.5)
    result = module.device_attention(query, key, value, scaling, options.get("sliding_window"))
    return result.transpose(1, 2).contiguous(), None


AttentionInterface.register("device", _attend)


def matrix(module: Any) -> Tensor:
    """The weights as a view with one row for each output."""
    weight: Tensor = module.weight.data
    return weight.T if isinstance(module, Conv1D) else weight


def _part(block: nn.Module, *paths: str) -> Any:
    modules = dict(block.named_modules())
    return next((modules[path] for path in paths if path in modules), None)


class Layer:
    """The parts of a layer, under common names. A part that it lacks is None."""

    def __init__(self, block: nn.Module) -> None:
        self.block = block
        self.attention = _part(block, "self_attn", "attn")
        self.attention_norm = _part(block, "input_layernorm", "ln_1")
        self.attention_out = _part(self.attention, "o_proj", "c_proj", "dense")
        self.mlp = _part(block, "mlp", "block_sparse_moe")
        self.mlp_norm = _part(block, "post_attention_layernorm", "ln_2")
        self.up = _part(self.mlp, "up_proj", "c_fc", "fc1")
        self.activation = _part(self.mlp, "act_fn", "act", "activation_fn")
        self.down = _part(self.mlp, "down_proj", "c_proj", "fc2")
        self.router = _part(self.mlp, "router", "gate")

    @property
    def kernel(self) -> Attention:
        kernel: Attention = self.attention.device_attention
        return kernel


class _RoundedProducts(TorchFunctionMode):
    """For experts, whose matrices are slices of one parameter and have no module to hook."""

    def __init__(self, rounding: Callable[[Tensor], Tensor]) -> None:
        self._rounding = rounding

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is nn.functional.linear:
            args = self._rounding(args[0]), *args[1:]
        return function(*args, **(kwargs or {}))


class Device:
    """Takes over a model. It computes in f32 with rounded operands, and only the last token's logits."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.layers = [Layer(block) for block in find_layers(model)]
        self.precision = F16
        head = model.get_output_embeddings()
        head.register_forward_pre_hook(lambda _, args: args[0][:, -1:])
        matrices = []
        # As in ggml, a router and a matrix whose rows are not whole blocks stay as they are.
        routers = [layer.router for layer in self.layers]
        for module in model.modules():
            if isinstance(module, nn.Linear | Conv1D) and module not in routers and not matrix(module).shape[1] % BLOCK:
                module.register_forward_pre_hook(lambda _, args: self._round(args[0]))
                matrices += [] if module is head else [matrix(module)]
            elif stacks := [weights.data for weights in module.parameters(recurse=False) if weights.ndim == 3]:
                module.forward = partial(self._run_experts, module.forward)
                matrices += [weights.flatten(0, 1) for weights in stacks]
                model.set_experts_implementation("eager")
        self._matrices = [(weights, weights.clone()) for weights in matrices]
        tables = {module.weight for module in (model.get_input_embeddings(), head)}
        self._tables = [(table.data, table.data.clone()) for table in tables]
        model.set_attn_implementation("device")

    def _round(self, values: Tensor) -> Tensor:
        return self.precision.activations(values)

    def _run_experts(self, forward: Callable[..., Tensor], *args: Any) -> Tensor:
        with _RoundedProducts(self._round):
            return forward(*args)

    def set_precision(self, precision: Precision) -> None:
        self.precision = precision
        for weights, exact in self._matrices:
            weights.copy_(precision.weights(exact))
        for table, exact in self._tables:
            table.copy_(precision.embeddings(exact))

    def reset_attention(self, kernel: Kernel) -> None:
        for layer in self.layers:
            layer.attention.device_attention = Attention(kernel)

    def save_weights(self, folder: Path) -> None:
        """The rounded weights, in f32, as an NPU's toolchain hands them over. A folder that is there is kept."""
        if not folder.exists():
            partial_folder = folder.with_name(folder.name + ".partial")
            self.model.save_pretrained(partial_folder)
            partial_folder.rename(folder)
