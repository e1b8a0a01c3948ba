"""Small GGUF models with random weights. Each architecture shows its tokens' positions in another way."""

import gguf
import numpy as np

LAYERS, WIDTH, HEADS, KV_HEADS, HIDDEN, VOCABULARY = 3, 256, 4, 2, 96, 100
HEAD_DIM = WIDTH // HEADS
# Mamba's inner width, state size, convolution length and time-step rank.
INNER, STATE, CONVOLUTION, RANK = 2 * WIDTH, 16, 4, 8


def _rotary():
    layer = {
        "attn_norm.weight": [WIDTH],
        "attn_q.weight": [WIDTH, WIDTH],
        "attn_k.weight": [KV_HEADS * HEAD_DIM, WIDTH],
        "attn_v.weight": [KV_HEADS * HEAD_DIM, WIDTH],
        "attn_output.weight": [WIDTH, WIDTH],
        "ffn_norm.weight": [WIDTH],
        "ffn_gate.weight": [HIDDEN, WIDTH],
        "ffn_up.weight": [HIDDEN, WIDTH],
        "ffn_down.weight": [WIDTH, HIDDEN],
    }
    return {"output_norm.weight": [WIDTH]}, layer


def _with_biases(shapes):
    return {f"{name}.weight": shape for name, shape in shapes.items()} | {
        f"{name}.bias": shape[:1] for name, shape in shapes.items()
    }


def _fused(architecture):
    layer = {
        "attn_norm": [WIDTH],
        "attn_qkv": [3 * WIDTH, WIDTH],
        "attn_output": [WIDTH, WIDTH],
        "ffn_norm": [WIDTH],
        "ffn_up": [HIDDEN, WIDTH],
        "ffn_down": [WIDTH, HIDDEN],
    }
    outer = _with_biases({"output_norm": [WIDTH]})
    if architecture == "gpt2":
        outer["position_embd.weight"] = [256, WIDTH]
    else:
        outer |= _with_biases({"token_embd_norm": [WIDTH]})
    return outer, _with_biases(layer)


def _recurrent():
    layer = {
        "attn_norm.weight": [WIDTH],
        "ssm_in.weight": [2 * INNER, WIDTH],
        "ssm_x.weight": [RANK + 2 * STATE, INNER],
        "ssm_a": [INNER, STATE],
        "ssm_d": [INNER],
        "ssm_out.weight": [WIDTH, INNER],
    }
    return {"output_norm.weight": [WIDTH]}, layer | _with_biases(
        {"ssm_conv1d": [INNER, CONVOLUTION], "ssm_dt": [INNER, RANK]}
    )


def _norms_after():
    layer = {name: [WIDTH, WIDTH] for name in ("attn_q", "attn_k", "attn_v", "attn_output")}
    layer |= {"ffn_up": [HIDDEN, WIDTH], "ffn_down": [WIDTH, HIDDEN]}
    layer |= {"attn_output_norm": [WIDTH], "layer_output_norm": [WIDTH]}
    outer = {"position_embd.weight": [256, WIDTH], "token_types.weight": [2, WIDTH]}
    return outer | _with_biases({"token_embd_norm": [WIDTH]}), _with_biases(layer)


def write_model(path, architecture, halves=()):
    is_fused = architecture in ("gpt2", "bloom")
    shapes_of = {"mamba": _recurrent, "bert": _norms_after}.get(architecture, _rotary)
    outer, layer = _fused(architecture) if is_fused else shapes_of()
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(VOCABULARY)
    writer.add_block_count(LAYERS)
    writer.add_context_length(256)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_layer_norm_eps(1e-5)
    writer.add_layer_norm_rms_eps(1e-5)
    if architecture == "mamba":
        writer.add_head_count(0)
        writer.add_ssm_inner_size(INNER)
        writer.add_ssm_state_size(STATE)
        writer.add_ssm_conv_kernel(CONVOLUTION)
        writer.add_ssm_time_step_rank(RANK)
    else:
        writer.add_head_count(HEADS)
        writer.add_head_count_kv(HEADS if is_fused or architecture == "bert" else KV_HEADS)
    if architecture.endswith("bert"):
        writer.add_causal_attention(False)
        writer.add_token_type_count(2)
    shapes = {"token_embd.weight": [VOCABULARY, WIDTH], **outer}
    shapes |= {f"blk.{index}.{name}": shape for index in range(LAYERS) for name, shape in layer.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.normal(1 if name.endswith("norm.weight") else 0, shape[-1] ** -0.5, shape)
        writer.add_tensor(name, values.astype(np.float16 if name in halves else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
