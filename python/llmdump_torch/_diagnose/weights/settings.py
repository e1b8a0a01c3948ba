"""The settings that a device's file states, against the original's config."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from ..._errors import LlmdumpError
from ..findings import Cause, Fault, Outcome, Remark
from .device import DeviceWeights, GgufWeights


@dataclass(frozen=True)
class _Setting:
    code: str
    meaning: str
    # Transformers' names for it.
    attributes: tuple[str, ...] = ()
    # What llama.cpp takes if the file is silent, where that is the same for every architecture.
    default: float | str | None = None


# By GGUF's keys.
SETTINGS = {
    "rope.freq_base": _Setting("rope_base", "RoPE's base", default=10000.0),
    "rope.freq_base_swa": _Setting("rope_base", "RoPE's base in the layers with a window"),
    "rope.scaling.type": _Setting("rope_scaling", "RoPE's kind of scaling", default="none"),
    "rope.scaling.factor": _Setting("rope_scaling", "RoPE's scaling factor", default=1.0),
    "rope.scaling.original_context_length": _Setting("rope_scaling", "the context length that RoPE is scaled from"),
    "rope.dimension_count": _Setting("rope_share", "the number of a head's channels that RoPE rotates"),
    "attention.layer_norm_rms_epsilon": _Setting("norm_epsilon", "the norms' epsilon", ("rms_norm_eps",)),
    "attention.layer_norm_epsilon": _Setting(
        "norm_epsilon", "the norms' epsilon", ("layer_norm_eps", "layer_norm_epsilon")
    ),
    "attention.sliding_window": _Setting("mask", "the attention's window", ("sliding_window",)),
    "attention.head_count": _Setting("head_grouping", "the number of heads", ("num_attention_heads",)),
    "attention.head_count_kv": _Setting("head_grouping", "the number of key heads", ("num_key_value_heads",)),
    "expert_used_count": _Setting("router", "the number of experts for each token", ("num_experts_per_tok",)),
    "attention.scale": _Setting("scale", "the attention's scale", ("attention_multiplier",)),
    "embedding_scale": _Setting("scale", "the embeddings' multiplier", ("embedding_multiplier",)),
    "residual_scale": _Setting("scale", "the residuals' multiplier", ("residual_multiplier",)),
    "logit_scale": _Setting("scale", "the logits' divisor", ("logits_scaling",)),
    "attn_logit_softcapping": _Setting("soft_cap", "the attention's soft cap", ("attn_logit_softcapping",)),
    "final_logit_softcapping": _Setting("soft_cap", "the logits' soft cap", ("final_logit_softcapping",)),
}


def _rope_parameters(config: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of the full layers, and those of the layers with a window."""
    values = config.to_dict()
    if rope := values.get("rope_parameters"):
        return rope.get("full_attention", rope), rope.get("sliding_attention", {})
    # Transformers 4.
    full = {key: values.get(key) for key in ("rope_theta", "partial_rotary_factor")} | (
        values.get("rope_scaling") or {}
    )
    return full, {"rope_theta": values.get("rope_local_base_freq")}


def _rope_type(rope: dict[str, Any]) -> str:
    return str(rope.get("rope_type") or rope.get("type") or "default")


def stated_by(config: Any) -> dict[str, Any]:
    values = config.to_dict()
    stated = {
        key: values.get(config.attribute_map.get(attribute, attribute))
        for key, setting in SETTINGS.items()
        for attribute in setting.attributes
        if config.attribute_map.get(attribute, attribute) in values
    }
    rope, windowed = _rope_parameters(config)
    if rope.get("rope_theta"):
        kind = _rope_type(rope)
        stated["rope.freq_base"] = rope["rope_theta"]
        stated["rope.freq_base_swa"] = windowed.get("rope_theta")
        stated["rope.scaling.type"] = "none" if kind == "default" else kind
        stated["rope.scaling.factor"] = rope.get("factor") or 1.0
        if kind != "default":
            stated["rope.scaling.original_context_length"] = rope.get("original_max_position_embeddings")
        if kind != "proportional":
            head_dim = values.get("head_dim") or config.hidden_size // config.num_attention_heads
            stated["rope.dimension_count"] = int(head_dim * (rope.get("partial_rotary_factor") or 1))
    return {key: value for key, value in stated.items() if value}


def _stated_by_folder(weights: DeviceWeights) -> dict[str, Any]:
    path = Path(weights.name, "config.json")
    if not path.is_file():
        return {}
    try:
        return stated_by(transformers.AutoConfig.from_pretrained(path, trust_remote_code=False).get_text_config())
    except Exception as error:  # Each config class raises what it likes.
        raise LlmdumpError(f"cannot read {path}; mend it, or take it away to check only the weights") from error


def _stated_by_gguf(weights: GgufWeights, wanted: dict[str, Any]) -> dict[str, Any]:
    stated = {key: weights.file.setting(key) for key in wanted}
    stated = {key: SETTINGS[key].default if value is None else value for key, value in stated.items()}
    if "rope.scaling.type" not in wanted:
        return stated
    kind, factor = weights.file.setting("rope.scaling.type"), stated["rope.scaling.factor"] or 1.0
    # llama.cpp scales linearly unless told otherwise, and not at all by a factor of 1.
    kind = "none" if factor == 1 else kind or "linear"
    stated |= {"rope.scaling.type": kind, "rope.scaling.factor": 1.0 if kind == "none" else factor}
    if wanted["rope.scaling.type"] not in ("none", "linear", "yarn") or wanted["rope.scaling.factor"] == 1:
        # The other kinds are tensors of factors.
        stated |= {"rope.scaling.type": None, "rope.scaling.factor": None} if kind == "none" else {}
    return stated


def _fault(name: str, code: str, text: str, look_at: str, value: float | None = None) -> Fault:
    return Fault("weights", name, chunk=0, evidence=[text], cause=Cause(code, text, True, look_at, value))


def _check_rope_factors(weights: GgufWeights) -> list[Fault]:
    """Llama 3 and Phi-3 divide each of RoPE's frequencies by a factor, which GGUF keeps as a tensor."""
    rope, _ = _rope_parameters(weights.original.config)
    wanted = {}
    if _rope_type(rope) == "longrope":
        wanted = {f"rope_factors_{size}.weight": torch.tensor(rope[f"{size}_factor"]) for size in ("short", "long")}
    elif _rope_type(rope) == "llama3":
        scaled = weights.original.decoder.rotary_emb.inv_freq
        wanted = {"rope_freqs.weight": rope["rope_theta"] ** -(torch.arange(len(scaled)) / len(scaled)) / scaled}
    faults = []
    for name, factors in wanted.items():
        tensor = weights.file.tensors.get(name)
        found = tensor.read() if tensor else torch.ones_like(factors)
        if found.shape != factors.shape or not torch.allclose(found, factors.float(), rtol=0.01):
            problem = f"holds other factors in {name}" if tensor else f"lacks them ({name})"
            text = f"The config scales RoPE's frequencies ({_rope_type(rope)}), and the file {problem}."
            faults.append(_fault(name, "rope_scaling", text, "how the converter reads rope_scaling from config.json"))
    return faults


def shown(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:,.7g}" if value >= 1 else f"{value:.4g}"


def check_settings(weights: DeviceWeights, outcome: Outcome) -> int:
    """Adds what is wrong to `outcome`, and returns how many settings were compared."""
    wanted = stated_by(weights.original.config)
    stated = _stated_by_gguf(weights, wanted) if isinstance(weights, GgufWeights) else _stated_by_folder(weights)
    # Lists give a value for each layer, and a model with several sizes of head states only one of them.
    is_uniform = not weights.original.config.to_dict().keys() & {"per_layer_config", "global_head_dim"}
    keys = [key for key in wanted if isinstance(stated.get(key), int | float | str)]
    keys = [key for key in keys if is_uniform or key not in ("rope.dimension_count", "attention.head_count_kv")]
    for key in keys:
        # Another kind of scaling brings another factor with it.
        if SETTINGS[key].code == "rope_scaling" and any("rope.scaling" in fault.name for fault in outcome.faults):
            continue
        found, right, setting = stated[key], wanted[key], SETTINGS[key]
        is_text = isinstance(found, str) or isinstance(right, str)
        if not (found == right if is_text else math.isclose(found, right, rel_tol=1e-5)):
            name = f"{weights.file.architecture}.{key}" if isinstance(weights, GgufWeights) else key
            text = f"The file gives {setting.meaning} as {shown(found)}, and the config as {shown(right)}."
            look_at = f"where the converter sets {name}"
            outcome.faults.append(_fault(name, setting.code, text, look_at, None if is_text else found))
    window = "attention.sliding_window"
    if stated and window in wanted and stated.get(window) is None:
        text = f"The config limits attention to {wanted[window]:,} tokens, and the file states no window."
        outcome.warnings.append(Remark("no_window", text))
    if isinstance(weights, GgufWeights):
        outcome.faults += _check_rope_factors(weights)
    return len(keys)
