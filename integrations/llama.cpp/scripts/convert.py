"""Converts SmolLM2, GPT-2 or Granite's mixture of experts, or a model built like one of them, to GGUF."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from numpy.typing import NDArray
from safetensors import safe_open

TYPES = {
    "f32": (gguf.GGMLQuantizationType.F32, gguf.LlamaFileType.ALL_F32),
    "f16": (gguf.GGMLQuantizationType.F16, gguf.LlamaFileType.MOSTLY_F16),
    "q8_0": (gguf.GGMLQuantizationType.Q8_0, gguf.LlamaFileType.MOSTLY_Q8_0),
}
# As llama.cpp's own converter keeps them: the table of positions, and a router.
KEPT_IN_F32 = ("position_embd.weight", "ffn_gate_inp.weight")

Json = dict[str, Any]
Weights = NDArray[np.float32]
Named = Iterator[tuple[str, Weights]]


def fetch(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    # By name, since not every mirror of the hub can list a model's files.
    folder = Path(hf_hub_download(model, "config.json")).parent
    try:
        index = read_json(Path(hf_hub_download(model, "model.safetensors.index.json", revision=folder.name)))
        weights = sorted(set(index["weight_map"].values()))
    except EntryNotFoundError:
        weights = ["model.safetensors"]
    for file in ["tokenizer.json", "tokenizer_config.json", *weights]:
        hf_hub_download(model, file, revision=folder.name)
    return folder


def read_json(path: Path) -> Json:
    try:
        content: Json = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from error
    return content


def add_llama_sizes(writer: gguf.GGUFWriter, config: Json) -> None:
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


def add_granite_sizes(writer: gguf.GGUFWriter, config: Json) -> None:
    add_llama_sizes(writer, config)
    writer.add_expert_count(config["num_local_experts"])
    writer.add_expert_used_count(config["num_experts_per_tok"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def add_gpt2_sizes(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(config.get("n_inner") or 4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])


def interleave(weights: Weights, heads: int) -> Weights:
    """Transformers rotates a head's channel i with i + half; ggml's Llama rotates neighbours."""
    head_dim = len(weights) // heads
    within_head = np.arange(head_dim).reshape(2, -1).T.ravel()
    return weights.take((np.arange(heads)[:, None] * head_dim + within_head).ravel(), axis=0)


def arrange_llama(name: str, weights: Weights, config: Json) -> Named:
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}.get(name.split(".")[-2])
    yield name, interleave(weights, heads) if heads else weights


def arrange_granite(name: str, weights: Weights, config: Json) -> Named:
    if name.endswith("input_linear.weight"):
        # Each expert's gate and up matrices are stacked.
        for part, half in zip(("gate", "up"), np.split(weights, 2, axis=1), strict=True):
            yield f"blk.{name.split('.')[2]}.ffn_{part}_exps.weight", half
    else:
        yield from arrange_llama(name, weights, config)


def arrange_gpt2(name: str, weights: Weights, _: Json) -> Named:
    # These two are the causal mask. A layer's matrices are stored with one row for each input.
    if not name.endswith((".attn.bias", ".attn.masked_bias")):
        yield "transformer." + name.removeprefix("transformer."), weights.T if ".c_" in name else weights


@dataclass(frozen=True)
class Family:
    architecture: gguf.MODEL_ARCH
    activation: str
    # The steps of the tokenizer's `pre_tokenizer`, and llama.cpp's name for them.
    splitters: list[str]
    splitters_name: str
    add_sizes: Callable[[gguf.GGUFWriter, Json], None]
    arrange: Callable[[str, Weights, Json], Named]


FAMILIES = {
    "llama": Family(gguf.MODEL_ARCH.LLAMA, "silu", ["Digits", "ByteLevel"], "smollm", add_llama_sizes, arrange_llama),
    "gpt2": Family(gguf.MODEL_ARCH.GPT2, "gelu_new", ["ByteLevel"], "gpt-2", add_gpt2_sizes, arrange_gpt2),
    "granitemoe": Family(
        gguf.MODEL_ARCH.GRANITE_MOE, "silu", ["ByteLevel"], "gpt-2", add_granite_sizes, arrange_granite
    ),
}


def find_family(config: Json, tokenizer: Json) -> Family:
    """Anything else would convert without an error, and then compute something else."""

    def require(is_met: bool, need: str) -> None:
        if not is_met:
            raise ValueError(f"this converter needs {need}; use llama.cpp's convert_hf_to_gguf.py")

    require(config.get("model_type") in FAMILIES, "the Llama, GPT-2 or Granite MoE architecture")
    family = FAMILIES[config["model_type"]]
    splitter = tokenizer.get("pre_tokenizer") or {}
    splitters = [part.get("type") for part in splitter.get("pretokenizers", [splitter])]
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    activation = config.get("hidden_act", config.get("activation_function"))
    require(activation == family.activation, f"the activation {family.activation}")
    require(rope.get("rope_type", rope.get("type", "default")) == "default", "unscaled rotary embeddings")
    require(splitters == family.splitters, f"a tokenizer that splits as {family.splitters_name} does")
    return family


def add_tokenizer(writer: gguf.GGUFWriter, family: Family, config: Json, tokenizer: Json) -> None:
    tokens = [f"[PAD{index}]" for index in range(config["vocab_size"])]
    types = [gguf.TokenType.UNUSED] * len(tokens)
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index], types[index] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        types[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.splitters_name)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def read_weights(folder: Path, family: Family, config: Json) -> Named:
    """The tensors under llama.cpp's names and in its layout."""
    names = gguf.get_tensor_name_map(family.architecture, config.get("num_hidden_layers") or config["n_layer"])
    files = sorted(folder.glob("model*.safetensors"))
    if not files:
        raise ValueError(f"{folder} has no model*.safetensors")
    for file in files:
        with safe_open(file, "numpy") as source:
            for stored in source.keys():  # noqa: SIM118  (not a dict)
                for part, weights in family.arrange(stored, source.get_tensor(stored).astype(np.float32), config):
                    name = names.get_name(part, try_suffixes=(".weight", ".bias"))
                    if name is None:
                        raise ValueError(f"llama.cpp has no place for the tensor {stored}")
                    yield name, np.ascontiguousarray(weights)


def convert(folder: Path, name: str, output: Path, weight_type: str) -> None:
    config, tokenizer = read_json(folder / "config.json"), read_json(folder / "tokenizer.json")
    family = find_family(config, tokenizer)
    kind, file_type = TYPES[weight_type]
    # Under another name until it is whole, so that an interrupted run leaves no model.
    partial = output.with_name(output.name + ".partial")
    writer = gguf.GGUFWriter(partial, gguf.MODEL_ARCH_NAMES[family.architecture])
    writer.add_name(name)
    writer.add_file_type(file_type)
    family.add_sizes(writer, config)
    add_tokenizer(writer, family, config, tokenizer)
    if template := read_json(folder / "tokenizer_config.json").get("chat_template"):
        writer.add_chat_template(template)
    for tensor, weights in read_weights(folder, family, config):
        if weights.ndim == 1 or tensor.endswith(KEPT_IN_F32):
            writer.add_tensor(tensor, weights)
        else:
            writer.add_tensor(tensor, gguf.quants.quantize(weights, kind), raw_dtype=kind)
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
