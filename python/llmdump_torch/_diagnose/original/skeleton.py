"""A Transformers model whose parameters take no memory."""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from ..._errors import LlmdumpError

IS_TRANSFORMERS_4 = transformers.__version__.startswith("4.")


def _to_meta(_module: nn.Module, _name: str, parameter: nn.Parameter) -> nn.Parameter:
    return parameter if parameter.is_meta else nn.Parameter(parameter.to("meta"), requires_grad=False)


def build_skeleton(folder: Path) -> Any:
    """Buffers stay real: RoPE's frequencies are computed when the model is built, and no file holds them."""
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if getattr(config, "quantization_config", None):
        raise LlmdumpError("it is quantized itself; give the model that it was made from")
    is_wrapper = config.get_text_config() is not config
    factory: Any = transformers.AutoModelForCausalLM
    if is_wrapper and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        factory = transformers.AutoModelForImageTextToText
    # A config may name a kernel to download, which is code too.
    kernels = {"attn_implementation": "eager"} | ({} if IS_TRANSFORMERS_4 else {"experts_implementation": "eager"})
    with register_module_parameter_registration_hook(_to_meta):  # type: ignore[arg-type]  # It may return one.
        model = factory.from_config(config, dtype=torch.float32, trust_remote_code=False, **kernels)
    return model.float().eval().requires_grad_(False)


def find_decoder(model: Any) -> tuple[Any, nn.ModuleList]:
    """The text decoder, which is the innermost model around the token embeddings, and its layers."""
    embeddings = model.get_input_embeddings()
    models = [module for module in model.modules() if isinstance(module, transformers.PreTrainedModel)]
    decoder = [inner for inner in models if embeddings in inner.modules()][-1]
    count = model.config.get_text_config().num_hidden_layers
    lists = [module for module in decoder.modules() if isinstance(module, nn.ModuleList) and len(module) == count]
    if not lists:
        raise LlmdumpError(f"it has no list of {count} layers")
    return decoder, max(lists, key=lambda layers: sum(parameter.numel() for parameter in layers.parameters()))
