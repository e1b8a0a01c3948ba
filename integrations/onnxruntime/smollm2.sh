#!/usr/bin/env bash
# Exports SmolLM2-135M-Instruct at 4 bits with GenAI's builder, taps it, and runs it in ONNX Runtime. It fails unless the
# taps leave the logits as they were, a healthy run is a match, and a planted fault is named.
#
# ONNXRUNTIME_PREFIX  where ONNX Runtime's headers and library are (default: conda-forge's, installed with micromamba)
# ../common/smollm2.sh lists the other variables.
runtime=onnxruntime
# shellcheck source=integrations/common/smollm2.sh
source "$(dirname "$0")/../common/smollm2.sh"

if [[ -z ${ONNXRUNTIME_PREFIX:-} ]]; then
  ONNXRUNTIME_PREFIX=$work/onnxruntime
  command -v micromamba >/dev/null || fail "set ONNXRUNTIME_PREFIX to where ONNX Runtime is, or install micromamba"
  [[ -d $ONNXRUNTIME_PREFIX ]] || micromamba create -y -q -p "$ONNXRUNTIME_PREFIX" -c conda-forge 'onnxruntime-cpp=1.24.2=*cpu'
fi

say "Exporting at 4 bits, and adding the taps"
model=$work/model
rm -rf "$model"
run_exporter onnxruntime_genai.models.builder --input "$original" --output "$model" --cache_dir "$work/cache" \
  --precision int4 --execution_provider cpu --extra_options hf_token=false
"$PYTHON" "$here/add_taps.py" "$model/model.onnx" "$model/tapped.onnx"

build -DCMAKE_PREFIX_PATH="$(realpath "$ONNXRUNTIME_PREFIX")"
check "$model/model.onnx" "$model/tapped.onnx" "$model/model.onnx.data" --weights "$model/model.onnx"
