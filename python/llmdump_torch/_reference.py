"""Feeds a run's tokens to a Hugging Face model."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import nn

from llmdump._run import StrPath

from ._errors import LlmdumpError
from ._hooks import Hooks, attach
from ._steps import Step
from ._tree import TokenAxis, Tree

log = logging.getLogger(__package__)

# Hardly a model has this many heads, so a call with this many tokens shows which axis of each inner tensor is theirs.
_PROBE_TOKENS = 11


def load_model(name: StrPath) -> nn.Module:
    """Loads a causal language model or a vision-language model in f32. No code that comes with it is run.

    Args:
        name: Its name on the Hugging Face hub, or its folder.
    """
    import transformers  # Takes seconds, and the hooks alone don't need it.

    name = os.fspath(name)
    if Path(name).is_file():
        raise LlmdumpError(f"{name} is a file; give the Hugging Face name or folder of the model it was made from")
    if name.startswith((".", "/")) and not Path(name).is_dir():
        raise LlmdumpError(f"the model folder {name} does not exist")
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        factory: Any = transformers.AutoModelForCausalLM
        # Without an image, a vision-language model is its text decoder.
        if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not config.is_encoder_decoder:
            factory = transformers.AutoModelForImageTextToText
        loaded = factory.from_pretrained(name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True)
    except Exception as error:  # Each file format and the hub raise types of their own.
        raise LlmdumpError(f"cannot load the model {name}: {error}") from error
    model: nn.Module = loaded[0]
    if missing := sorted(loaded[1]["missing_keys"]):
        raise LlmdumpError(f"{name} lacks {len(missing)} weights, such as {missing[0]}; they would be random")
    return model.eval()


class Session:
    """A model and its cache, which can go back to an earlier position."""

    def __init__(self, model: nn.Module, run: Hooks) -> None:
        self._model = model
        self._run = run
        self._tokens: list[int] = []
        # The cache under its keyword, which depends on the model and on the version of Transformers.
        self._state: dict[str, Any] = {}

    @property
    def cache(self) -> Any:
        return next(iter(self._state.values()), None)

    def feed(self, tokens: Sequence[int], position: int) -> torch.Tensor:
        """Returns the logits."""
        # Sliding-window and recurrent caches cannot be cut back, and Transformers' Mamba goes on from its state only
        # one token at a time. Without a cache the model is given all the tokens again.
        is_recurrent = not all(hasattr(layer, "keys") for layer in getattr(self.cache, "layers", [None]))
        if position < len(self._tokens) or (len(tokens) > 1 and is_recurrent):
            self._state = {}
        self._tokens[position:] = tokens
        self._run.position = position if self._state else 0
        self._run.skip_positions_before(position)
        device = next(self._model.parameters()).device
        ids = torch.tensor([self._tokens[self._run.position :]], device=device)
        options = dict(self._state)
        # In Transformers 4, Qwen3-VL would start every call's positions at 0.
        if hasattr(self._model.config, "vision_config"):
            options["position_ids"] = torch.arange(self._run.position, len(self._tokens), device=device)[None]
        output = self._model(input_ids=ids, use_cache=True, return_dict=True, **options)
        self._state = {key: value for key, value in output.items() if hasattr(value, "get_seq_length")}
        logits: torch.Tensor = output.get("logits")
        return logits


def _text_config(model: Any) -> Any:
    return model.config.get_text_config()


def attention_sizes(config: Any) -> dict[str, int]:
    heads = getattr(config, "num_attention_heads", None)
    if not isinstance(heads, int):
        return {}
    kv_heads = 1 if getattr(config, "multi_query", False) else heads
    return {
        "model.heads": heads,
        "model.kv_heads": getattr(config, "num_key_value_heads", None) or kv_heads,
        "model.head_dim": getattr(config, "head_dim", None) or config.hidden_size // heads,
    }


def _set_model_facts(tree: Tree, model: Any) -> None:
    config = _text_config(model)
    tree.set_fact("model.path", model.name_or_path)
    layers = config.per_layer_config if getattr(config, "is_heterogeneous", False) else [config]
    sizes = [attention_sizes(layer) for layer in layers]
    # A size that differs by layer, as Gemma 4's head_dim does, is no fact about the model.
    for key, size in sizes[0].items():
        if all(other.get(key) == size for other in sizes):
            tree.set_fact(key, size)


def _check_steps(model: Any, steps: Sequence[Step]) -> None:
    vocabulary = model.get_input_embeddings().weight.shape[0]
    config = _text_config(model)
    # Only a table of positions has an end; rotary embeddings go on.
    is_rotary = getattr(config, "rope_parameters", None) or getattr(config, "rope_theta", None)
    limit = None if is_rotary else getattr(config, "max_position_embeddings", None)
    end = 0
    for step in steps:
        where = "the earlier tokens have" if step.number is None else f"step {step.number} has"
        if not step.tokens or not 0 <= step.position <= end:
            raise LlmdumpError(f"{where} no tokens, or a position after the end of those before it")
        end = step.position + len(step.tokens)
        for token in step.tokens:
            if not 0 <= token < vocabulary:
                raise LlmdumpError(
                    f"{where} token {token}, outside this model's vocabulary of {vocabulary}; is it the run's model?"
                )
        if limit and 0 < limit < end:
            raise LlmdumpError(f"{where} position {end - 1}, and this model has only {limit} positions")


def _dump_caches(tree: Tree, cache: Any, step: int, end: int) -> bool:
    """Returns whether there were any."""
    found = False
    for chunk, layer in enumerate(getattr(cache, "layers", [])):
        for name, attribute in (("k", "keys"), ("v", "values")):
            tensor = getattr(layer, attribute, None)
            if isinstance(tensor, torch.Tensor) and tensor.ndim == 4:
                # A sliding window keeps only the newest positions.
                tree.dump("cache", name, tensor, step=step, chunk=chunk, tokens=TokenAxis(2, end - tensor.shape[2]))
                found = True
    return found


def write_reference(
    model: nn.Module,
    steps: Sequence[Step],
    folder: StrPath,
    *,
    inner: bool | Callable[[str], bool] = False,
    caches: bool = False,
    progress: Callable[[Sequence[Step]], Iterable[Step]] = iter,
) -> None:
    """Runs a model over `steps` and writes a tree, in which chunk N is layer N.

    Each step has `input_tokens`, `embeddings` (the first layer's input), each layer's `output` and the `logits` of
    every token.

    Args:
        model: A Hugging Face causal language model, which is run as it is: in its own dtype, and with your changes.
        steps: What to feed it, as from `read_steps`.
        folder: A new or empty folder.
        inner: Also writes the output of each module inside a layer, named by its path there, and the final norm's as
            `norm`. A function chooses among the modules by that path.
        caches: Also writes each layer's keys (after RoPE) and values, as `k` and `v`, with all positions so far.
        progress: Wraps the steps, as `tqdm` does.
    """
    _check_steps(model, steps)
    with torch.inference_mode(), attach(model, folder, inner=inner) as run, ExitStack() as hooks:
        _set_model_facts(run.tree, model)
        session = Session(model, run)
        if inner:
            head = getattr(model, "get_output_embeddings", lambda: None)()
            if head is not None:
                hook = head.register_forward_pre_hook(lambda _, args: run.dump("response", "norm", args[0]))
                hooks.enter_context(hook)
            with run.paused():
                session.feed([0] * _PROBE_TOKENS, 0)
        for step in progress(steps):
            if step.number is None:
                with run.paused():
                    session.feed(step.tokens, step.position)
                continue
            run.step = step.number
            session.feed(step.tokens, step.position)
            if caches and not _dump_caches(run.tree, session.cache, step.number, run.position):
                log.warning("this model has no key-value cache to write")
                caches = False
