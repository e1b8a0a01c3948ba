"""Between Transformers' checkpoints and ExecuTorch's, for models that are built like Llama.

As a command, it writes a folder's model as the checkpoint.pth and params.json that export_llm takes.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

# Each module's name in ExecuTorch, and in Transformers.
_OUTER = {"tok_embeddings": "model.embed_tokens", "norm": "model.norm", "output": "lm_head"}
_IN_LAYER = {
    "attention_norm": "input_layernorm",
    "attention.wq": "self_attn.q_proj",
    "attention.wk": "self_attn.k_proj",
    "attention.wv": "self_attn.v_proj",
    "attention.wo": "self_attn.o_proj",
    "attention.q_norm_fn": "self_attn.q_norm",
    "attention.k_norm_fn": "self_attn.k_norm",
    "ffn_norm": "post_attention_layernorm",
    "feed_forward.w1": "mlp.gate_proj",
    "feed_forward.w2": "mlp.down_proj",
    "feed_forward.w3": "mlp.up_proj",
}
_ROTATED = ("q_proj", "k_proj", "q_norm", "k_norm")
# The same for the settings.
_SETTINGS = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "n_kv_heads": "num_key_value_heads",
    "vocab_size": "vocab_size",
    "norm_eps": "rms_norm_eps",
    "rope_theta": "rope_theta",
}


def _names(layers: int) -> dict[str, str]:
    modules = _OUTER | {
        f"layers.{layer}.{own}": f"model.layers.{layer}.{theirs}"
        for layer in range(layers)
        for own, theirs in _IN_LAYER.items()
    }
    return {f"{own}.{part}": f"{theirs}.{part}" for own, theirs in modules.items() for part in ("weight", "bias")}


def save_weights(model: Any, path: Path) -> None:
    """What the quantizer left of them, as floats under Transformers' names."""
    names = _names(len(model.layers))
    tensors: dict[str, Tensor] = {}
    for own, stored in model.state_dict().items():
        if own not in names:
            continue
        values = stored.detach().dequantize() if hasattr(stored, "qdata") else stored
        if not values.is_floating_point():
            raise ValueError(f"{own} is packed in a way that is not read; leave out --save-weights")
        # Meta's RoPE turns neighbouring rows, and Transformers' the two halves of a head.
        if not model.params.use_hf_rope and names[own].split(".")[-2] in _ROTATED:
            values = values.unflatten(0, (-1, model.params.head_dim // 2, 2)).transpose(1, 2).flatten(0, 2)
        tensors[names[own]] = values.to(torch.float32, copy=True).contiguous()
    save_file(tensors, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder with config.json and model.safetensors")
    parser.add_argument("output", type=Path, help="a folder")
    options = parser.parse_args()
    config = json.loads((options.model / "config.json").read_bytes())
    if config["model_type"] != "llama" or config.get("rope_scaling") or "rope_theta" not in config:
        parser.error("this converts only a Llama model whose config gives rope_theta and no scaling")
    params = {own: config[theirs] for own, theirs in _SETTINGS.items()} | {"use_hf_rope": True}
    tensors = load_file(options.model / "model.safetensors")
    tensors.setdefault("lm_head.weight", tensors["model.embed_tokens.weight"])
    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "params.json").write_text(json.dumps(params))
    checkpoint = {own: tensors[theirs] for own, theirs in _names(params["n_layers"]).items() if theirs in tensors}
    torch.save(checkpoint, options.output / "checkpoint.pth")


if __name__ == "__main__":
    main()
