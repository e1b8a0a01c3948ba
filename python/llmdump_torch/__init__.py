"""PyTorch runs as llmdump trees: a reference for a device's run, or a capture of any module."""

import importlib as _importlib
import typing as _typing

from llmdump import LlmdumpError, __version__

from ._steps import Step, read_steps

# These are imported on first use, so that the commands start without PyTorch, and can say that it is missing.
_MODULES = {"Capture": "._hooks", "capture": "._hooks", "load_model": "._reference", "write_reference": "._reference"}

if _typing.TYPE_CHECKING:
    from ._hooks import Capture, capture
    from ._reference import load_model, write_reference
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_importlib.import_module(_MODULES[name], __name__), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]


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
