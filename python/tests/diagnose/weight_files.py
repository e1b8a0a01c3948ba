"""Tiny models, and GGUF files of them that are written with none of the code under test."""

import gguf
import numpy as np
import torch
import transformers
from safetensors.numpy import load_file

LAYERS, HEADS, KV_HEADS, HEAD_DIM = 4, 4, 2, 16
SIZES = {"vocab_size": 96, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": LAYERS}
SIZES |= {"num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS, "head_dim": HEAD_DIM}
SIZES |= {"pad_token_id": None, "bos_token_id": 1, "eos_token_id": 2}
EXPERT_MATRICES = {"w1": "gate", "w2": "down", "w3": "up"}
# By Transformers' type: GGUF's architecture, and the config.
MODELS = {
    "llama": ("llama", SIZES | {"rope_theta": 1e5, "rms_norm_eps": 1e-5}),
    "qwen2": ("qwen2", SIZES),
    "gemma3_text": ("gemma3", SIZES | {"sliding_window": 8}),
    "mixtral": ("llama", SIZES | {"num_local_experts": 3}),
    "granitemoe": ("granitemoe", SIZES | {"num_local_experts": 3, "tie_word_embeddings": True}),
    "gpt2": ("gpt2", {"vocab_size": 96, "n_embd": 64, "n_layer": LAYERS, "n_head": HEADS, "n_positions": 32}),
}


def save_model(folder, model_type, seed=0, **changes):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(model_type, **MODELS[model_type][1] | changes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weights in model.parameters():
        if weights.ndim == 1:
            weights.data += 0.2 * torch.randn_like(weights)
    model.save_pretrained(folder)
    return folder


def to_ggml_order(rows, heads):
    return rows.reshape(heads, 2, -1, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


def converted(folder, model_type):
    """The tensors by their names in GGUF."""
    architecture = MODELS[model_type][0]
    kind = next(kind for kind, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(kind, LAYERS + 1)
    tensors = {}
    for key, values in sorted(load_file(folder / "model.safetensors").items()):
        if ".experts." in key:
            _, _, layer, _, _, _, matrix, _ = key.split(".")
            name = f"blk.{layer}.ffn_{EXPERT_MATRICES[matrix]}_exps.weight"
            tensors[name] = np.stack([*tensors.get(name, []), values])
        elif "input_linear" in key:
            for part, half in zip(("gate", "up"), np.split(values, 2, axis=1), strict=True):
                tensors[f"blk.{key.split('.')[2]}.ffn_{part}_exps.weight"] = half
        else:
            if architecture in ("llama", "granitemoe") and ("q_proj" in key or "k_proj" in key):
                values = to_ggml_order(values, len(values) // HEAD_DIM)
            if architecture == "gemma3" and key.endswith("norm.weight"):
                values = values + 1
            if architecture == "gpt2" and ".c_" in key:
                values = values.T
            tensors[names.get_name(key, try_suffixes=(".weight", ".bias"))] = values
    return tensors


def write_gguf(path, folder, model_type, type_name="Q4_0", change=None, settings=None, imatrix=None):
    """`change` edits the tensors before they are rounded. A setting of None is left out."""
    architecture = MODELS[model_type][0]
    config = transformers.AutoConfig.from_pretrained(folder)
    rope = getattr(config, "rope_parameters", None) or {"rope_theta": getattr(config, "rope_theta", None)}
    stated = {
        "block_count": config.num_hidden_layers,
        "attention.head_count": HEADS,
        "attention.head_count_kv": getattr(config, "num_key_value_heads", None),
        "attention.layer_norm_rms_epsilon": getattr(config, "rms_norm_eps", None),
        "attention.sliding_window": getattr(config, "sliding_window", None),
        "rope.freq_base": rope.get("full_attention", rope)["rope_theta"],
    }
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in (stated | (settings or {})).items():
        if value is not None:
            writer.add_key_value(f"{architecture}.{key}", value, gguf.GGUFValueType.get_type(value))
    if imatrix:
        writer.add_string("quantize.imatrix.file", imatrix)
    writer.add_token_list([f"token {index}" for index in range(config.vocab_size)])
    writer.add_token_types([1] * config.vocab_size)
    tensors = converted(folder, model_type)
    if change:
        change(tensors)
    for name, values in tensors.items():
        kind = gguf.GGMLQuantizationType["F32" if values.ndim == 1 or "gate_inp" in name else type_name]
        writer.add_tensor(name, gguf.quantize(np.ascontiguousarray(values, np.float32), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
