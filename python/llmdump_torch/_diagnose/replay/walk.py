"""A run as a row of spans, from its embeddings to its logits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..._errors import LlmdumpError
from ..original import Weights
from .arithmetic import Arithmetic, Computation
from .cache import Cache
from .decoder import Decoder, Stream
from .dumps import EMBEDDINGS, Dumped, Dumps
from .scales import LOOSE, fitted_scale, input_factor, misfits, scaled_start, with_fitted_scale
from .span import Replayed, Span, Start, Variant, with_run


@dataclass(frozen=True)
class Part:
    layers: range
    # The chunk whose `output` ends it. None for the layers after the run's last output.
    chunk: int | None


def other_width(dumped: Dumped, width: int) -> LlmdumpError:
    return LlmdumpError(
        f"{dumped.paths[0]} has {dumped.width} values a token, and the model has {width}; "
        "give the model that the run was made with"
    )


class Walk:
    def __init__(self, dumps: Dumps, decoder: Decoder, chunks: Mapping[int, range]) -> None:
        """`chunks` has the layers of every chunk, dumped or not."""
        self.dumps = dumps
        self.decoder = decoder
        self.timeline = dumps.timeline
        self.chunks = chunks
        self.uses_caches = decoder.has_attention
        self.scales: dict[int | None, float] = {}
        # By the layer that each leads to, the chunks whose scale is in doubt.
        self._loose: dict[int, int | None] = {}
        self.parts: list[Part] = []
        done, count = 0, len(decoder.original.layers)
        for chunk, layers in chunks.items():
            if chunk in dumps.chunks:
                self.parts.append(Part(range(done, layers.stop), chunk))
                done = layers.stop
        if done < count:
            self.parts.append(Part(range(done, count), None))

    def chunk_of(self, layer: int) -> int | None:
        return next((chunk for chunk, layers in self.chunks.items() if layer in layers), None)

    @cached_property
    def embeddings(self) -> Dumped | None:
        return self.dumps.read(EMBEDDINGS)

    @cached_property
    def is_dumped(self) -> Tensor:
        """Whether the run has each slot's values. Of a step that it gave up, or of one before it began, it has none."""
        first = self.dumps.output(self.dumps.chunks[0]) if self.dumps.chunks else None
        found = max(filter(None, (first, self.embeddings)), key=lambda dumped: len(dumped.slots), default=None)
        return self.timeline.mask(found.slots) if found else self.timeline.batches > 0

    @cached_property
    def has_token(self) -> Tensor:
        return torch.tensor([token is not None for token in self.timeline.tokens])

    def embed(self, weights: Weights, arithmetic: Arithmetic | None = None) -> Stream:
        return self.decoder.embed(weights, Computation(arithmetic, self.timeline))

    def scaled_embeddings(self, exact: Stream) -> Dumped | None:
        dumped = self.embeddings
        # Of Gemma 3n's four streams, a runtime may dump as embeddings only the first.
        if dumped is None or exact.hidden.shape[-1] == dumped.width != exact.rows.shape[1]:
            return None
        if dumped.width != exact.rows.shape[1]:
            raise other_width(dumped, exact.rows.shape[1])
        return with_fitted_scale(dumped, exact.rows[dumped.slots]) if dumped.lacks_scale else dumped

    def start(self, exact: Stream, rounded: Stream) -> Start:
        return with_run(Start(exact, rounded, self.has_token), self.scaled_embeddings(exact), self.decoder)

    def replay(
        self, part: Part, start: Start, weights: Weights, arithmetic: Arithmetic
    ) -> tuple[Span, Replayed, Replayed]:
        """The span, and its exact and its rounded replay."""
        dumped = None if part.chunk is None else self.dumps.output(part.chunk)
        if dumped and dumped.width != (width := start.exact.rows.shape[1]):
            raise other_width(dumped, width)
        span = Span(self.decoder, weights, part.layers, start, self._caches(part.layers), dumped)
        exact, rounded = span.run([Variant(), Variant(arithmetic)])
        if span.output and part.layers.start in self._loose and (factor := input_factor(span, span.rows(exact))) != 1:
            self.scales[self._loose.pop(part.layers.start)] *= factor
            span = replace(span, start=scaled_start(start, factor))
            exact, rounded = span.run([Variant(), Variant(arithmetic)])
        if dumped and dumped.lacks_scale:
            rows = exact.stream.rows[dumped.slots]
            span.dumped, self.scales[part.chunk] = with_fitted_scale(dumped, rows), fitted_scale(dumped, rows)
            self._loose.pop(part.layers.stop, None)
            if misfits(dumped.values, rows).median() > LOOSE:
                self._loose[part.layers.stop] = part.chunk
        return span, exact, rounded

    def _caches(self, layers: range) -> dict[int, tuple[Cache, Cache]]:
        caches = {}
        for chunk, its_layers in self.chunks.items():
            if self.uses_caches and len(its_layers) == 1 and its_layers.start in layers:
                keys, values = (self.dumps.read_cache(("cache", chunk, name)) for name in "kv")
                if keys and values:
                    caches[its_layers.start] = Cache(keys, is_value=False), Cache(values, is_value=True)
        return caches
