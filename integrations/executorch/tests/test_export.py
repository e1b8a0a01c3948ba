"""The taps and the saved weights of a tiny eager model, in both orders of RoPE, against Transformers."""

import sys
from pathlib import Path

import pytest
import torch
import transformers
from executorch.examples.models.llama.llama_transformer import construct_transformer
from executorch.examples.models.llama.model_args import ModelArgs
from safetensors.torch import load_file

sys.path.insert(0, str(Path(__file__).parent.parent))
import add_taps
from checkpoints import save_weights

TOKENS = torch.tensor([[3, 17, 40, 8, 9]])


def tiny(**changes):
    torch.manual_seed(0)
    sizes = {"dim": 64, "hidden_dim": 96, "n_layers": 2, "n_heads": 4, "n_kv_heads": 2, "vocab_size": 48}
    return construct_transformer(ModelArgs(**sizes, generate_full_logits=True, **changes)).eval()


@pytest.mark.parametrize("use_hf_rope", [False, True])
def test_the_taps_show_what_transformers_makes_of_the_saved_weights(use_hf_rope, tmp_path, monkeypatch):
    model, calls = tiny(use_hf_rope=use_hf_rope), []
    save_weights(model, tmp_path / "weights.safetensors")
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 48}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2, rms_norm_eps=1e-5)
    reference = transformers.LlamaForCausalLM(config)
    reference.load_state_dict(load_file(tmp_path / "weights.safetensors"))
    reference.model.norm.register_forward_pre_hook(lambda _, arguments: calls.append(arguments[0]))
    expected = reference(TOKENS, output_hidden_states=True)

    record = add_taps.record
    monkeypatch.setattr(add_taps, "record", lambda *arguments: calls.append(arguments) or record(*arguments))
    add_taps.add_taps(model)
    with torch.no_grad():
        model(TOKENS[:, :2])
        logits = model(TOKENS)
    last_output, _, (_, tokens, position, states) = calls
    assert (tokens.tolist(), position.tolist()) == (TOKENS.tolist(), [0])
    torch.testing.assert_close([*states, logits], [*expected.hidden_states[:-1], last_output, expected.logits])


def test_what_cannot_be_dumped_or_saved_is_refused(tmp_path):
    with pytest.raises(ValueError, match="from tokens to logits"):
        add_taps.add_taps(tiny(apply_output=False))
    model = tiny()
    add_taps.add_taps(model)
    with pytest.raises(ValueError, match="padded"):
        model(TOKENS, {"last_valid_token_pos": 2})
    model.output.weight = torch.nn.Parameter(model.output.weight.to(torch.int8), requires_grad=False)
    with pytest.raises(ValueError, match=r"output\.weight is packed"):
        save_weights(model, tmp_path / "weights.safetensors")
