"""The original model on the run's tokens, from end to end and with nothing taken from the run."""

from functools import cached_property

import torch
from torch import Tensor

from ..original import Weights
from ..progress import progress
from .arithmetic import Computation
from .decoder import Decoder, Stream
from .span import Span, Start, Variant

# Enough to tell which layer a chunk ends with.
_KEPT_SLOTS = 32


class Reference:
    def __init__(self, decoder: Decoder, weights: Weights | None = None, kept_slots: Tensor | None = None) -> None:
        self._decoder, self._weights = decoder, weights or decoder.original
        timeline = decoder.timeline
        self.is_sound = timeline.with_whole_context(torch.tensor([token is not None for token in timeline.tokens]))
        self.kept_slots = (timeline.batches > 0).nonzero()[-_KEPT_SLOTS:, 0] if kept_slots is None else kept_slots

    @cached_property
    def _result(self) -> tuple[Stream, list[Tensor]]:
        decoder, original, outputs = self._decoder, self._decoder.original, []
        stream = decoder.embed(self._weights, Computation(None, decoder.timeline))
        for index in progress(range(len(original.layers)), "Running the original model"):
            span = Span(decoder, self._weights, range(index, index + 1), Start(stream, stream, self.is_sound), {}, None)
            stream = span.run([Variant()])[0].stream
            outputs.append(stream.rows[self.kept_slots])
        return stream, outputs

    @property
    def hidden(self) -> Tensor:
        """The last layer's output."""
        return self._result[0].hidden

    @property
    def outputs(self) -> list[Tensor]:
        """Each layer's, for `kept_slots`."""
        return self._result[1]
