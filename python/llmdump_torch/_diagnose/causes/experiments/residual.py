"""Mistakes in how a layer's two branches, attention and the MLP, are added to its input."""

from collections.abc import Iterator
from functools import partial

from torch import Tensor, nn

from ...outputs import first_tensor
from ..experiment import Experiment, Live, Number, Part
from ..scene import Parts, Scene

# A factor of nearly 0 is a lost output, which has its own experiment.
FACTOR = Number((2,), 1, is_ratio=False, is_rival=lambda factor: abs(factor) > 0.02)


def experiments(scene: Scene) -> Iterator[Experiment]:
    parts, layer = scene.parts, scene.parts.layer
    look_at = "the loop over the layers, and the buffers that they read and write"
    yield Experiment("skipped", "the layer is skipped", look_at, lambda live: live.instead(layer, lambda x, _: x))

    def twice(live: Live) -> None:
        live.output(layer, lambda once: first_tensor(layer.forward(once, *live.call.args, **live.call.kwargs)))

    yield Experiment("repeated", "the layer runs twice", look_at, twice)
    yield _scaled("the layer's whole output", [layer], None)
    branches: list[tuple[str, nn.Module, Part]] = [
        ("the attention's output", parts.attention_end, "attention"),
        ("the MLP's output", parts.mlp_end, "mlp"),
    ]
    for name, end, part in branches:
        if end:
            yield _scaled(name, [end], part)
            look_at = "whether its kernel runs, and where it writes"
            yield Experiment("zeros", f"{name} is zero", look_at, partial(_times, [end], 0), part)
    if parts.attention_end and parts.mlp_end:
        yield _scaled("what both the attention and the MLP add", [parts.attention_end, parts.mlp_end], None)
        if parts.mlp_start:
            yield from _residuals(parts)


def _times(modules: list[nn.Module], factor: float | None, live: Live) -> None:
    for module in modules:
        live.output(module, lambda output: output * (live.value if factor is None else factor))


def _scaled(name: str, modules: list[nn.Module], part: Part | None) -> Experiment:
    look_at = "a factor that is missing or applied twice, and the scales of the matrices that make this output"
    text = f"{name} is multiplied by {{}}"
    return Experiment("scale", text, look_at, partial(_times, modules, None), part, FACTOR)


def _residuals(parts: Parts) -> Iterator[Experiment]:
    multiplier = getattr(parts.layer, "residual_multiplier", 1)

    def adding(text: str, end: nn.Module, of_input: int, of_middle: int) -> Experiment:
        """Adds multiples of the layer's input, and of the sum that the MLP starts from, to a branch."""

        def plant(live: Live) -> None:
            seen: dict[nn.Module, Tensor] = {}
            for start in (parts.layer, parts.mlp_start):
                live.input(start, partial(seen.setdefault, start))

            def change(output: Tensor) -> Tensor:
                extra = of_input * seen[parts.layer] + of_middle * seen.get(parts.mlp_start, 0)
                return output + extra / multiplier if extra.shape == output.shape else output

            live.output(end, change)

        return Experiment("residual", text, "the additions of the residual, and the buffers that they read", plant)

    yield adding("the residual around the attention is left out", parts.attention_end, -1, 0)
    yield adding("the residual around the attention is added twice", parts.attention_end, 1, 0)
    yield adding("the residual around the MLP is left out", parts.mlp_end, 0, -1)
    yield adding("the residual around the MLP is added twice", parts.mlp_end, 0, 1)
    yield adding("the MLP's output is added to the layer's input, without the attention's", parts.mlp_end, 1, -1)
