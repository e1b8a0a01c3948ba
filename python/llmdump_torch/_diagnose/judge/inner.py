"""The first wrong operation of a faulty layer, where the run has its inner tensors."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..outputs import first_tensor
from ..replay.arithmetic import LAYOUTS
from ..replay.attention import Attention
from ..replay.cache import as_rows
from ..replay.comparison import compare, length
from ..replay.decoder import Call
from ..replay.dumps import Dumped, Dumps
from ..replay.span import Change, Variant
from ..trial import Trial
from .limits import Judged

# What each of ggml's names can hold. It uses one name before and after a bias, a norm or RoPE. `<` marks an input.
_GGML = {
    "attn_norm": ["input_layernorm", "ln_1"],
    "wqkv": ["attn.c_attn", "self_attn.qkv_proj"],
    "Qcur": ["self_attn.q_proj", "self_attn.q_norm", "<query"],
    "Kcur": ["self_attn.k_proj", "self_attn.k_norm", "<key"],
    "Vcur": ["self_attn.v_proj", "<value"],
    "kqv_out": ["<self_attn.o_proj", "<attn.c_proj", "<self_attn.dense"],
    "attn_out": ["self_attn.o_proj", "attn.c_proj"],
    "ffn_norm": ["pre_feedforward_layernorm", "post_attention_layernorm", "ln_2"],
    "ffn_gate": ["mlp.gate_proj"],
    "ffn_up": ["mlp.up_proj", "mlp.c_fc", "mlp.gate_up_proj"],
    "ffn_swiglu": ["<mlp.down_proj"],
    "ffn_geglu": ["<mlp.down_proj"],
    "ffn_gelu": ["<mlp.c_proj"],
    "ffn_moe_logits": ["block_sparse_moe.router", "block_sparse_moe.router.layer", "mlp.gate", "block_sparse_moe.gate"],
    "ffn_moe_out": ["block_sparse_moe", "mlp"],
    "ffn_out": ["mlp", ""],
}
# Inner tensors are narrower than a layer's output, and less of their noise averages out.
_MARGIN = 1.5


class _Recorder(Change):
    def __init__(self, slot_count: int, ends_at_cache: bool) -> None:
        self._slot_count = slot_count
        self._ends_at_cache = ends_at_cache
        self.rows: dict[str, list[Tensor]] = {}
        self.head_dim = 0

    @contextmanager
    def layer(self, index: int, module: nn.Module, call: Call) -> Iterator[None]:
        with ExitStack() as hooks:
            for name, inner in module.named_modules():
                hooks.enter_context(inner.register_forward_hook(partial(self._on_call, name)))
            yield

    def _on_call(self, name: str, module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
        if self._ends_at_cache and self.head_dim:
            return
        output = first_tensor(output)
        self._add(f"<{name}", args[0] if args else None)
        self._add(name, output)
        if isinstance(bias := getattr(module, "bias", None), Tensor) and bias.ndim == 1:
            self._add(name, output - bias)

    def _add(self, name: str, tensor: object) -> None:
        if isinstance(tensor, Tensor) and tensor.is_floating_point():
            for axis, size in enumerate(tensor.shape[:-1]):
                if size == self._slot_count:
                    self.rows.setdefault(name, []).append(tensor.movedim(axis, 0).flatten(1).cpu().clone())

    def attention(self, index: int, call: Attention) -> None:
        self.head_dim = call.query.shape[-1]
        self.rows |= {"<query": [as_rows(call.query)], "<key": [as_rows(call.key)], "<value": [as_rows(call.value)]}

    def readings(self, name: str) -> Iterator[Tensor]:
        """All that a dump of this name may rightly hold."""
        base = re.sub(r"(\.\d+|#\d+)$", "", name)
        for module in _GGML.get(base, [name if name in self.rows else base]):
            for rows in self.rows.get(module, []):
                yield rows
                if base in ("Qcur", "Kcur", "Vcur", "kqv_out") and self.head_dim and not rows.shape[1] % self.head_dim:
                    heads = rows.unflatten(1, (-1, self.head_dim))
                    is_value = base in ("Vcur", "kqv_out")
                    yield from (layout.store(heads, is_value=is_value).flatten(1) for layout in LAYOUTS[1:])


def first_wrong_operation(
    trial: Trial, dumps: Dumps, chunk: int, wrong: Tensor, *, before_cache: bool
) -> tuple[Judged, Tensor, str | None] | None:
    """The first inner tensor that is wrong in one of the slots `wrong`, its error, and the last right one's name."""
    inner = [each for each in dumps.series if each[:2] == ("chunk_output", chunk) and each[2] != "output"]
    if not inner or len(trial.span.layers) > 1:
        return None
    exact, rounded = (_Recorder(len(dumps.timeline), before_cache) for _ in range(2))
    variants = (None, exact), (trial.arithmetic, rounded)
    trial.span.run([Variant(arithmetic, change=change, reads_cache=False) for arithmetic, change in variants])
    last_right = None
    for series in inner:
        readings = list(zip(exact.readings(series[2]), rounded.readings(series[2]), strict=False))
        dumped = dumps.read(series) if readings else None
        if dumped is None or not (dumped := dumped.only(torch.isin(dumped.slots, wrong))).paths:
            continue
        if found := _closest(dumped, readings):
            rows, noisy = found
            judged = Judged(dumped, compare(dumped, rows, length(noisy - rows)), dumps.timeline, trial.margin * _MARGIN)
            if judged.is_wrong:
                return judged, dumped.values - rows, last_right
            last_right = series[2]
    return None


def _closest(dumped: Dumped, readings: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor] | None:
    fitting = [(rows[dumped.slots], noisy[dumped.slots]) for rows, noisy in readings if rows.shape[1] == dumped.width]
    return min(fitting, key=lambda pair: float(length(dumped.values - pair[0]).sum()), default=None)
