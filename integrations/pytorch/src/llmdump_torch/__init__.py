"""PyTorch runs as llmdump trees: a reference for a device's run, or a capture of any module."""

from .errors import LlmdumpError
from .hooks import Capture, capture
from .reference import load_model, write_reference
from .steps import Step, read_steps
from .tree import TokenAxis, Tree

__all__ = [
    "Capture",
    "LlmdumpError",
    "Step",
    "TokenAxis",
    "Tree",
    "capture",
    "load_model",
    "read_steps",
    "write_reference",
]
