import pytest
import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from llmdump_torch._diagnose.original import Original

TEXT = {
    "vocab_size": 64,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "intermediate_size": 64,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
PER_LAYER = {"vocab_size_per_layer_input": 64, "hidden_size_per_layer_input": 8, "num_kv_shared_layers": 0}
MODELS = {
    "llama": TEXT | {"tie_word_embeddings": True},
    "gpt2": {"vocab_size": 64, "n_embd": 32, "n_layer": 2, "n_head": 4},
    "phi3": TEXT,
    # More than ten, as expert 10 sorts before expert 2.
    "mixtral": TEXT | {"num_local_experts": 12},
    "granitemoe": TEXT | {"num_local_experts": 4},
    "gemma3_text": TEXT,
    "gemma3n_text": TEXT | PER_LAYER | {"activation_sparsity_pattern": [0.0, 0.0]},
    "gemma4_text": TEXT | PER_LAYER,
    "mistral3": {"text_config": TEXT | {"model_type": "mistral"}, "vision_config": VISION},
    "gemma3": {"text_config": TEXT, "vision_config": VISION},
}


@pytest.mark.parametrize("model_type", MODELS)
def test_a_loaded_skeleton_computes_what_transformers_does(model_type, tmp_path):
    if model_type not in transformers.CONFIG_MAPPING:
        pytest.skip("this version of Transformers lacks the model")
    torch.manual_seed(0)
    factory = AutoModelForImageTextToText if "text_config" in MODELS[model_type] else AutoModelForCausalLM
    model = factory.from_config(AutoConfig.for_model(model_type, **MODELS[model_type]), attn_implementation="eager")
    model.eval().save_pretrained(tmp_path, max_shard_size="40KB")
    ids = torch.tensor([[3, 4, 5, 6, 7]])

    original = Original(tmp_path)
    assert len(original.layers) == 2
    assert original.tokenizer is None
    with original.loaded(original.decoder), original.loaded(original.head):
        assert torch.equal(original.model(input_ids=ids).logits, model(input_ids=ids).logits)
    assert all(parameter.is_meta for parameter in original.model.parameters())


def test_a_checkpoint_of_the_base_model_gains_its_prefix(tmp_path):
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("gpt2", **MODELS["gpt2"]))
    model.transformer.save_pretrained(tmp_path)
    assert torch.equal(Original(tmp_path).rows("lm_head.weight", [5, 2, 5]), model.lm_head.weight[[5, 2, 5]])
