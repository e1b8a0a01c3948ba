#!/usr/bin/env bash
# Exports SmolLM2-135M-Instruct at 4 bits for XNNPACK, with and without taps, and runs it in ExecuTorch. It fails unless
# the taps leave the logits as they were, a healthy run is a match, and a planted fault is named.
#
# ../common/smollm2.sh lists the variables that it reads.
runtime=executorch
# shellcheck source=integrations/common/smollm2.sh
source "$(dirname "$0")/../common/smollm2.sh"

model=$work/model-$layers
"$PYTHON" "$here/checkpoints.py" "$original" "$model"

# export_as NAME EXPORTER...: it takes minutes, so the result is kept for as long as it is newer than the scripts.
export_as() {
  [[ $model/$1.pte -nt $here/add_taps.py && $model/$1.pte -nt $here/checkpoints.py && $model/$1.pte -nt $0 ]] && return
  say "Exporting the $1 model at 4 bits"
  (cd "$model" && quietly "export-$1" "$PYTHON" "${@:2}" ++base.model_class=llama3_2 ++base.checkpoint=checkpoint.pth \
    ++base.params=params.json ++model.use_kv_cache=true ++model.enable_dynamic_shape=true ++model.dtype_override=fp32 \
    ++quantization.qmode=8da4w ++quantization.group_size=32 ++backend.xnnpack.enabled=true \
    ++backend.xnnpack.extended_ops=true ++export.max_seq_length=128 ++export.max_context_length=128 \
    ++export.output_name=partial.pte && mv partial.pte "$1.pte")
}
export_as plain -m executorch.extension.llm.export.export_llm
export_as tapped "$here/add_taps.py" --save-weights weights.safetensors

build -Dexecutorch_DIR="$(package_folder executorch)/share/cmake"
check "$model/plain.pte" "$model/tapped.pte" "$model/tapped.pte" --weights "$model/weights.safetensors"
