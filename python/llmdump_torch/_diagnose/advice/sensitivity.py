"""What each matrix's rounding costs in the logits, from one pass forwards and one backwards.

For a small change d of the weights, the KL divergence is d'Fd / 2, where F is the Fisher information: the mean square
of the gradient of the loss, for labels drawn from the model's own prediction. Rounding errors are independent of one
another, so only F's diagonal counts. As in replay, one layer is in memory at a time.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from ..original import Original, Weights
from ..outputs import first_tensor, with_first_tensor

# Sets of labels. Each costs a backward pass, and narrows the estimate.
_DRAWS = 4


@dataclass
class _Call:
    input: Tensor
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class _Costs:
    def __init__(self, original: Original, weights: Weights, token_count: int) -> None:
        self._original, self._weights = original, weights
        self._scale = 1 / (2 * _DRAWS * token_count)
        # For each parameter, that of each of its rows.
        self.by_row: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))

    def matrices(self, modules: Iterable[nn.Module]) -> dict[str, Tensor]:
        return {
            name: parameter.requires_grad_()
            for module in modules
            for name, parameter in module.named_parameters(self._original.name_of(module))
            if parameter.ndim > 1
        }

    def backward(
        self, output: Tensor, draws: Iterable[Tensor], source: Tensor | None, matrices: dict[str, Tensor]
    ) -> list[Tensor]:
        """Adds the costs of `matrices`, and returns the gradient at `source` for each gradient at `output`."""
        errors = {
            name: self._weights.tensor(name).to(matrix.device).sub_(matrix.detach())
            for name, matrix in matrices.items()
        }
        inputs = [*matrices.values(), *([] if source is None else [source])]
        passed_on = []
        for draw in draws:
            gradients = torch.autograd.grad(output, inputs, draw, retain_graph=True, allow_unused=True)
            for (name, error), gradient in zip(errors.items(), gradients, strict=False):
                if gradient is not None:
                    cost = torch.linalg.vector_norm(gradient.mul_(error), dim=-1).square().cpu()
                    self.by_row[name] = self.by_row[name] + cost * self._scale
            if source is not None:
                passed_on.append(gradients[-1])
        return passed_on


def _label_gradients(logits: Tensor) -> Iterable[Tensor]:
    generator = torch.Generator().manual_seed(0)
    probabilities = logits.detach()[0].softmax(-1)
    for _ in range(_DRAWS):
        labels = torch.multinomial(probabilities.cpu(), 1, generator=generator).to(logits.device)
        yield probabilities.scatter_add(1, labels, probabilities.new_full(labels.shape, -1))[None]


def measure_costs(
    original: Original,
    weights: Weights,
    tokens: Sequence[int],
    device: torch.device,
    progress: Callable[[Sequence[int]], Iterable[int]] = iter,
) -> dict[str, Tensor]:
    """The mean KL divergence a token, in nats, that each row of each matrix of `weights` adds on `tokens`."""
    costs = _Costs(original, weights, len(tokens))
    calls: list[_Call] = []
    ends: list[Tensor] = []

    def run_layer(layer: nn.Module, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
        calls.append(_Call(hidden_states, args, kwargs))
        with torch.no_grad(), original.loaded(layer, device=device):
            output = type(layer).forward(layer, hidden_states, *args, **kwargs)
        # A leaf, so that the graph after the last layer stands alone. Some models scale it in place.
        ends[:] = [first_tensor(output).requires_grad_()]
        return with_first_tensor(output, ends[0].clone())

    before = [module for module in original.decoder.children() if original.layers not in module.modules()]
    with torch.enable_grad(), ExitStack() as outside:
        for module in (*before, original.head):
            outside.enter_context(original.loaded(module, device=device))
        tables, head = costs.matrices([original.embeddings]), costs.matrices([original.head])
        with ExitStack() as patches:
            for layer in original.layers:
                patches.enter_context(patch.object(layer, "forward", partial(run_layer, layer)))
            logits = original.model(input_ids=torch.tensor([tokens], device=device), use_cache=False).logits
        draws = costs.backward(logits, _label_gradients(logits), ends[0], head)
        del logits
        for index in progress(range(len(calls))[::-1]):
            layer, call = original.layers[index], calls[index]
            with original.loaded(layer, device=device):
                source, matrices = call.input.detach().requires_grad_(), costs.matrices([layer])
                output = first_tensor(type(layer).forward(layer, source, *call.args, **call.kwargs))
                draws = costs.backward(output, draws, source, matrices)
        costs.backward(calls[0].input, draws, None, tables)
    return dict(costs.by_row)
