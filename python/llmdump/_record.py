"""The tool's JSON, as Python objects."""

import json
from typing import Any


class Record(dict[str, Any]):
    """A JSON object whose keys are attributes too."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"there is no {key!r} among {', '.join(self)}")
        return self[key]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


def parse(text: str) -> Any:
    return json.loads(text, object_hook=Record)
