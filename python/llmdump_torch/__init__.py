"""PyTorch runs as llmdump trees: a reference for a device's run, or a capture of any module."""

from ._errors import LlmdumpError
from ._hooks import Capture, capture
from ._reference import load_model, write_reference
from ._steps import Step, read_steps
from ._version import __version__

__all__ = [
    "Capture",
    "LlmdumpError",
    "Step",
    "__version__",
    "capture",
    "load_model",
    "read_steps",
    "write_reference",
]
