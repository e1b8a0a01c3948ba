"""Failures that people have met in real runtimes, anywhere between the prompt's text and the chosen token."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from catalogue import Site
from device import Device

CLAMP = 8
LOST_CHANNELS = 64
ZEROED_LOGITS = 2048


@dataclass
class Prompt:
    text: str
    tokens: list[int]


@dataclass
class Scene:
    """A run that is about to start. A fault changes it, and notes in `truth` what a verdict should say."""

    device: Device
    sites: list[Site]
    tokenizer: Any
    prompt: Prompt
    # From a step's number and its logits to its token.
    sample: Callable[[int, Tensor], int]
    truth: dict[str, Any] = field(default_factory=dict)

    def change_logits(self, change: Callable[[Tensor], Tensor]) -> None:
        self.sites[0].change_output(self.device.model.get_output_embeddings(), lambda _, logits: change(logits))
        self.truth |= {"stage": "head", "step": 0}


def healthy(_: Scene) -> None:
    """Its tokens are sampled at an ordinary temperature."""


def angles_in_f16(scene: Scene) -> None:
    for site in scene.sites:
        site.change_angles(lambda angles: angles.half().float())
    scene.truth |= {"first_faulty_layer": 0}


def wrong_decode_kernel(scene: Scene) -> None:
    for site in scene.sites:

        def set_gain(*_: object, site: Site = site) -> None:
            site.layer.kernel.gain = 1.2 if site.run.step else 1

        site.undo.enter_context(site.layer.attention.register_forward_pre_hook(set_gain))
    scene.truth |= {"first_faulty_layer": 0, "step": 1}


def clamped_product(layer: int, scene: Scene) -> None:
    site, positions = scene.sites[layer], list[int]()

    def clamp(_: object, args: tuple[Tensor]) -> Tensor:
        positions.extend((site.run.position + (args[0][0].abs().amax(-1) > CLAMP).nonzero()[:, 0]).tolist())
        return args[0].clamp(-CLAMP, CLAMP)

    site.undo.enter_context(site.layer.down.register_forward_pre_hook(clamp, prepend=True))
    scene.truth |= {"first_faulty_layer": layer, "positions": positions}


def race(scene: Scene) -> None:
    random = scene.sites[0].random
    layer, step = random.randrange(len(scene.sites)), random.randint(1, 4)
    site = scene.sites[layer]
    site.token = len(scene.prompt.tokens) + step - 1
    first = random.randrange(site.layer.down.out_features // LOST_CHANNELS) * LOST_CHANNELS
    site.change_token(site.layer.down, lambda row: row[first : first + LOST_CHANNELS].zero_())
    channels = [first, first + LOST_CHANNELS - 1]
    scene.truth |= {"first_faulty_layer": layer, "step": step, "positions": [site.token], "channels": channels}


def no_renormalising(scene: Scene) -> None:
    def keep_shares(_: object, args: object, routed: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        logits, _, chosen = routed
        return logits, logits.softmax(-1).gather(-1, chosen), chosen

    for site in scene.sites[1:]:
        site.undo.enter_context(site.layer.router.register_forward_hook(keep_shares))
    scene.truth |= {"first_faulty_layer": 1}


def zeroed_logits(scene: Scene) -> None:
    scene.change_logits(lambda logits: torch.nn.functional.pad(logits[..., :-ZEROED_LOGITS], (0, ZEROED_LOGITS)))


def shifted_logits(scene: Scene) -> None:
    scene.change_logits(lambda logits: logits.roll(1, -1))


def swapped_end_token(scene: Scene) -> None:
    order = torch.arange(scene.device.model.config.vocab_size)
    pair = [scene.tokenizer.eos_token_id, scene.sites[0].random.randrange(1000, len(order))]
    order[pair] = order[pair[::-1]]
    scene.change_logits(lambda logits: logits[..., order])
    scene.truth |= {"mentions": pair}


def final_norm_of_ones(scene: Scene) -> None:
    scene.sites[0].editable(scene.device.model.model.norm.weight.data).fill_(1)
    scene.truth |= {"stage": "head", "step": 0}


def second_bos(scene: Scene) -> None:
    scene.prompt.tokens.insert(0, scene.tokenizer.bos_token_id)
    scene.truth |= {"stage": "tokens"}


def other_template(scene: Scene) -> None:
    question = "Why is the sea salty?"
    scene.prompt.text = f"<bos><start_of_turn>user\n{question}<end_of_turn>\n<start_of_turn>model\n"
    scene.prompt.tokens = scene.tokenizer(scene.prompt.text)["input_ids"]
    scene.truth |= {"stage": "tokens"}


def unlikely_token(scene: Scene) -> None:
    right, wrong_step = scene.sample, scene.sites[0].random.randint(1, 4)

    def sample(step: int, logits: Tensor) -> int:
        return int(logits.argsort()[len(logits) // 2]) if step == wrong_step else right(step, logits)

    scene.sample = sample
    scene.truth |= {"stage": "sampler", "step": wrong_step}
