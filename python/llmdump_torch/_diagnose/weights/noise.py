"""The error that storing a matrix in a type leaves in it, as a variance for each block of 32 values."""

import math
import re

import numpy as np
import torch
from torch.nn.functional import pad

from ..original import FLOAT_TYPES
from .gguf_file import block_size, byte_count

BLOCK = 32
# Their bits, and how many of them share a scale.
_INTEGERS = re.compile(r"INT(\d+)_(\d+)")

# The RMS error as a share of a block's largest value: the median over matrices of SmolLM2, GPT-2 and Granite that
# ggml's own quantizers rounded. For a plain type it is a step over the root of 12.
_SHARES = {
    **{"Q8_0": 0.0022, "Q5_1": 0.0156, "Q5_0": 0.0178, "Q4_1": 0.032, "Q4_0": 0.036},
    **{"Q6_K": 0.0072, "Q5_K": 0.0142, "Q4_K": 0.029, "Q3_K": 0.059, "Q2_K": 0.115},
    **{"IQ4_NL": 0.032, "IQ4_XS": 0.031, "IQ3_S": 0.065, "IQ3_XXS": 0.082, "IQ2_S": 0.103, "IQ2_XS": 0.122},
    **{"IQ2_XXS": 0.139, "IQ1_M": 0.184, "IQ1_S": 0.197, "MXFP4": 0.047, "NVFP4": 0.039, "TQ2_0": 0.31, "TQ1_0": 0.31},
    # Measured on SmolLM2 alone.
    "Q2_0": 0.29,
}
# That of bf16, which weights may have passed through on their way into any type of float.
_FLOAT_SHARE = 2**-8 / 3**0.5
# A scale is an f16, or a multiple of one, and f16 has nothing below 2^-24. NVFP4's scale ends at 2^-9.
_FLOORS = {1: 2**-25, 32: 2**-19, 64: 2**-10, 256: 2**-15}


def blocks(values: torch.Tensor, size: int = BLOCK) -> torch.Tensor:
    """[rows, blocks, size], filled up with zeros."""
    missing = -values.shape[1] % size
    return torch.unflatten(pad(values, (0, missing)) if missing else values, 1, (-1, size))


def error_share(type_name: str) -> float:
    """That of a type that was not measured follows from its bits."""
    if integers := _INTEGERS.fullmatch(type_name):
        return 1 / math.sqrt(12) / ((1 << (int(integers[1]) - 1)) - 0.5)
    return _SHARES.get(type_name, 2.0 ** -(byte_count(256, type_name) * 8 / 256))


def type_noise(values: torch.Tensor, type_name: str) -> torch.Tensor:
    if type_name in FLOAT_TYPES:
        return blocks(values).square().sum(-1) * (_FLOAT_SHARE**2 / BLOCK) + _FLOORS[1] ** 2
    largest = blocks(values).abs().amax(-1).square()
    if integers := _INTEGERS.fullmatch(type_name):
        sharing = -(-int(integers[2]) // BLOCK)
        largest = blocks(largest, sharing).amax(-1).repeat_interleave(sharing, 1)[:, : largest.shape[1]]
        return largest * error_share(type_name) ** 2 + _FLOORS[BLOCK] ** 2
    if block_size(type_name) == 256:
        # Eight blocks share one scale for their scales, so an outlier coarsens its neighbours too.
        largest += blocks(largest, 8).amax(-1).repeat_interleave(8, 1)[:, : largest.shape[1]] / 16
    return largest * error_share(type_name) ** 2 + _FLOORS.get(block_size(type_name), 0) ** 2


def _gaps(values: torch.Tensor, size: int) -> torch.Tensor:
    return torch.from_numpy(np.sort(blocks(values, size).numpy())).diff()


def grid_steps(values: torch.Tensor) -> torch.Tensor:
    """The distance between the levels that each block was rounded to, whatever the scheme. 0 if it was not.

    Among 16 values, which is the smallest group in use, two nearly always lie on neighbouring levels.
    """
    gaps = _gaps(pad(values, (0, -values.shape[1] % BLOCK)), BLOCK // 2)
    # Some values share a level even at 8 bits, where 3% of them do. Among bf16's own values it is under 1%.
    least = 0.02 * gaps.numel()
    if (gaps == 0).sum() < least - 2 * least**0.5:
        return torch.zeros(len(gaps), gaps.shape[1] // 2)
    steps = gaps.masked_fill_(~(gaps > 0), torch.inf).amin(-1)
    # Where all values are one level, the step is that of the row, or else of the matrix.
    known = steps.masked_fill(steps.isinf(), torch.nan)
    steps = torch.where(steps.isinf(), known.nanmedian(1, keepdim=True).values, known)
    return blocks(steps.nan_to_num(float(known.nanmedian().nan_to_num())), 2).mean(-1)


def level_count(values: torch.Tensor) -> int:
    """The most distinct values in any block of 32, which is at most 2 to the power of the bits."""
    return int((_gaps(values, BLOCK) > 0).sum(-1).max()) + 1
