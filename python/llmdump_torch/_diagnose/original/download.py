"""Brings a model's files by name, as Transformers does, since not every mirror of the hub can list them."""

import json
from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

VOCABULARY_FILES = ["tokenizer.json", "tokenizer.model", "vocab.json"]
_INDEX = "model.safetensors.index.json"
_OPTIONAL_FILES = [
    *VOCABULARY_FILES,
    *("generation_config.json", "model.safetensors", _INDEX),
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt", "chat_template.jinja"),
]


def download(name: str) -> Path:
    """The model's folder in the hub's cache."""
    folder = Path(hf_hub_download(name, "config.json")).parent
    for file in _OPTIONAL_FILES:
        with suppress(EntryNotFoundError):
            hf_hub_download(name, file, revision=folder.name)
    if (folder / _INDEX).is_file():
        for shard in sorted(set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values())):
            if shard.endswith(".safetensors"):
                hf_hub_download(name, shard, revision=folder.name)
    return folder
