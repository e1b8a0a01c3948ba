#!/usr/bin/env bash
# Exports SmolLM2-135M-Instruct at 4 bits with litert-torch, taps it, and runs it in LiteRT. It fails unless the taps
# leave the logits as they were, a healthy run is a match, and a planted fault is named.
#
# ../common/smollm2.sh lists the variables that it reads.
runtime=litert
# shellcheck source=integrations/common/smollm2.sh
source "$(dirname "$0")/../common/smollm2.sh"

model=$work/model-$layers
plain=$model/model_quantized.tflite
if [[ ! $model/exported -nt $0 ]]; then
  say "Exporting at 4 bits"
  run_exporter litert_torch.generative.export_hf "$original" "$model" --quantization_recipe=dynamic_wi4b32_afp32 \
    '--prefill_lengths=[32]' --cache_length=256 --bundle_litert_lm=False --keep_temporary_files=True
  touch "$model/exported"
fi
"$PYTHON" "$here/add_taps.py" "$plain" "$model/tapped.tflite"

build -DCMAKE_LIBRARY_PATH="$(package_folder ai_edge_litert)"
check "$plain" "$model/tapped.tflite" "$model/tapped.tflite"
