"""The experiments of the head: the final norm, and the matrix that makes the logits."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from ..findings import Cause
from ..judge.head import Compute, Head, centred
from ..original import Original
from ..replay.comparison import length
from ..replay.decoder import Call
from .bench import Mistake, Scope
from .experiment import Experiment, Live, Number, shown
from .experiments.norms import of_norms
from .proof import Result, fitted_rows
from .scene import child
from .search import equals, screen, test
from .words import listed, name_cause

_MOST_ROWS = 16
# Some configs refuse None.
_NO_CAP = 1e6


class _Bench:
    def __init__(self, head: Head, compute: Compute) -> None:
        self._head, self._compute = head, compute
        wrong = head.judged.wrong
        self._rows = (
            torch.cat([wrong.nonzero()[:_MOST_ROWS, 0], (~wrong).nonzero()[: _MOST_ROWS // 2, 0]]).sort().values
        )
        # A few wrong logits would drown in the noise of thousands, so then they stand for the row.
        tokens, width = head.wrong_tokens, head.logits.width
        self._tokens = torch.tensor(tokens) if 0 < len(tokens) < width / 4 else torch.arange(width)
        self.before = self.result(None)
        self.fitted = fitted_rows(wrong[self._rows].nonzero()[:, 0])

    def _logits(self, mistake: Mistake | None, rows: Tensor, *, is_rounded: bool = False) -> Tensor:
        live = Live(Call([], {}), mistake.value if mistake else 0)
        with live.undo:
            if mistake:
                mistake.experiment.plant(live)
            return self._compute(rows, is_rounded)

    def _seen(self, rows: Tensor, other: Tensor, exact: Tensor) -> Tensor:
        # A runtime may rule a few tokens out.
        is_masked = self._head.logits.values[rows] < -1e4
        difference = centred(torch.where(is_masked, 0, other - exact)).masked_fill(is_masked, 0)
        scale: float = (exact.shape[1] / len(self._tokens)) ** 0.5
        return difference[:, self._tokens] * scale

    def difference(self, mistake: Mistake, rows: Tensor) -> Tensor:
        rows = self._rows[rows]
        return self._seen(rows, self._head.logits.values[rows], self._logits(mistake, rows))

    def result(self, mistake: Mistake | None) -> Result:
        rows = self._rows
        exact, rounded = self._logits(mistake, rows), self._logits(mistake, rows, is_rounded=True)
        judged = self._head.judge(rows, exact, rounded)
        rounding = length(centred(rounded - exact)).hypot(judged.dumped.storage_noise())
        return Result(judged, self._seen(rows, judged.dumped.values, exact), rounding)

    def scopes(self) -> list[Scope]:
        return [Scope()]


def explain_head(head: Head, original: Original) -> Cause | None:
    if head.judged.comparison.error.isinf().any():
        return None
    with head.loaded() as compute:
        bench = _Bench(head, compute)
        mistakes = [Mistake({0: experiment}) for experiment in _experiments(head, original)]
        found = equals(test(bench, screen(bench, mistakes)))
    return name_cause("The logits are", [each.mistake for each in found], range(1)) if found else None


def _shifted(by: int, wraps: bool, logits: Tensor) -> Tensor:
    return logits.roll(by, -1) if wraps else torch.nn.functional.pad(logits, (by, -by))


def _experiments(head: Head, original: Original) -> Iterator[Experiment]:
    def of_logits(
        code: str, text: str, look_at: str, change: Callable[[Tensor], Tensor], family: str = ""
    ) -> Experiment:
        return Experiment(code, text, look_at, lambda live: live.output(original.head, change), family=family)

    if norm := child(original.decoder, "norm", "ln_f", "final_layernorm", "final_layer_norm", "final_norm"):
        yield from of_norms([norm], "the final norm", None)
    yield Experiment(
        "scale",
        "they are multiplied by {}",
        "a factor on the logits that is missing, or a temperature that is applied before they are dumped",
        lambda live: live.output(original.head, lambda logits: logits * live.value),
        number=Number((2,), 1, is_ratio=False, is_rival=lambda factor: abs(factor) > 0.02),
    )
    for by, way in ((1, "higher"), (-1, "lower")):
        text, look_at = f"each is given to the token with the next {way} id", "the offset of the head's rows"
        yield from (
            of_logits("permutation", text, look_at, partial(_shifted, by, wraps), way) for wraps in (True, False)
        )
    if cap := getattr(original.config, "final_logit_softcapping", None):
        yield Experiment(
            "soft_cap",
            "they have no soft cap",
            "whether the runtime applies `final_logit_softcapping`",
            lambda live: live.attribute(original.config, "final_logit_softcapping", _NO_CAP),
            instead=f"the config says {shown(cap)}",
        )
    if isinstance(bias := getattr(original.head, "bias", None), Tensor):
        text, look_at = "the head's bias is left out", "whether the converter writes the bias, and the graph adds it"
        yield of_logits("missing_bias", text, look_at, lambda logits: logits - bias)
    if not getattr(original.config, "tie_word_embeddings", True):
        table = original.vocabulary_parameters[0]
        yield Experiment(
            "swapped_tensors",
            "the embeddings are used in place of the head's own matrix",
            "whether the runtime heeds `tie_word_embeddings`",
            lambda live: live.weights(original.head.get_parameter("weight").data, lambda _: head.weights.tensor(table)),
        )
    if len(tokens := head.wrong_tokens) == 2:
        order = torch.arange(original.shape_of(original.vocabulary_parameters[1])[0])
        order[tokens] = order[tokens[::-1]]
        text = f"those of tokens {tokens[0]} and {tokens[1]} are swapped"
        yield of_logits(
            "permutation", text, "the ids of special tokens in the converter", lambda rows: rows[..., order]
        )
    if len(lost := (head.logits.values[head.judged.wrong] == 0).all(0).nonzero()[:, 0]):
        text = f"those of {listed('token', lost.tolist())} are zero"
        look_at = "the head's last tile, the size of the vocabulary, and the length of the buffer that is copied"
        yield of_logits("zeros", text, look_at, lambda logits: logits.index_fill(-1, lost.to(logits.device), 0))
