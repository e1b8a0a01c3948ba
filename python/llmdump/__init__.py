"""Reads the runs that llmdump stores, as NumPy arrays, and finds where they first went wrong."""

from ._errors import LlmdumpError
from ._native import VERSION as __version__
from ._run import Dump, Run, open

__all__ = ["Dump", "LlmdumpError", "Run", "__version__", "open"]
