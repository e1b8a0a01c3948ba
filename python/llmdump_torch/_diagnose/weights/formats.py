"""Chooses the reader for a device's weights."""

from importlib.util import find_spec
from pathlib import Path

from ..._errors import LlmdumpError
from ..original import Original
from .device import DeviceWeights, FolderWeights, GgufWeights


def open_weights(path: str | Path, original: Original) -> DeviceWeights:
    """Opens a GGUF file, an ONNX model, or safetensors in a folder or a file."""
    path = Path(path)
    if not path.exists():
        raise LlmdumpError(
            f"{path} does not exist; give the GGUF file, ONNX model or safetensors that the device loaded"
        )
    if path.is_dir() or path.suffix == ".safetensors":
        return FolderWeights(path, original)
    if path.suffix in (".pte", ".tflite", ".litertlm", ".ort"):
        raise LlmdumpError(f"the weights in a {path.suffix} file are not read; leave out --weights")
    if path.suffix != ".onnx":
        return GgufWeights(path, original)
    if find_spec("onnx") is None:
        raise LlmdumpError(f"reading {path} needs the package onnx; run `pip install onnx`")
    from .onnx_weights import OnnxWeights

    return OnnxWeights(path, original)
