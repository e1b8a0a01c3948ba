"""Mistakes in the MLP, and in the router of a mixture of experts."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..experiment import Experiment, Live, Number
from ..scene import Parts, Scene, child

_experiment = partial(Experiment, part="mlp")
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "ReLU": functional.relu,
    "SiLU": functional.silu,
    "GELU": functional.gelu,
    "GELU in its tanh form": partial(functional.gelu, approximate="tanh"),
    "quick GELU, x * sigmoid(1.702 x)": lambda x: x * (1.702 * x).sigmoid(),
    "the square of ReLU": lambda x: x.relu().square(),
    "hard swish": functional.hardswish,
    "a sigmoid": torch.sigmoid,
    "left out": lambda x: x,
}


def experiments(scene: Scene) -> Iterator[Experiment]:
    parts = scene.parts
    if parts.activations:
        yield from (_activation(parts, name) for name in _ACTIVATIONS)
    if parts.mlp:
        look_at = "the order of the gate and up matrices, in the converter and in the kernel"
        yield _experiment("swapped_tensors", "the gate and up matrices are swapped", look_at, partial(_swap, parts))
    if parts.gate:
        yield _experiment(
            "scale",
            "the activation's input is multiplied by {}",
            "the scale of the gate matrix, and of the activation's input",
            lambda live: live.output(parts.gate, lambda gate: gate * live.value),
            number=Number((0.5, 2), 1, is_rival=lambda factor: factor > 0.02),
        )
    if shared := child(parts.mlp, "shared_expert", "shared_experts") or child(parts.layer, "shared_mlp"):
        text, look_at = "the shared expert is left out", "whether the graph adds the expert that every token takes"
        yield _experiment("zeros", text, look_at, lambda live: live.output(shared, torch.zeros_like))
    if parts.router:
        yield from _routers(parts)


def _activation(parts: Parts, name: str) -> Experiment:
    def plant(live: Live) -> None:
        for module in parts.activations:
            live.attribute(module, "forward", _ACTIVATIONS[name])

    look_at = "which activation the runtime takes for the config's `hidden_act`"
    return _experiment(
        "activation", f"the activation is {name}", look_at, plant, family="GELU" * name.startswith("GELU")
    )


def _swap(parts: Parts, live: Live) -> None:
    for name, module in parts.mlp.named_modules():
        inner = dict(module.named_children())
        for first, second in (("gate_proj", "up_proj"), ("w1", "w3")):
            if first in inner and second in inner:
                gate, up = inner[first].forward, inner[second].forward
                live.attribute(inner[first], "forward", up)
                live.attribute(inner[second], "forward", gate)
        for own, weights in module.named_parameters(name, recurse=False):
            if own.removesuffix(".weight").endswith(("gate_up_proj", "input_linear")):
                live.weights(weights.data, lambda both: both.roll(both.shape[-2] // 2, -2))


def _routers(parts: Parts) -> Iterator[Experiment]:
    """For a router that returns its logits, the chosen experts' weights, and their numbers."""

    def weighing(text: str, weigh: Callable[[Tensor, Tensor], Tensor]) -> Experiment:
        def hook(_: nn.Module, __: object, routed: Any) -> Any:
            if not isinstance(routed, tuple) or len(routed) != 3 or routed[1].shape != routed[2].shape:
                return routed
            logits, weights, chosen = routed
            is_softmax = bool((logits >= 0).all() and torch.allclose(logits.sum(-1), logits.new_ones(())))
            return logits, weigh((logits if is_softmax else logits.softmax(-1)).gather(-1, chosen), weights), chosen

        def plant(live: Live) -> None:
            live.undo.enter_context(parts.router.register_forward_hook(hook))

        return _experiment(
            "router", f"the router {text}", "the weights of the chosen experts (`norm_topk_prob`)", plant
        )

    yield weighing("does not renormalise the chosen experts' weights", lambda shares, _: shares)
    yield weighing("renormalises the chosen experts' weights", lambda _, own: own / own.sum(-1, keepdim=True))
    yield weighing("gives the chosen experts equal weights", lambda _, own: torch.ones_like(own) / own.shape[-1])
