"""The stage `head`: the logits against the last layer's output."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from ..findings import Fault, Outcome, Remark
from ..fit.device import MOST_FROM_ARITHMETIC, Device
from ..original import Original, Weights
from ..progress import progress
from ..replay.arithmetic import Arithmetic, Computation
from ..replay.comparison import Comparison, compare, length
from ..replay.dumps import Dumped
from ..replay.scales import fitted_scale
from ..replay.span import Start
from ..replay.walk import Walk
from ..weights import Requantized
from .evidence import counted, describe, spanned
from .layers import as_for_one_row
from .limits import BLIND, FITTED_MARGIN, TOKEN_LIMIT, Judged, Row

# Rows of logits at a time.
BATCH = 64
# One logit's error, in the row's standard deviations. The largest of 10^8 normal values is 6, and a token's row of
# the matrix can be twice as long as the typical one.
_ONE_LOGIT = 12
# The noise of a final norm's output lies in few directions, so it varies more than a layer's.
_MARGIN = 1.5
_LISTED = 5

# From rows of the run's logits, and whether to round as the device does, to their replay.
Compute = Callable[[Tensor, bool], Tensor]


def centred(rows: Tensor) -> Tensor:
    """A constant changes no probability, and some runtimes subtract one."""
    return rows - rows.nan_to_num(0, 0, 0)[:, :: max(rows.shape[1] // 1024, 1)].median(1, keepdim=True).values


class Head:
    def __init__(self, walk: Walk, device: Device, end: Start, logits: Dumped, table: Weights | None) -> None:
        """`table` holds the embeddings, which most small models use as their head too."""
        self._walk, self._end = walk, end
        self.weights = device.weights
        # The noise of unknown weights in the layers says nothing about the head's.
        level = min(device.arithmetic.level, MOST_FROM_ARITHMETIC)
        self._arithmetic = replace(as_for_one_row(device.arithmetic), level=level)
        self._is_fitted = False
        # By slot, how many tokens the run rules out, and whether the likeliest is among them.
        self._masked = torch.zeros(len(walk.timeline), dtype=torch.long)
        self._masks_likeliest = torch.zeros(len(walk.timeline), dtype=torch.bool)
        self.logits = self._as_dumped = logits
        if device.is_guess:
            self._guess([each for each in (table, device.weights) if each])
        # How many rows each token's logit is wrong in.
        self._wrong_logits = torch.zeros(logits.width, dtype=torch.long)
        parts = [self._compare(*batch) for batch in progress(self._replay(self.weights), "Replaying the head")]
        found = Comparison(*(torch.cat(column) for column in zip(*parts, strict=True)))
        self.judged = Judged(self.logits, found, walk.timeline, _MARGIN * (FITTED_MARGIN if self._is_fitted else 1))
        # Those that are wrong in at least half as many rows as any.
        self.wrong_tokens: list[int] = (2 * self._wrong_logits > self._wrong_logits.max()).nonzero()[:, 0].tolist()

    @contextmanager
    def loaded(self, weights: Weights | None = None) -> Iterator[Compute]:
        timeline = self._walk.timeline

        def compute(rows: Tensor, is_rounded: bool) -> Tensor:
            slots = self.logits.slots[rows]
            # A batch has one arithmetic: that of its last token.
            phase = next(phase for phase, its_slots in timeline.phases.items() if its_slots[slots[-1]])
            arithmetic: Arithmetic = replace(self._arithmetic, products={phase: self._arithmetic.products[phase]})
            stream, its_arithmetic = (self._end.rounded, arithmetic) if is_rounded else (self._end.exact, None)
            return head(stream.hidden[..., slots, :], Computation(its_arithmetic, timeline))[:, : self.logits.width]

        with self._walk.decoder.head(weights or self.weights) as head:
            yield compute

    def judge(self, rows: Tensor, exact: Tensor, rounded: Tensor) -> Judged:
        """Some of the run's rows against other logits."""
        dumped = self.logits.only(rows)
        return replace(self.judged, dumped=dumped, comparison=Comparison(*self._compare(dumped, exact, rounded)))

    def _replay(self, weights: Weights) -> Generator[tuple[Dumped, Tensor, Tensor], None, None]:
        # A scale that was fitted under other weights has their error.
        self.logits = self._as_dumped
        with self.loaded(weights) as compute:
            for rows in torch.arange(len(self.logits.slots)).split(BATCH):
                exact, rounded = compute(rows, False), compute(rows, True)
                if self.logits.lacks_scale:
                    self.logits = self.logits.scaled(fitted_scale(self.logits.only(rows), exact))
                yield self.logits.only(rows), exact, rounded

    def _guess(self, likely: list[Weights]) -> None:
        original: Original = self._walk.decoder.original
        others = [Requantized(original, scheme) for scheme in ("F16", "Q8_0", "Q4_0", "INT8_ROW", "INT4_ROW")]
        for weights in {each.name: each for each in (*likely, *others)}.values():
            batches = self._replay(weights)
            dumped, exact, rounded = next(batches)
            batches.close()
            noise = compare(dumped, exact, length(centred(rounded - exact)), length(centred(exact))).noise
            # By the median logit, as some may be the fault.
            own = self._own_error(centred(dumped.values - exact), weights)
            error = own.abs().median(1).values / 0.6745 * dumped.width**0.5
            if (error / noise).median() <= 1.1:
                self.weights = weights
                return
        self.weights, self._is_fitted = original, True
        self._arithmetic = replace(self._arithmetic, level=1)

    def _own_error(self, error: Tensor, weights: Weights) -> Tensor:
        """Without what layers that are replayed with the head may cause, so that their fault passes for no weights.

        Whatever they hand on, the logits stay a combination of the matrix's columns. Other weights lead out of those.
        """
        original = self._walk.decoder.original
        name = original.vocabulary_parameters[1]
        width = original.shape_of(name)[1]
        tokens = range(0, error.shape[1], max(error.shape[1] // (2 * width), 1))
        if self._walk.parts[-1].chunk is not None or len(tokens) < 1.25 * width:
            return error
        matrix = weights.rows(name, list(tokens))
        basis = torch.linalg.qr(torch.cat([matrix, torch.ones(len(matrix), 1)], 1)).Q
        error = error[:, :: tokens.step].nan_to_num(0, 0, 0)
        own: Tensor = error - error @ basis @ basis.T
        return own * math.sqrt(len(tokens) / (len(tokens) - width - 1))

    def _compare(self, dumped: Dumped, exact: Tensor, rounded: Tensor) -> tuple[Tensor, ...]:
        # A runtime may rule a few tokens out.
        is_masked = dumped.values < -1e4
        is_masked &= is_masked.float().mean(1, keepdim=True) < 0.5
        self._masked[dumped.slots] = is_masked.sum(1)
        self._masks_likeliest[dumped.slots] = is_masked.gather(1, exact.argmax(1, keepdim=True))[:, 0]
        difference = centred(torch.where(is_masked, 0, dumped.values - exact)).masked_fill_(is_masked, 0)
        shifted = replace(dumped, values=exact + difference)
        found = compare(shifted, exact, length(centred(rounded - exact)), length(centred(exact)))
        deviation = found.noise[:, None] / dumped.width**0.5
        stored = exact.abs() * (
            dumped.relative_rounding[:, None] + (2**-9 if self._arithmetic.activations == "bf16" else 0)
        )
        excess = difference.abs() / (_ONE_LOGIT * deviation.maximum((rounded - exact).abs() / 2) + 4 * stored)
        self._wrong_logits += (excess > 1).sum(0)
        # A few wrong logits among thousands hardly lengthen the error, so such a row gets the noise that they exceed.
        worst = excess.amax(1)
        noise = torch.where(worst > 1, found.noise.minimum(found.error / (worst * self._token_limit)), found.noise)
        return found.slots, found.error, torch.where(found.error.isfinite(), noise, found.noise), found.size

    @property
    def _token_limit(self) -> float:
        return TOKEN_LIMIT * _MARGIN * (FITTED_MARGIN if self._is_fitted else 1)

    def outcome(self, replayed: range) -> tuple[Outcome, list[Row]]:
        """`replayed` are the last layers, if the run lacks their output and the logits stand for it."""
        summary = (
            f"The logits of {counted(len(self.logits.slots), 'token')} were computed from the last layer's output."
        )
        outcome = Outcome("head", True, summary)
        if replayed:
            outcome.summary = f"The head was replayed together with {spanned('layer', replayed)}."
        if self.judged.is_wrong:
            outcome.faults.append(self._fault(replayed))
        elif self.judged.smallest_fault > BLIND:
            outcome = Outcome("head", False, "The noise in the head's input would hide any fault of the head.")
        if count := int(self._masked.max()):
            text = f"the run rules out up to {counted(count, 'token')} with very low logits, which were not checked"
            if self._masks_likeliest.any():
                text += "; the likeliest token is among them, so dump the logits before a grammar or a ban is applied"
            (outcome.reasons if self._masks_likeliest.any() else outcome.warnings).append(Remark("masked_logits", text))
        return outcome, [Row("head", "head", self.judged)]

    def _fault(self, replayed: range) -> Fault:
        evidence = describe(self.judged, "the row of logits")
        tokens = self.wrong_tokens
        if tokens and not replayed and len(tokens) < self.logits.width / 4:
            evidence = [f"the wrong logits are those of {self._name(tokens)}", *evidence[2:]]
        elif tokens and not replayed:
            evidence.append("the logits are wrong throughout the vocabulary")
        fault = self.judged.fault("head", evidence)
        if replayed:
            fault.stage, fault.layers = "layer", (replayed.start, replayed[-1])
            chunks = {self._walk.chunk_of(layer) for layer in replayed}
            fault.chunk = chunks.pop() if len(chunks) == 1 else None
            evidence.append(
                f"the run has no output of {spanned('layer', replayed)}, so the fault is there or in the head"
            )
        return fault

    def _name(self, tokens: list[int]) -> str:
        if len(tokens) > _LISTED:
            return f"{len(tokens)} tokens, with ids from {tokens[0]} to {tokens[-1]}"
        tokenizer = self._walk.decoder.original.tokenizer
        if tokenizer is None:
            return ", ".join(f"token {token}" for token in tokens)
        texts = tokenizer.batch_decode([[token] for token in tokens], clean_up_tokenization_spaces=False)
        return ", ".join(f"token {token} {text!r}" for token, text in zip(tokens, texts, strict=True))
