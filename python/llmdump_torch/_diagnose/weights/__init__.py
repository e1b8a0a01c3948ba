"""The weights that a device ran with: read from its file, or guessed by rounding the original's."""

from ..original import Weights
from .check import check_weights
from .device import DeviceWeights
from .facts import StatedTypes, add_facts
from .formats import open_weights
from .schemes import SCHEMES, Requantized

__all__ = [
    "SCHEMES",
    "DeviceWeights",
    "Requantized",
    "StatedTypes",
    "Weights",
    "add_facts",
    "check_weights",
    "open_weights",
]
