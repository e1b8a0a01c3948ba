"""The extra `torch`, without which only reading and `diff` work."""

from importlib.util import find_spec

from ._errors import LlmdumpError


def require_torch(*others: str) -> None:
    """Fails in one line, where an import would fail with a traceback. `others` are needed too."""
    if missing := [name for name in ("torch", "transformers", *others) if find_spec(name) is None]:
        raise LlmdumpError(f"this needs llmdump's extra `torch`; add what is missing: pip install {' '.join(missing)}")
