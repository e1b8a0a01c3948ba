"""Reads the runs that llmdump stores, as NumPy arrays, and finds where they first went wrong."""

from ._compare import diagnose, diff
from ._errors import LlmdumpError
from ._native import VERSION as __version__
from ._run import Dump, Run, open
from ._verdict import Verdict

__all__ = ["Dump", "LlmdumpError", "Run", "Verdict", "__version__", "diagnose", "diff", "open"]
