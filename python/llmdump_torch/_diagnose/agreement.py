"""How the run's logits compare with those of the original model, which is what a user of the device notices."""

from dataclasses import dataclass

import torch

from .judge.head import BATCH
from .replay.arithmetic import Computation
from .replay.decoder import Decoder
from .replay.dumps import Dumped
from .replay.reference import Reference


@dataclass(frozen=True)
class Agreement:
    top1_agreement: float
    kl_mean: float
    kl_max: float
    # By slot, the token that the original model finds likeliest to follow.
    likeliest: dict[int, int]


def measure_agreement(logits: Dumped, reference: Reference, decoder: Decoder) -> Agreement | None:
    logits = logits.only(reference.is_sound[logits.slots] & (logits.slots < decoder.timeline.first_shifted_slot))
    if not logits.paths:
        return None
    hidden, divergences, likeliest = reference.hidden, [], []
    with decoder.head(decoder.original) as head:
        for slots, rows in zip(logits.slots.split(BATCH), logits.values.split(BATCH), strict=True):
            wanted = head(hidden[..., slots, :], Computation(None, decoder.timeline))[:, : logits.width]
            likeliest.append(wanted.argmax(1))
            wanted = wanted.masked_fill(rows == -torch.inf, -1e9).log_softmax(1)
            divergences.append((wanted.exp() * (wanted - rows.clamp_min(-1e9).log_softmax(1))).sum(1).clamp_min(0))
    divergence, tokens = torch.cat(divergences), torch.cat(likeliest)
    return Agreement(
        float((tokens == logits.values.argmax(1)).float().mean()),
        float(divergence.mean()),
        float(divergence.max()),
        dict(zip(logits.slots.tolist(), tokens.tolist(), strict=True)),
    )
