"""The weights that a device ran with: read from its file, or guessed by rounding the original's."""

from .check import check_weights
from .device import DeviceWeights, OtherModelError
from .facts import StatedTypes, add_facts
from .formats import open_weights
from .schemes import SCHEMES, Requantized

__all__ = [
    "SCHEMES",
    "DeviceWeights",
    "OtherModelError",
    "Requantized",
    "StatedTypes",
    "add_facts",
    "check_weights",
    "open_weights",
]
