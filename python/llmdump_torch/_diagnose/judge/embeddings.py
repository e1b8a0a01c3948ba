"""The stage `embeddings`: the first layer's input against the tokens."""

from dataclasses import dataclass

from ..findings import Outcome
from ..fit.device import Device
from ..original import Weights
from ..replay.arithmetic import Arithmetic
from ..replay.comparison import compare, length
from ..replay.decoder import Stream
from ..replay.span import Start
from ..replay.walk import Walk
from ..weights import SCHEMES, Requantized
from .evidence import counted, describe
from .limits import Judged, Row

# Gemma's factor is rounded to bf16 by some runtimes, which is twice the floor. And a table in an unknown type may
# have 3 bits, with twice the error of the 4 that are assumed.
_MARGIN = 2


@dataclass
class Embeddings:
    walk: Walk
    # The device's, if they are known.
    weights: Weights | None

    def __post_init__(self) -> None:
        self._noisy = self.weights or self._guess()

    def _guess(self) -> Weights:
        """Files often keep this table in another type than the layers, so it has a guess of its own."""
        original = self.walk.decoder.original
        for scheme in SCHEMES if self.walk.embeddings else ():
            weights = Requantized(original, scheme)
            stream = self.walk.embed(weights)
            # A quarter is enough, as the others may be the fault.
            if (found := self._judge(stream, stream)) and found.comparison.excess.quantile(
                0.25, interpolation="lower"
            ) <= 1:
                self.weights = weights
                return weights
        width = original.shape_of(original.vocabulary_parameters[0])[1]
        return Requantized(original, "INT4_ROW" if width % 32 else "Q4_0")

    def narrow(self, device: Device) -> None:
        """MediaTek's runner dumps no embeddings, but looks them up in 16 bits. So unless the first chunk shows the
        rounding of a coarser table, it needs no allowance for one, which would hide its faults."""
        walk, original = self.walk, self.walk.decoder.original
        is_runner = ("inputs", 0, "input_string") in walk.dumps.series and not walk.embeddings
        if not is_runner or self.weights or device.arithmetic.level or walk.parts[0].chunk is None:
            return

        def error(table: Weights) -> float:
            stream = walk.embed(table)
            span, exact, _ = walk.replay(walk.parts[0], walk.start(stream, stream), device.weights, device.arithmetic)
            return float(length(span.output.values - span.rows(exact)).median()) if span.output else 0

        self._noisy = Requantized(original, "INT8_ROW")
        if device.has_scheme and error(device.weights) < error(original):
            self.weights = self._noisy = device.weights

    def _streams(self, arithmetic: Arithmetic) -> tuple[Stream, Stream]:
        return self.walk.embed(self.weights or self.walk.decoder.original), self.walk.embed(self._noisy, arithmetic)

    def start(self, arithmetic: Arithmetic) -> Start:
        return self.walk.start(*self._streams(arithmetic))

    def _judge(self, exact: Stream, rounded: Stream) -> Judged | None:
        dumped = self.walk.scaled_embeddings(exact)
        if dumped is None or not (dumped := dumped.only(self.walk.has_token[dumped.slots])).paths:
            return None
        rows = exact.rows[dumped.slots]
        found = compare(dumped, rows, length(rounded.rows[dumped.slots] - rows))
        return Judged(dumped, found, self.walk.timeline, _MARGIN)

    def check(self, arithmetic: Arithmetic) -> tuple[Outcome, list[Row]]:
        exact, rounded = self._streams(arithmetic)
        if (judged := self._judge(exact, rounded)) is None:
            return Outcome("embeddings", False, "The run has no embeddings, so they were taken from its tokens."), []
        summary = f"The embeddings of {counted(len(judged.dumped.slots), 'token')} were looked up again."
        outcome = Outcome("embeddings", True, summary)
        if judged.is_wrong:
            difference = judged.dumped.values - exact.rows[judged.dumped.slots]
            outcome.faults.append(judged.fault("embeddings", describe(judged, "the embedding", difference)))
        return outcome, [Row("embeddings", "embeddings", judged)]
