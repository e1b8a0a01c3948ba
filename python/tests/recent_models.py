"""Tiny random models of recent architectures, with sizes that are whole blocks of ggml's types."""

import pytest
import torch
import transformers

LAYERS = 4
TEXT = {"vocab_size": 256, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": LAYERS}
TEXT |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32, "initializer_range": 0.1}
TEXT |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
WINDOWS = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"] * (LAYERS // 2)}
PER_LAYER_INPUTS = {"vocab_size_per_layer_input": 256, "hidden_size_per_layer_input": 32, "num_kv_shared_layers": 2}
THREE_AXES = {"rope_scaling": {"rope_type": "default", "mrope_section": [6, 5, 5], "mrope_interleaved": True}}
VISION = {"hidden_size": 32, "intermediate_size": 32, "patch_size": 4}
RECENT = {
    "qwen3": TEXT,
    "gemma3_text": TEXT | WINDOWS,
    "gemma3n_text": TEXT | WINDOWS | PER_LAYER_INPUTS | {"activation_sparsity_pattern": [0.9, 0.0, 0.0, 0.0]},
    "gemma4_text": TEXT | WINDOWS | PER_LAYER_INPUTS | {"global_head_dim": 64},
    "phi": TEXT | {"partial_rotary_factor": 0.5},
    "phi3": TEXT,
    "mixtral": TEXT | {"num_local_experts": 4},
    "qwen3_vl": {
        "text_config": TEXT | THREE_AXES,
        "vision_config": VISION | {"depth": 1, "num_heads": 2, "out_hidden_size": 128, "deepstack_visual_indexes": []},
    },
    # Its vision tower has more weights than its text decoder.
    "mistral3": {
        "text_config": TEXT | {"model_type": "mistral"},
        "vision_config": VISION | {"model_type": "pixtral", "num_hidden_layers": 2, "intermediate_size": 8192},
    },
}


def recent_model(model_type):
    if model_type not in transformers.CONFIG_MAPPING:
        pytest.skip(f"Transformers {transformers.__version__} has no {model_type}")
    torch.manual_seed(0)
    settings = {key: dict(value) if isinstance(value, dict) else value for key, value in RECENT[model_type].items()}
    is_wrapper = "vision_config" in settings
    factory = transformers.AutoModelForImageTextToText if is_wrapper else transformers.AutoModelForCausalLM
    model = factory.from_config(transformers.AutoConfig.for_model(model_type, **settings)).eval()
    # Norms and gates start at exactly 0 or 1, which would hide a mix-up of two.
    for weights in model.parameters():
        if weights.ndim == 1:
            weights.data += 0.1 * torch.randn_like(weights)
    return model
