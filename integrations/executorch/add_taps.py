#!/usr/bin/env python3
"""ExecuTorch's export_llm, with the operator that dumps the model's tokens, layer outputs and logits.

Every argument but --save-weights is export_llm's.
"""

import argparse
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from checkpoints import save_weights
from torch import Tensor, nn

_LIBRARY = torch.library.Library("llmdump", "DEF")
_ARGUMENTS = "Tensor logits, Tensor tokens, Tensor position, Tensor[] states"
# It returns a copy of the logits, since the exporter removes an operator whose result is not used.
_LIBRARY.define(f"record({_ARGUMENTS}) -> Tensor")
_LIBRARY.define(f"record.out({_ARGUMENTS}, *, Tensor(a!) out) -> Tensor(a!)")
_LIBRARY.impl("record", lambda logits, *_: logits.clone(), "CompositeExplicitAutograd")


def record(logits: Tensor, tokens: Tensor, position: Tensor, states: list[Tensor]) -> Tensor:
    """For the end of your own model's `forward`, which returns this in place of its logits.

    `position` starts with the first token's. `states` has the first layer's input, and then each layer's output.
    """
    copy: Tensor = torch.ops.llmdump.record(logits, tokens, position, states)
    return copy


def add_taps(model: nn.Module) -> None:
    """To ExecuTorch's `Transformer`, before it is exported."""
    layers = getattr(model, "layers", None)
    if not isinstance(layers, nn.ModuleList) or not (model.apply_embedding and model.apply_output):
        raise ValueError("only a Transformer from tokens to logits can be tapped; call record() in any other model")
    states: list[Tensor] = []

    def finish(_: nn.Module, arguments: tuple[Any, ...], output: Any) -> Tensor:
        tokens, options, *_ = (*arguments, {})
        if not isinstance(output, Tensor) or "last_valid_token_pos" in options:
            raise ValueError("a model with static attention cannot be tapped, as its steps are padded")
        seen = states.copy()
        states.clear()
        return record(output, tokens, options.get("input_pos", tokens.new_zeros(1)), seen)

    layers[0].register_forward_pre_hook(lambda _, arguments: states.append(arguments[0]))
    for layer in layers:
        layer.register_forward_hook(lambda _, __, output: states.append(output[0]))
    model.register_forward_hook(finish)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--save-weights", type=Path, metavar="FILE", help="safetensors for llmdump diagnose --weights")
    options, sys.argv[1:] = parser.parse_known_args()
    if options.save_weights and options.save_weights.suffix != ".safetensors":
        parser.error("the name for --save-weights must end in .safetensors")

    from executorch.extension.llm.export import builder, export_llm

    export = builder.LLMEdgeManager.export

    def export_with_taps(manager: Any) -> Any:
        if options.save_weights:
            save_weights(manager.model, options.save_weights)
        add_taps(manager.model)
        return export(manager)

    with patch.object(builder.LLMEdgeManager, "export", export_with_taps):
        export_llm.main()


if __name__ == "__main__":
    main()
