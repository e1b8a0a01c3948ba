"""Reads the runs that llmdump stores, as NumPy arrays, and finds where they first went wrong.

This is the tool's own code, so both give the same values and verdicts. Input that cannot be used raises
`LlmdumpError`, with the message that the tool would print. Notes and warnings go to the logger `llmdump`.

Other threads run while a call reads or compares. They may share a `Run`, and so may the children of a `fork`.
Ctrl-C takes effect when `open` or `diff` returns. Names that start with `_` are private.
"""

from ._compare import diagnose, diff
from ._errors import LlmdumpError
from ._native import VERSION as __version__
from ._run import Dump, Run, open
from ._verdict import Verdict

__all__ = ["Dump", "LlmdumpError", "Run", "Verdict", "__version__", "diagnose", "diff", "open"]
