"""Builds and starts the stand-in for MediaTek's runner."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import torch

HERE = Path(__file__).parent
ROOT = HERE.parents[2]


@dataclass(frozen=True)
class Settings:
    # By chunk.
    layers: Sequence[int]
    token_size: int = 8
    decode_size: int = 1
    remainder: Literal["first", "last"] = "first"
    # With an empty cache. Later steps are padded on the right.
    padding: Literal["left", "right"] = "left"
    dtype: Literal["i16", "f16"] = "i16"
    head: Literal["last", "separate"] = "last"
    cache_dtype: Literal["i16", "f16", "i8"] = "i16"
    cache_size: int = 48
    # The outermost axis.
    cache_layout: Literal["heads", "positions", "channels"] = "heads"
    cache_newest: Literal["last", "appended"] = "last"
    decode: int = 6
    # Whether the last decode step's token is a stop token, which is not dumped.
    stops: bool = False
    # How many tokens a decode step dumps as sampled.
    accepted: int = 1
    fault: Literal["", "mlp", "position", "skip", "scramble", "zeros"] = ""
    fault_layer: int = -1
    fault_when: Literal["always", "prompt", "decode"] = "always"
    fault_factor: float = 1.5


def build(folder: Path) -> Path:
    """Against the C library in $LLMDUMP_BUILD, which is cargo's folder."""
    library = Path(os.environ.get("LLMDUMP_BUILD", ROOT / "target/debug")).resolve()
    flags = ["-std=c++17", "-O2", "-ftree-vectorize", "-ffast-math", "-Wall", "-Wextra", "-Werror"]
    links = [f"-I{ROOT}/crates/capi/include", f"-L{library}", "-lllmdump", f"-Wl,-rpath,{library}"]
    subprocess.run(["c++", *flags, HERE / "main.cpp", *links, "-o", folder / "runner"], check=True)
    return folder / "runner"


def round_to_4_bits(model: Any, block: int) -> None:
    """The layers' matrices, with one scale for each `block` inputs, or for each row if that is 0."""
    for matrix in (each.data for each in model.model.layers.parameters() if each.ndim == 2):
        blocks = matrix.view(-1, block or matrix.shape[1])
        scale = blocks.abs().amax(1, keepdim=True) / 7
        blocks.div_(scale).round_().mul_(scale)


def export(model: Any, file: Path) -> Path:
    """Writes a Llama of Transformers as llama.h reads it."""
    config, decoder = model.config, model.model
    sizes = [config.num_hidden_layers, config.hidden_size, config.num_attention_heads, config.num_key_value_heads]
    sizes += [config.head_dim, config.intermediate_size, config.vocab_size]
    modules = [decoder.embed_tokens]
    for layer in decoder.layers:
        attention, mlp = layer.self_attn, layer.mlp
        modules += [layer.input_layernorm, attention.q_proj, attention.k_proj, attention.v_proj, attention.o_proj]
        modules += [layer.post_attention_layernorm, mlp.gate_proj, mlp.up_proj, mlp.down_proj]
    header = torch.tensor([*sizes, config.rms_norm_eps, config.rope_parameters["rope_theta"]])
    with file.open("wb") as out:
        for tensor in (header, *(module.weight for module in (*modules, decoder.norm, model.lm_head))):
            tensor.detach().float().numpy().tofile(out)
    return file


def run(
    program: Path,
    weights: Path,
    folder: Path,
    prompts: Sequence[tuple[str, Sequence[int]]],
    settings: Settings,
    **dump: str,
) -> Path:
    """Each prompt is its text and its tokens. `dump` has llmdump's settings, such as `level="2"`."""
    words = [f"model={weights}", *(f"{key}={_spelled(value)}" for key, value in asdict(settings).items())]
    for text, tokens in prompts:
        words += [f"text={text}", f"prompt={_spelled(tokens)}"]
    variables = {f"LLMDUMP_{key.upper()}": value for key, value in ({"level": "1", "dir": str(folder)} | dump).items()}
    subprocess.run([program, *words], env=variables, check=True)
    return folder


def _spelled(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(str, value))
    return str(int(value) if isinstance(value, bool) else value)
