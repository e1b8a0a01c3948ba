"""Runs as an NPU's SDK dumps them: raw int16, several layers a chunk, padded on the left, and no meta/."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from device import Device

LAYERS_PER_CHUNK = 5
PREFILL_ROWS = 32
MAPPING = f"layers_per_chunk = {LAYERS_PER_CHUNK}\n"
INT16_MAX = 32767
HEADROOM = 1.25


def _round_output(scale: float, _: nn.Module, args: object, output: Tensor) -> Tensor:
    return (output.nan_to_num() / scale).round().clamp(-INT16_MAX, INT16_MAX) * scale


class Npu:
    """Each dumped tensor has one fixed scale, calibrated on a reference."""

    def __init__(self, reference: Path, layers: int) -> None:
        self._last_layers = [min(first + LAYERS_PER_CHUNK, layers) - 1 for first in range(0, layers, LAYERS_PER_CHUNK)]
        # From each dump's path within its step to that of the tensor that it is made from.
        self._sources = {
            "embeddings": "embeddings",
            **{f"chunk_{chunk}/output": f"chunk_{layer}/output" for chunk, layer in enumerate(self._last_layers)},
            "response/logits": "response/logits",
        }
        self._scales, self._widths = {}, {}
        for path, source in self._sources.items():
            steps = [np.load(file) for file in reference.glob(f"inference/*/{source}.npy")]
            self._scales[path] = float(np.float32(max(np.abs(step).max() for step in steps) * HEADROOM / INT16_MAX))
            self._widths[path] = steps[0].shape[-1]

    @contextmanager
    def rounding_between_chunks(self, device: Device) -> Iterator[None]:
        with ExitStack() as hooks:
            for chunk, layer in enumerate(self._last_layers):
                hook = partial(_round_output, self._scales[f"chunk_{chunk}/output"])
                hooks.enter_context(device.layers[layer].block.register_forward_hook(hook))
            yield

    def store(self, tree: Path, folder: Path) -> None:
        """Writes `tree`, which has a chunk for each layer, as the SDK would have."""
        noise = np.random.default_rng(0)
        for step in sorted((tree / "inference").iterdir()):
            target = folder / "inference" / step.name
            for path, source in self._sources.items():
                rows = np.nan_to_num(np.load(step / f"{source}.npy")[0].astype(np.float64)) / self._scales[path]
                if len(rows) > 1:
                    # Padding rows hold whatever the graph computed for them.
                    rows = np.concatenate([noise.normal(0, 1000, (-len(rows) % PREFILL_ROWS, rows.shape[1])), rows])
                (target / path).parent.mkdir(parents=True, exist_ok=True)
                rows.clip(-INT16_MAX, INT16_MAX).round().astype("<i2").tofile(target / f"{path}.bin")
            tokens = np.load(step / "input_tokens.npy")[0]
            (target / "input_tokens.txt").write_text("{" + ", ".join(map(str, tokens)) + "}")
        (folder / "describe.toml").write_text("\n".join(map(self._describe, self._sources)))

    def _describe(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        chunks = f"chunks = {folder.removeprefix('chunk_')}\n" if folder.startswith("chunk_") else ""
        return (
            f'[[tensor]]\nname = "{name}"\n{chunks}dtype = "i16"\nshape = [1, -1, {self._widths[path]}]\n'
            f'scale = {self._scales[path]}\ntoken_axis = 1\npadding = "left"\n'
        )
