"""An experiment: one mistake, the words for it, and how to make it in a running layer."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Literal
from unittest.mock import patch

from torch import Tensor, nn

from ..outputs import first_tensor, with_first_tensor
from ..replay.attention import Attention
from ..replay.decoder import Call

Part = Literal["attention", "mlp"]


@dataclass
class Live:
    """A layer that is about to run. What is changed through these methods is undone when it has."""

    call: Call
    # The number that is being tried, if the experiment fits one.
    value: float
    undo: ExitStack = field(default_factory=ExitStack)
    attention_edits: list[Callable[[Attention], None]] = field(default_factory=list)

    def output(self, module: nn.Module, change: Callable[[Tensor], Tensor]) -> None:
        self.instead(module, lambda _, output: change(output))

    def instead(self, module: nn.Module, change: Callable[[Tensor, Tensor], Tensor]) -> None:
        """`change` makes the module's output from its input and its own output."""

        def hook(_: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor], output: Any) -> Any:
            given = args[0] if args else kwargs["hidden_states"]
            return with_first_tensor(output, change(given, first_tensor(output)))

        self.undo.enter_context(module.register_forward_hook(hook, with_kwargs=True))

    def input(self, module: nn.Module, change: Callable[[Tensor], Tensor]) -> None:
        self.undo.enter_context(module.register_forward_pre_hook(lambda _, args: (change(args[0]), *args[1:])))

    def attribute(self, owner: object, name: str, value: object) -> None:
        self.undo.enter_context(patch.object(owner, name, value))

    def weights(self, tensor: Tensor, change: Callable[[Tensor], Tensor]) -> None:
        """In place, as the rounded replay knows a matrix by its memory."""
        before = tensor.clone()
        self.undo.callback(tensor.copy_, before)
        tensor.copy_(change(before))

    def attention(self, **changes: Callable[[Any], Any]) -> None:
        """Each keyword is a field of `Attention`, with a function from what it holds to what it shall."""

        def edit(call: Attention) -> None:
            for name, change in changes.items():
                setattr(call, name, change(getattr(call, name)))

        self.attention_edits.append(edit)


Plant = Callable[[Live], object]


@dataclass(frozen=True)
class Number:
    """A number to fit."""

    starts: tuple[float, ...]
    # The one that changes nothing, if there is one.
    neutral: float | None = None
    # Whether it is positive, and searched by ratios.
    is_ratio: bool = True
    # Whether the run can vouch for this value. One changed activation, for instance, fits any story.
    is_telling: Callable[[float], bool] = lambda _: True
    # Whether this value is one that no other experiment stands for.
    is_rival: Callable[[float], bool] = lambda _: True


@dataclass(frozen=True)
class Experiment:
    code: str
    # Goes on from "Layer 17 is reproduced when", with {} for a fitted number.
    text: str
    look_at: str
    plant: Plant
    part: Part | None = None
    number: Number | None = None
    # The number in the text, where none is fitted.
    value: float | None = None
    # What the model has instead, such as "the config says 100,000".
    instead: str = ""
    # Experiments of one family are forms of one mistake, and no rivals. The first that fits is named.
    family: str = ""


def shown(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
