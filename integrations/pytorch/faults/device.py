"""A PyTorch model that rounds as a device's runtime does, with places where a fault can go."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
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

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
        heads, count, length = query.shape[1], query.shape[2], key.shape[2]
        shared = [self.kv_head(head, heads, key.shape[1]) for head in range(heads)]
        key, value = self.keys(key)[:, shared], self.values(value)[:, shared]
        scores = to_f16(query) @ key.mT * (scaling * self.gain)
        positions = torch.arange(length)
        scores = scores.masked_fill(~self.visible(positions[-count:, None], positions[None, :]), -1e30)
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
    return module.device_attention(query, key, value, options["scaling"]).transpose(1, 2).contiguous(), None


AttentionInterface.register("device", _attend)


def matrix(module: Any) -> Tensor:
    """The weights as a view with one row for each output."""
    weight: Tensor = module.weight.data
    return weight.T if isinstance(module, Conv1D) else weight


class Layer:
    """The parts of a Llama or GPT-2 layer, under common names."""

    def __init__(self, block: Any) -> None:
        is_llama = hasattr(block, "self_attn")
        self.block: nn.Module = block
        self.attention: Any = block.self_attn if is_llama else block.attn
        self.attention_norm: Any = block.input_layernorm if is_llama else block.ln_1
        self.attention_out: Any = self.attention.o_proj if is_llama else self.attention.c_proj
        self.mlp: Any = block.mlp
        self.mlp_norm: Any = block.post_attention_layernorm if is_llama else block.ln_2
        self.up: Any = self.mlp.up_proj if is_llama else self.mlp.c_fc
        self.activation: nn.Module = self.mlp.act_fn if is_llama else self.mlp.act
        self.down: Any = self.mlp.down_proj if is_llama else self.mlp.c_proj

    @property
    def kernel(self) -> Attention:
        kernel: Attention = self.attention.device_attention
        return kernel


class Device:
    """Takes over a model. It computes in f32 with rounded operands, and only the last token's logits."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.layers = [Layer(block) for block in find_layers(model)]
        self.precision = F16
        products = [module for module in model.modules() if isinstance(module, nn.Linear | Conv1D)]
        head = model.get_output_embeddings()
        self._exact = {module: matrix(module).clone() for module in products if module is not head}
        self._exact_embeddings = matrix(model.get_input_embeddings()).clone()
        head.register_forward_pre_hook(lambda _, args: args[0][:, -1:])
        for module in products:
            module.register_forward_pre_hook(lambda _, args: self.precision.activations(args[0]))
        model.set_attn_implementation("device")

    def set_precision(self, precision: Precision) -> None:
        self.precision = precision
        for module, exact in self._exact.items():
            matrix(module).copy_(precision.weights(exact))
        matrix(self.model.get_input_embeddings()).copy_(precision.embeddings(self._exact_embeddings))

    def reset_attention(self, kernel: Kernel) -> None:
        for layer in self.layers:
            layer.attention.device_attention = Attention(kernel)
