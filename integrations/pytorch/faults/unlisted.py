"""Faults that `llmdump diagnose` has no experiment for. Each is close to one that it has, to tempt it."""

from functools import partial

import torch
from torch import Tensor

from catalogue import Fault, Site, fault
from device import to_f16

UNLISTED: list[Fault] = []
unlisted = partial(fault, into=UNLISTED)


@unlisted("the MLP's output channels have gains that rise from 1 to 1.5")
def _rising_gains(site: Site) -> None:
    site.change_output(site.layer.down, lambda _, y: y * torch.linspace(1, 1.5, y.shape[-1]))


@unlisted("the MLP's norm takes its mean square over half of the channels", only="llama")
def _half_norm(site: Site) -> None:
    def renormalise(x: Tensor, y: Tensor) -> Tensor:
        return y * (x.square().mean(-1, keepdim=True) / x[..., ::2].square().mean(-1, keepdim=True)).sqrt()

    site.change_output(site.layer.mlp_norm, renormalise)


@unlisted("the activation comes from a table with steps of 0.5")
def _activation_table(site: Site) -> None:
    exact = site.layer.activation.forward
    site.change_output(site.layer.activation, lambda x, _: exact((x * 2).floor() / 2))


@unlisted("the activation's negative results are doubled")
def _doubled_tail(site: Site) -> None:
    site.change_output(site.layer.activation, lambda _, y: torch.where(y < 0, 2 * y, y))


@unlisted("RoPE's frequencies are those of the next pair of channels", only="llama")
def _next_frequency(site: Site) -> None:
    site.change_angles(lambda angles: angles.roll(-1, -1))


@unlisted("RoPE's positions are rounded down to even ones", only="llama")
def _even_positions(site: Site) -> None:
    site.change_angles(lambda angles: angles / angles[:, :1].clamp_min(1) * (angles[:, :1] // 2 * 2))


@unlisted("the mask hides every third key")
def _holes_in_the_mask(site: Site) -> None:
    site.layer.kernel.visible = lambda query, key: (key <= query) & (key % 3 != 2)


@unlisted("the first two query heads both read the last key-value head")
def _two_stray_heads(site: Site) -> None:
    site.layer.kernel.kv_head = lambda head, heads, kv_heads: -1 if head < 2 else head // (heads // kv_heads)


@unlisted("each cached value is mixed with a fifth of the one before")
def _smeared_values(site: Site) -> None:
    site.layer.kernel.values = lambda v: to_f16(0.8 * v + 0.2 * torch.cat([v[:, :, :1], v[:, :, :-1]], 2))


@unlisted("the MLP's large outputs are compressed by a square root")
def _compressed(site: Site) -> None:
    def compress(_: Tensor, values: Tensor) -> Tensor:
        knee = values.abs().median(-1, keepdim=True).values
        return torch.where(values.abs() > knee, values.sign() * (values.abs() * knee).sqrt(), values)

    site.change_output(site.layer.down, compress)
