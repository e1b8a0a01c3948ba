"""What the scripts smollm2.sh do to the model: fetch it, tokenize for it, and plant a fault in an export of it."""

import argparse
import json
import shutil
import sys
from pathlib import Path

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


def fetch(folder: Path, layers: int) -> None:
    """With fewer layers its text is nonsense, and its weights and activations are still those of a real model."""
    from huggingface_hub import hf_hub_download

    folder.mkdir(parents=True, exist_ok=True)
    for file in ("model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(hf_hub_download(NAME, file), folder / file)
    config = json.loads(Path(hf_hub_download(NAME, "config.json")).read_bytes())
    if not 3 <= layers <= config["num_hidden_layers"]:
        sys.exit(f"give from 3 to {config['num_hidden_layers']} layers, not {layers}")
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": layers}, indent=2))


def tokenize(folder: Path, text: str) -> None:
    from tokenizers import Tokenizer

    print(*Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids, sep=",")


def plant(folder: Path, layer: int, file: Path) -> None:
    """Makes the norm before a layer's MLP 10% too strong. Every exporter stores that vector as it is, in f32."""
    from safetensors import safe_open

    with safe_open(folder / "model.safetensors", "pt") as weights:
        norm = weights.get_tensor(f"model.layers.{layer}.post_attention_layernorm.weight").float().numpy()
    content = file.read_bytes()
    if norm.tobytes() not in content:
        sys.exit(f"{file} does not hold the second norm of layer {layer}")
    file.write_bytes(content.replace(norm.tobytes(), (norm * 1.1).tobytes()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of the model, in Transformers' format")
    commands = parser.add_subparsers(required=True)
    for function, arguments in (
        (fetch, {"layers": int}),
        (tokenize, {"text": str}),
        (plant, {"layer": int, "file": Path}),
    ):
        command = commands.add_parser(function.__name__)
        command.set_defaults(function=function)
        for name, kind in arguments.items():
            command.add_argument(name, type=kind)
    options = vars(parser.parse_args())
    options.pop("function")(**options)


if __name__ == "__main__":
    main()
