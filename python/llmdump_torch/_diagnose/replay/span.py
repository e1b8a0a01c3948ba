"""The unit of replay: the layers between two of a run's dumps, which is usually one layer."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from ..original import Weights
from ..outputs import first_tensor
from .arithmetic import Arithmetic, Computation
from .attention import Attention, attend, handled_by, round_operand
from .cache import Cache, as_rows
from .comparison import Comparison, compare, length
from .decoder import Call, Decoder, Stream
from .dumps import Dumped
from .routing import Route, Router, Site, Swaps


class Change:
    """Something done differently in a replay. Override either method."""

    def layer(self, index: int, module: nn.Module, call: Call) -> AbstractContextManager[object]:
        """Entered around a layer's call. `call` is a copy to edit; what is done to `module` must be undone."""
        return nullcontext()

    def attention(self, index: int, call: Attention) -> None:
        """May replace the fields of `call`, but not edit its tensors in place."""


@dataclass(frozen=True)
class Variant:
    """One way to replay. With no arithmetic it is exact."""

    arithmetic: Arithmetic | None = None
    seed: int | None = None
    change: Change = field(default_factory=Change)
    # In place of the span's.
    weights: Weights | None = None
    swaps: Swaps | None = None
    # Otherwise the run's cache gives only the entries that cannot be computed.
    reads_cache: bool = True


@dataclass
class Replayed:
    stream: Stream
    # By layer, the keys and values that it computed, as rows. Only where the run has a cache to compare them with.
    written: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)
    routes: dict[Site, Route] = field(default_factory=dict)


@dataclass(frozen=True)
class Start:
    """The input of a span: the run's own rows where it has them, and elsewhere what each kind of replay computed."""

    exact: Stream
    rounded: Stream
    # Whether each slot's input is known, rather than a stand-in for an unknown token or for NaN.
    is_sound: Tensor


@dataclass
class Span:
    decoder: Decoder
    weights: Weights
    layers: range
    start: Start
    # By layer, its keys and its values.
    caches: Mapping[int, tuple[Cache, Cache]]
    # All the rows that the run has of the last layer's output.
    dumped: Dumped | None
    # Where the device's routers fell on the other side of a tie.
    swaps: Swaps = field(default_factory=dict)

    def __post_init__(self) -> None:
        # For each layer and then for the output, the slots whose input can be computed.
        self.is_sound = {self.layers.start: self.start.is_sound}
        for index in self.layers:
            is_present = self.is_sound[index]
            if index in self.caches:
                key, value = (self.decoder.timeline.mask(cache.stored.slots) for cache in self.caches[index])
                is_present = is_present | (key & value)
            self.is_sound[index + 1] = self.is_sound[index] & self.decoder.timeline.with_whole_context(is_present)

    @property
    def output(self) -> Dumped | None:
        """The rows that can be judged."""
        if self.dumped is None:
            return None
        can_be_judged = self.is_sound[self.layers.stop][self.dumped.slots]
        return self.dumped if can_be_judged.all() else self.dumped.only(can_be_judged) if can_be_judged.any() else None

    def run(self, variants: Sequence[Variant], leader: Replayed | None = None) -> list[Replayed]:
        """Replays with each layer's weights loaded once. Rounded variants choose the experts that `leader` chose,
        or else the first variant."""
        results = [Replayed(self.start.rounded if each.arithmetic else self.start.exact) for each in variants]
        computations = [Computation(each.arithmetic, self.decoder.timeline, each.seed) for each in variants]
        output = self.output
        judged = self.decoder.timeline.mask(output.slots if output else torch.arange(0))
        for index in self.layers:
            for variant, result, computation in zip(variants, results, computations, strict=True):
                led = (leader or results[0]).routes if variant.arithmetic else {}
                swaps = self.swaps if variant.swaps is None else variant.swaps
                computation.router = Router(index, result.routes, swaps, led, judged)
                self._run_layer(index, variant, result, computation)
        return results

    def _run_layer(self, index: int, variant: Variant, result: Replayed, computation: Computation) -> None:
        module = self.decoder.layer(index, variant.weights or self.weights)
        stream = result.stream = replace(result.stream, shared=dict(result.stream.shared))
        call = Call(list(stream.calls[index].args), dict(stream.calls[index].kwargs))
        with (
            variant.change.layer(index, module, call),
            handled_by(lambda attention: self._attend(index, variant, result, computation, attention)),
            self.decoder.computing(computation),
        ):
            output = module(stream.hidden.clone(), *call.args, **call.kwargs)
        result.stream = replace(stream, hidden=first_tensor(output))

    def _attend(
        self, index: int, variant: Variant, result: Replayed, computation: Computation, call: Attention
    ) -> Tensor:
        timeline, arithmetic, shared = self.decoder.timeline, variant.arithmetic, result.stream.shared
        has_window = bool(getattr(call.module, "is_sliding", False))
        if getattr(call.module, "is_kv_shared_layer", False):
            call.key, call.value = shared[has_window]
        else:
            self._use_cache(index, variant, result, computation, call)
            if getattr(call.module, "store_full_length_kv", False):
                shared[has_window] = call.key, call.value
        if arithmetic:
            # ggml multiplies quantized keys with int8.
            call.query = round_operand(call.query, "Q8_0" if arithmetic.keys[0] == "Q" else "F16", computation)
        if timeline.sees is not None:
            by_position = call.mask[:, :, timeline.positions][..., timeline.positions]
            call.mask = by_position.masked_fill(~timeline.sees.to(timeline.device), torch.finfo(torch.float32).min)
        variant.change.attention(index, call)
        return attend(call, timeline, arithmetic)

    def _use_cache(
        self, index: int, variant: Variant, result: Replayed, computation: Computation, call: Attention
    ) -> None:
        computed = call.key, call.value
        if variant.arithmetic:
            call.key = round_operand(call.key, variant.arithmetic.keys, computation)
            call.value = round_operand(call.value, variant.arithmetic.values, computation, is_value=True)
        if index in self.caches:
            result.written[index] = as_rows(computed[0]), as_rows(computed[1])
            for cache, tensor in zip(self.caches[index], computed, strict=True):
                cache.recognise(tensor, self.is_sound[index])
            keys, values = self.caches[index]
            wanted = ~self.is_sound[index] | variant.reads_cache
            call.key, call.value = keys.read(call.key, wanted), values.read(call.value, wanted)

    def rows(self, replayed: Replayed) -> Tensor:
        """Those that go with `output`."""
        assert self.output
        return replayed.stream.rows[self.output.slots]

    def update(self, exact: Replayed) -> Tensor:
        return self.rows(exact) - self.rows(Replayed(self.start.exact))

    def compare(self, exact: Replayed, *rounded: Replayed) -> Comparison:
        """The noise is the root mean square over the rounded replays."""
        assert self.output
        rows = self.rows(exact)
        distances = torch.stack([length(self.rows(each) - rows) for each in rounded], 1)
        return compare(self.output, rows, length(distances) / len(rounded) ** 0.5, length(self.update(exact)))

    def end(self, exact: Replayed, rounded: Replayed) -> Start:
        return with_run(Start(exact.stream, rounded.stream, self.is_sound[self.layers.stop]), self.dumped, self.decoder)


def with_run(computed: Start, dumped: Dumped | None, decoder: Decoder) -> Start:
    """Puts the run's rows in place of the computed ones, so that no error is carried on."""
    if dumped is None:
        return computed
    timeline = decoder.timeline
    # A square of anything larger overflows in the next norm.
    is_finite = (dumped.values.abs() < 1e18).all(1)
    is_sound = computed.is_sound | timeline.mask(dumped.slots)
    # NaN reaches even the earlier tokens of its step, since a mask multiplies it by 0.
    for slot in dumped.slots[~is_finite].tolist():
        is_sound[list(timeline.step_slots[timeline.steps[slot]])] = False
    slots, rows = dumped.slots[is_finite], dumped.values[is_finite]
    return Start(computed.exact.with_rows(slots, rows), computed.rounded.with_rows(slots, rows), is_sound)
