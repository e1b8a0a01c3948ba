"""Converts a Hugging Face model of SmolLM2's kind (Llama layers, SmolLM's tokenizer) to GGUF."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import safe_open

TYPES = {
    "f32": (gguf.GGMLQuantizationType.F32, gguf.LlamaFileType.ALL_F32),
    "f16": (gguf.GGMLQuantizationType.F16, gguf.LlamaFileType.MOSTLY_F16),
    "q8_0": (gguf.GGMLQuantizationType.Q8_0, gguf.LlamaFileType.MOSTLY_Q8_0),
}


def fetch(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model*.safetensors"]
    return Path(snapshot_download(model, allow_patterns=files))


def read_json(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from error
    return content


def check_supported(config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    """Anything else would convert without an error, and then compute something else."""
    splitters = [part["type"] for part in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])]
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    needs = {
        "the Llama architecture": config.get("model_type") == "llama" and config.get("hidden_act") == "silu",
        "unscaled rotary embeddings": rope.get("rope_type", rope.get("type", "default")) == "default",
        "SmolLM's tokenizer": splitters == ["Digits", "ByteLevel"],
    }
    for need, is_met in needs.items():
        if not is_met:
            raise ValueError(f"this converter needs {need}; use llama.cpp's convert_hf_to_gguf.py")


def add_sizes(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    head_dim = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_dim)
    writer.add_value_length(head_dim)
    writer.add_rope_dimension_count(head_dim)
    writer.add_rope_freq_base((config.get("rope_parameters") or config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    tokens = [f"[PAD{index}]" for index in range(config["vocab_size"])]
    types = [gguf.TokenType.UNUSED] * len(tokens)
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index], types[index] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        types[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def interleave(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Transformers rotates a head's channel i with i + half; ggml's Llama rotates neighbours."""
    head_dim = len(weights) // heads
    within_head = np.arange(head_dim).reshape(2, -1).T.ravel()
    return weights.take((np.arange(heads)[:, None] * head_dim + within_head).ravel(), axis=0)


def add_weights(writer: gguf.GGUFWriter, config: dict[str, Any], folder: Path, kind: gguf.GGMLQuantizationType) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    files = sorted(folder.glob("model*.safetensors"))
    if not files:
        raise ValueError(f"{folder} has no model*.safetensors")
    for file in files:
        with safe_open(file, "numpy") as source:
            for source_name in source.keys():  # noqa: SIM118  (not a dict)
                name = names.get_name(source_name, try_suffixes=(".weight", ".bias"))
                if name is None:
                    raise ValueError(f"llama.cpp has no place for the tensor {source_name}")
                weights = source.get_tensor(source_name).astype(np.float32)
                if heads := rotary_heads.get(name.split(".")[-2]):
                    weights = interleave(weights, heads)
                if weights.ndim == 1:
                    writer.add_tensor(name, weights)
                else:
                    writer.add_tensor(name, gguf.quants.quantize(weights, kind), raw_dtype=kind)


def convert(folder: Path, name: str, output: Path, weight_type: str) -> None:
    config, tokenizer = read_json(folder / "config.json"), read_json(folder / "tokenizer.json")
    check_supported(config, tokenizer)
    kind, file_type = TYPES[weight_type]
    # Under another name until it is whole, so that an interrupted run leaves no model.
    partial = output.with_name(output.name + ".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    writer.add_name(name)
    writer.add_file_type(file_type)
    add_sizes(writer, config)
    add_tokenizer(writer, config, tokenizer)
    if template := read_json(folder / "tokenizer_config.json").get("chat_template"):
        writer.add_chat_template(template)
    add_weights(writer, config, folder, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on Hugging Face, or a folder")
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    parser.add_argument("--type", choices=TYPES, default="f16", help="the type of the matrices (default: f16)")
    arguments = parser.parse_args()
    try:
        convert(fetch(arguments.model), Path(arguments.model).name, arguments.output, arguments.type)
    except KeyError as error:
        sys.exit(f"cannot convert {arguments.model}: its configuration has no {error}")
    except (OSError, ValueError) as error:
        sys.exit(f"cannot convert {arguments.model}: {error}")


if __name__ == "__main__":
    main()
