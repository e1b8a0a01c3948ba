"""Mistakes that people make when they port a model, from obvious to subtle."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from torch import Tensor, nn

from device import BLOCK, Layer, matrix, to_f16, to_integers
from llmdump_torch import Capture


@dataclass
class Site:
    """Where a fault goes. Whatever it changes through these methods is undone after the run."""

    layer: Layer
    neighbour: Layer
    token: int
    random: Random
    run: Capture
    undo: ExitStack

    def editable(self, weights: Tensor) -> Tensor:
        self.undo.callback(weights.copy_, weights.clone())
        return weights

    def change_output(self, module: nn.Module, change: Callable[[Tensor, Tensor], Tensor]) -> None:
        """`change` takes the module's input and output."""
        hook = module.register_forward_hook(lambda _, args, output: change(args[0], output), prepend=True)
        self.undo.enter_context(hook)

    def change_token(self, module: nn.Module, change: Callable[[Tensor], object]) -> None:
        """`change` edits, in place, the module's output for the one chosen token."""

        def on_output(_: Tensor, output: Tensor) -> Tensor:
            if 0 <= (row := self.token - self.run.position) < output.shape[1]:
                change(output[0, row])
            return output

        self.change_output(module, on_output)

    def change_angles(self, change: Callable[[Tensor], Tensor]) -> None:
        """`change` takes RoPE's angles, as [tokens, head_dim / 2]."""

        def on_call(_: nn.Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
            count, width = kwargs["position_embeddings"][0].shape[-2:]
            config = self.layer.attention.config
            base = getattr(config, "rope_parameters", vars(config))["rope_theta"]
            positions = torch.arange(count) + self.run.position
            angles = change(positions[:, None] * base ** -(torch.arange(0, width, 2) / width)).repeat(1, 1, 2)
            return args, {**kwargs, "position_embeddings": (angles.cos(), angles.sin())}

        self.undo.enter_context(self.layer.attention.register_forward_pre_hook(on_call, with_kwargs=True))


@dataclass(frozen=True)
class Fault:
    description: str
    plant: Callable[[Site], None]
    model_type: str | None
    every_layer: bool


FAULTS: list[Fault] = []


def fault(
    description: str, *, only: str | None = None, every_layer: bool = False, into: list[Fault] = FAULTS
) -> Callable[[Callable[[Site], None]], None]:
    return lambda plant: into.append(Fault(description, plant, only, every_layer))


# Weights


@fault("gate and up matrices swapped", only="llama")
def _swapped_matrices(site: Site) -> None:
    gate, up = site.editable(matrix(site.layer.mlp.gate_proj)), site.editable(matrix(site.layer.up))
    was_gate = gate.clone()
    gate.copy_(up)
    up.copy_(was_gate)


@fault("the attention output matrix of the next layer")
def _matrix_of_a_neighbour(site: Site) -> None:
    site.editable(matrix(site.layer.attention_out)).copy_(matrix(site.neighbour.attention_out))


@fault("the up product leaves out its last block of inputs")
def _dropped_tail(site: Site) -> None:
    site.editable(matrix(site.layer.up))[:, -BLOCK:] = 0


@fault("each pair of up weights swapped, as nibbles in the wrong order")
def _swapped_nibbles(site: Site) -> None:
    weights = site.editable(matrix(site.layer.up))
    weights.copy_(weights[:, torch.arange(weights.shape[1]) ^ 1])


@fault("each block of down weights has the scale of the block before")
def _shifted_scales(site: Site) -> None:
    weights = site.editable(matrix(site.layer.down))
    blocks = weights.reshape(-1, BLOCK)
    scales = blocks.abs().amax(1, keepdim=True).clamp_min(1e-30)
    weights.copy_((blocks / scales * scales.roll(1, 0)).reshape(weights.shape))


@fault("the zero point of the down weights is off by one step in 255")
def _wrong_zero_point(site: Site) -> None:
    weights = site.editable(matrix(site.layer.down))
    weights += weights.abs().amax(1, keepdim=True) / 127


@fault("1 added to the weights of the MLP's norm, as Gemma stores them")
def _norm_plus_one(site: Site) -> None:
    site.editable(site.layer.mlp_norm.weight.data).add_(1)


@fault("the up bias left out", only="gpt2")
def _no_up_bias(site: Site) -> None:
    site.editable(site.layer.up.bias.data).zero_()


@fault("the attention output bias left out", only="gpt2")
def _no_attention_bias(site: Site) -> None:
    site.editable(site.layer.attention_out.bias.data).zero_()


# Activations


@fault("ReLU as the activation")
def _relu(site: Site) -> None:
    site.change_output(site.layer.activation, lambda x, _: x.relu())


@fault("x * sigmoid(1.702 x) as the activation")
def _quick_gelu(site: Site) -> None:
    site.change_output(site.layer.activation, lambda x, _: x * (1.702 * x).sigmoid())


@fault("the activation saturates at 2")
def _saturation(site: Site) -> None:
    site.change_output(site.layer.activation, lambda _, y: y.clamp(max=2))


@fault("the attention output scaled by 0.8")
def _attention_gain(site: Site) -> None:
    site.change_output(site.layer.attention_out, lambda _, y: y * 0.8)


@fault("the layer's output rounded to 8 bits with one scale")
def _coarse_output(site: Site) -> None:
    site.change_output(site.layer.block, lambda _, y: to_integers(y, 8, y.numel()))


@fault("the layer is skipped")
def _skipped(site: Site) -> None:
    site.change_output(site.layer.block, lambda x, _: x)


# One token


@fault("one token's MLP output is zero")
def _zero_row(site: Site) -> None:
    site.change_token(site.layer.down, Tensor.zero_)


@fault("16 values of one token's output are overwritten with zeros")
def _overwritten(site: Site) -> None:
    site.change_token(site.layer.block, lambda row: site.random.choice(torch.split(row, 16)).zero_())


@fault("one value of one token's output is 256 times too large, as by a flipped exponent bit")
def _flipped_bit(site: Site) -> None:
    site.change_token(site.layer.block, lambda row: site.random.choice(torch.split(row, 1)).mul_(256))


@fault("one token's value is never written to the cache")
def _lost_cache_entry(site: Site) -> None:
    site.layer.kernel.values = lambda v: to_f16(v) * (torch.arange(v.shape[2]) != site.token)[:, None]


# RoPE


@fault("RoPE positions are one too high in decode steps", only="llama")
def _decode_position(site: Site) -> None:
    site.change_angles(lambda angles: angles * (1 + 1 / site.run.position) if site.run.position else angles)


@fault("RoPE turns the wrong way", only="llama")
def _reversed_rope(site: Site) -> None:
    site.change_angles(torch.neg)


@fault("RoPE positions scaled by 0.5", only="llama", every_layer=True)
def _scaled_rope(site: Site) -> None:
    site.change_angles(lambda angles: angles / 2)


# Norms


@fault("norm epsilon 1e-2", every_layer=True)
def _large_epsilon(site: Site) -> None:
    for norm in (site.layer.attention_norm, site.layer.mlp_norm):
        name = "eps" if hasattr(norm, "eps") else "variance_epsilon"
        site.undo.callback(setattr, norm, name, getattr(norm, name))
        setattr(norm, name, 1e-2)


@fault("RMS norm in place of the MLP's layer norm", only="gpt2")
def _uncentred_norm(site: Site) -> None:
    norm = site.layer.mlp_norm
    site.change_output(norm, lambda x, _: nn.functional.rms_norm(x, x.shape[-1:], norm.weight, norm.eps) + norm.bias)


# Attention


@fault("the mask lets each token see the next one")
def _leaky_mask(site: Site) -> None:
    site.layer.kernel.visible = lambda query, key: key <= query + 1


@fault("the mask hides each token from itself")
def _strict_mask(site: Site) -> None:
    site.layer.kernel.visible = lambda query, key: key < query.clamp_min(1)


@fault("the mask is a sliding window of 8")
def _window(site: Site) -> None:
    site.layer.kernel.visible = lambda query, key: (key <= query) & (key > query - 8)


@fault("attention scores scaled for heads twice as wide")
def _score_scale(site: Site) -> None:
    site.layer.kernel.gain = 0.5**0.5


@fault("query heads take key-value heads in turn, not in groups", only="llama")
def _head_groups(site: Site) -> None:
    site.layer.kernel.kv_head = lambda head, _, kv_heads: head % kv_heads


@fault("cached keys rounded to 4 bits, with one scale for each key")
def _coarse_keys(site: Site) -> None:
    site.layer.kernel.keys = lambda k: to_integers(k, 4, k.shape[-1])


# Overflow


@fault("the attention norm squares its input in f16, and an overflow gives zeros")
def _norm_overflow(site: Site) -> None:
    site.change_output(site.layer.attention_norm, lambda x, y: y * x.half().square().isfinite().all(-1, keepdim=True))


@fault("the MLP's largest outputs wrap around, as in an integer accumulator")
def _wrap_around(site: Site) -> None:
    def wrap(_: Tensor, values: Tensor) -> Tensor:
        limit = 0.75 * values.abs().max()
        return torch.where(values.abs() > limit, values - 2 * limit * values.sign(), values)

    site.change_output(site.layer.down, wrap)


@fault("one token's largest MLP output overflows to infinity")
def _infinity(site: Site) -> None:
    site.change_token(site.layer.down, lambda row: row[row.abs().argmax()].mul_(torch.inf))
