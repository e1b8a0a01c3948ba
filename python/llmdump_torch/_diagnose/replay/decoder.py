"""Runs a model in parts. Its own forward makes each layer's arguments, so no architecture is known here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from ..._errors import LlmdumpError
from ..original import Original, Weights
from .arithmetic import Computation
from .attention import IMPLEMENTATION, own_attention
from .timeline import Timeline


@dataclass
class Call:
    """A layer's arguments after its input."""

    args: list[Any]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Stream:
    """What flows from one layer to the next. The slots are on the last axis but one of `hidden`."""

    hidden: Tensor
    calls: Sequence[Call]
    # Keys and values that later layers use as their own, by whether they have a window.
    shared: dict[bool, tuple[Tensor, Tensor]] = field(default_factory=dict)

    @property
    def rows(self) -> Tensor:
        return self.hidden.movedim(-2, 0).flatten(1).cpu()

    def with_rows(self, slots: Tensor, rows: Tensor) -> "Stream":
        hidden = self.hidden.movedim(-2, 0).clone()
        hidden[slots] = rows.view(len(slots), *hidden.shape[1:]).to(hidden.device)
        return replace(self, hidden=hidden.movedim(0, -2).contiguous())


class _LastLayerReachedError(Exception):
    pass


class Decoder:
    def __init__(self, original: Original, timeline: Timeline) -> None:
        self.original = original
        self.timeline = timeline
        self.has_attention = own_attention(original.layers[0]) is not None
        if self.has_attention:
            original.decoder.config._attn_implementation = IMPLEMENTATION
        self._returns_tuples = True
        self._held: tuple[int, Weights] | None = None
        self._holding = ExitStack()
        self._matrices: dict[int, tuple[str, bool]] = {}

    def release(self) -> None:
        self._holding.close()
        self._held = None
        self._matrices.clear()

    def layer(self, index: int, weights: Weights) -> nn.Module:
        """The layer with its weights, which stay until another's are needed."""
        module: nn.Module = self.original.layers[index]
        if self._held != (index, weights):
            self.release()
            self._load(module, weights)
            self._held = index, weights
        return module

    def _load(self, module: nn.Module, weights: Weights) -> None:
        self._holding.enter_context(self.original.loaded(module, weights, self.timeline.device))
        for name, parameter in module.named_parameters(self.original.name_of(module)):
            if parameter.ndim > 1:
                is_expert = parameter.ndim > 2 or ".experts." in name
                self._matrices[parameter.untyped_storage().data_ptr()] = weights.type_of(name), is_expert

    def computing(self, computation: Computation) -> Computation:
        computation.matrices = self._matrices
        return computation

    def embed(self, weights: Weights, computation: Computation) -> Stream:
        """The first layer's input. A token that the run does not name is taken as 0."""
        calls: list[Call] = []
        inputs: list[Tensor] = []

        def record(*args: Any, **kwargs: Any) -> Tensor:
            hidden, *others = args or [kwargs.pop("hidden_states")]
            if not isinstance(hidden, Tensor):
                raise TypeError
            inputs.append(hidden)
            calls.append(Call(others, kwargs))
            if len(calls) == len(self.original.layers):
                raise _LastLayerReachedError
            return hidden

        tokens = [token or 0 for token in self.timeline.tokens]
        with self._outside_layers(weights, weights.rows):
            # Some models' layers return their output, and others a tuple that starts with it.
            for self._returns_tuples in (self._returns_tuples, False):  # noqa: B020
                calls.clear()
                with suppress(TypeError, AttributeError), self.computing(computation):
                    try:
                        self._forward(self.original.decoder, record, tokens, self.timeline.positions)
                    except _LastLayerReachedError:
                        return Stream(inputs[0], calls)
        raise LlmdumpError(f"{self.original.name} does not call its layers one after another; use `llmdump diff`")

    @contextmanager
    def head(self, weights: Weights) -> Iterator[Callable[[Tensor, Computation], Tensor]]:
        """Gives a function from the last layer's output to rows of logits."""

        def no_rows(parameter: str, ids: Sequence[int]) -> Tensor:
            return torch.zeros(len(ids), self.original.shape_of(parameter)[1])

        def logits(hidden: Tensor, computation: Computation) -> Tensor:
            count = hidden.shape[-2]
            with self.computing(computation):
                output = self._forward(self.original.model, lambda *_, **__: hidden.clone(), [0] * count, [0] * count)
            rows: Tensor = output.logits[0].cpu()
            return rows

        with self._outside_layers(weights, no_rows):
            yield logits

    def _forward(self, model: nn.Module, layer: Callable[..., Tensor], tokens: list[int], positions: list[int]) -> Any:
        def stand_in(*args: Any, **kwargs: Any) -> Tensor | tuple[Tensor, None]:
            output = layer(*args, **kwargs)
            return (output, None) if self._returns_tuples else output

        ids = torch.tensor([tokens], device=self.timeline.device)
        with ExitStack() as patches:
            for module in self.original.layers:
                patches.enter_context(patch.object(module, "forward", stand_in))
            # Without a mask, positions that go back would be taken for several prompts in one row.
            return model(
                input_ids=ids,
                position_ids=ids.new_tensor([positions]),
                attention_mask=torch.ones_like(ids),
                use_cache=False,
            )

    @contextmanager
    def _outside_layers(self, weights: Weights, rows: Callable[[str, list[int]], Tensor]) -> Iterator[None]:
        """Loads each module outside the layers when it is called, and of a table only the rows that are looked up."""
        original, device = self.original, self.timeline.device
        embed = nn.Embedding.forward

        def look_up(table: nn.Embedding, ids: Tensor) -> Tensor:
            if not table.weight.is_meta:
                return embed(table, ids)
            with torch._C.DisableTorchFunction():
                found = rows(f"{original.name_of(table)}.weight", ids.flatten().tolist())
                return found.view(*ids.shape, -1).to(device)

        def load(loaded: set[nn.Module], module: nn.Module, _: object) -> None:
            if module not in loaded:
                loaded.add(module)
                with torch._C.DisableTorchFunction():
                    self._load(module, weights)

        self.release()
        inside, hook = set(original.layers.modules()), partial(load, set())
        with ExitStack() as stack:
            stack.callback(self.release)
            stack.enter_context(patch.object(nn.Embedding, "forward", look_up))
            for module in {*original.decoder.modules(), *original.head.modules()} - inside:
                if not isinstance(module, nn.Embedding) and not any(module.children()):
                    stack.enter_context(module.register_forward_pre_hook(hook))
            yield
