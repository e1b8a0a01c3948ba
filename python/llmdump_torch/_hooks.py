"""Dumps the forward calls of any `torch.nn.Module`, one step a call."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, Protocol

import torch
from torch import nn

from llmdump._run import StrPath

from ._errors import LlmdumpError
from ._tree import DTYPES, Kind, TokenAxis, Tree


def _text_decoder(model: Any) -> nn.Module:
    """Of a Transformers model with a vision or audio tower, the part that has none. Of any other, itself."""
    config = getattr(getattr(model, "config", None), "text_config", None)
    parts = [part for part in model.modules() if config is not None and getattr(part, "config", None) is config]
    decoder: nn.Module = parts[0] if parts else model
    return decoder


def find_layers(model: nn.Module) -> list[nn.Module]:
    """The text decoder's outermost list of modules with the most weights."""
    modules = _text_decoder(model).modules()
    lists = [module for module in modules if isinstance(module, nn.ModuleList | nn.Sequential) and len(module)]
    if not lists:
        raise LlmdumpError(f"{type(model).__name__} has no list of layers; name them with `layers`")
    return list(max(lists, key=lambda layers: sum(weight.numel() for weight in layers.parameters())))


def _first_tensor(value: object) -> torch.Tensor | None:
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return next((tensor for tensor in map(_first_tensor, value) if tensor is not None), None)
    return None


def _is_token_ids(tensor: torch.Tensor) -> bool:
    return tensor.dtype in (torch.int32, torch.int64) and tensor.ndim in (1, 2)


class Capture(Protocol):
    """The run that `capture` is writing.

    `step` and `position` are those of the call in progress, or of the next one. Each call advances them, and they can
    be set between calls. A call's `position_ids` argument, where it has one, sets `position`.
    """

    step: int
    position: int

    def paused(self) -> AbstractContextManager[None]:
        """Calls in this block are not dumped and take no step. They still advance the position."""

    def dump(self, kind: Kind, name: str, tensor: torch.Tensor, *, chunk: int = 0) -> None:
        """Dumps one more tensor from inside a call, as from a hook, and finds its token axis.

        Args:
            kind: "inputs", "chunk_output", "cache" or "response".
            name: One that is repeated in a call gets `#2`, `#3` and so on.
            tensor: It keeps its dtype.
            chunk: For the kinds "chunk_output" and "cache".
        """

    def set_fact(self, key: str, value: str | int) -> None:
        """Says something about the whole run, such as `model.head_dim`."""


class Hooks:
    """A `Capture`, with what the package itself needs of one."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.step = 0
        self.position = 0
        self._first_wanted_position = 0
        self._paused = False
        self._in_call = False
        self._token_count: int | None = None
        self._occurrences: Counter[tuple[Kind, int, str]] = Counter()
        self._token_axes: dict[tuple[Kind, int, str, int], int] = {}

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = before

    def skip_positions_before(self, position: int) -> None:
        """Leaves earlier tokens out of later dumps, for a model with no cache, which is given them again and again."""
        self._first_wanted_position = position

    def set_fact(self, key: str, value: str | int) -> None:
        self.tree.set_fact(key, value)

    def dump(self, kind: Kind, name: str, tensor: torch.Tensor, *, chunk: int = 0) -> None:
        if not self._in_call:
            raise LlmdumpError(f"{name} belongs to no step: dump it during a call of the model, as from a hook")
        self._occurrences[kind, chunk, name] += 1
        if (occurrence := self._occurrences[kind, chunk, name]) > 1:
            name = f"{name}#{occurrence}"
        axis = self._find_token_axis((kind, chunk, name, tensor.ndim), tensor.shape)
        if self._paused:
            return
        tokens = None
        if axis is not None and self._token_count is not None:
            end = self.position + self._token_count
            rows = max(0, min(tensor.shape[axis], end - self._first_wanted_position))
            tensor = tensor.narrow(axis, tensor.shape[axis] - rows, rows)
            tokens = TokenAxis(axis, end - rows)
        self.tree.dump(kind, name, tensor, step=self.step, chunk=chunk, tokens=tokens)

    def _find_token_axis(self, key: tuple[Kind, int, str, int], shape: torch.Size) -> int | None:
        kind, _, name, rank = key
        if kind == "response" and rank == 3 and shape[1] <= (self._token_count or 0):
            return 1  # Often only the last rows are computed.
        if name == "input_tokens":
            return rank - 1
        fitting = [axis for axis, size in enumerate(shape[:-1]) if size == self._token_count]
        if len(fitting) > 1 and fitting[0] == 0:
            del fitting[0]  # The batch.
        if len(fitting) == 1:
            self._token_axes.setdefault(key, fitting[0])
        # With as many tokens as heads the shape cannot tell, but an earlier call may have.
        known = self._token_axes.get(key)
        return known if known in fitting else next(iter(fitting), None)

    def _begin_call(self, _: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._in_call, self._token_count = True, None
        self._occurrences.clear()
        if isinstance(positions := kwargs.get("position_ids"), torch.Tensor) and positions.numel():
            self.position = int(positions.flatten()[0])
        tokens = _first_tensor((kwargs.get("input_ids"), args))
        if tokens is not None and _is_token_ids(tokens):
            self._token_count = tokens.shape[-1]
            self.dump("inputs", "input_tokens", tokens.int())

    def _begin_first_layer(self, _: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        embeddings = _first_tensor((kwargs.get("hidden_states"), args, kwargs))
        if self._in_call and embeddings is not None:
            if self._token_count is None and embeddings.ndim >= 2:
                self._token_count = embeddings.shape[-2]
            self.dump("inputs", "embeddings", embeddings)

    def _end_module(self, name: str, chunk: int, _: nn.Module, args: object, output: object) -> None:
        tensor = _first_tensor(output)
        if self._in_call and tensor is not None and tensor.dtype in DTYPES:
            self.dump("chunk_output", name, tensor, chunk=chunk)

    def _end_call(self, _: nn.Module, args: object, output: object) -> None:
        # PyTorch passes None for a call that raised. It takes its step too, so that its files stay.
        logits = _first_tensor((getattr(output, "logits", None), output))
        if self._in_call and logits is not None and logits.dtype in DTYPES:
            self.dump("response", "logits", logits)
        self._in_call = False
        self.step += not self._paused
        self.position += self._token_count or 0


def _inner_modules(layer: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for path, module in layer.named_modules():
        if path and not isinstance(module, nn.Dropout | nn.Identity):
            # BERT's layers have a module with the name that the layer's own result takes.
            yield "output.module" if path == "output" else path, module


def capture(
    model: nn.Module,
    folder: StrPath,
    *,
    layers: Sequence[nn.Module] | nn.ModuleList | None = None,
    inner: bool | Callable[[str], bool] = False,
) -> AbstractContextManager[Capture]:
    """Writes each call of `model` in this block as one step of a new tree.

    Tensors keep their dtype, and the model's result is dumped as `logits`. Of a module that returns several tensors,
    the first is dumped. A module that runs twice in a call gives `name` and `name#2`.

    Args:
        model: Any module.
        folder: A new or empty folder.
        layers: The modules that become the chunks. The default is the list of modules with the most weights, outside
            any vision or audio tower.
        inner: Also dumps the output of each module inside a layer. A function chooses among them by their path there.
    """
    return attach(model, folder, layers, inner)


@contextmanager
def attach(
    model: nn.Module,
    folder: StrPath,
    layers: Sequence[nn.Module] | nn.ModuleList | None = None,
    inner: bool | Callable[[str], bool] = False,
) -> Iterator[Hooks]:
    chunks = find_layers(model) if layers is None else list(layers)
    if not chunks or len(set(chunks)) < len(chunks):
        raise LlmdumpError("the layers must be one or more distinct modules")
    with Tree(folder) as tree, ExitStack() as hooks:
        tree.set_fact("runtime", "pytorch")
        tree.set_fact("model.layers", len(chunks))
        run = Hooks(tree)
        hooks.enter_context(model.register_forward_pre_hook(run._begin_call, with_kwargs=True))
        hooks.enter_context(chunks[0].register_forward_pre_hook(run._begin_first_layer, with_kwargs=True))
        for chunk, layer in enumerate(chunks):
            wanted = [named for named in _inner_modules(layer) if (inner(named[0]) if callable(inner) else inner)]
            for name, module in [*wanted, ("output", layer)]:
                hooks.enter_context(module.register_forward_hook(partial(run._end_module, name, chunk)))
        hooks.enter_context(model.register_forward_hook(run._end_call, always_call=True))
        yield run
