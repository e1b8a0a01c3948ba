#!/usr/bin/env bash
# On real models: healthy files pass the check of the weights, following --advise pays, and the sampler is judged fairly.
# shellcheck source=.ci/scoring.sh
source "$(dirname "$0")/../scoring.sh"
need_llama

for script in quantized advice; do
  "$LLMDUMP_BIN/python" "integrations/llama.cpp/cases/$script.py" "$scratch/$script" \
    --prefix "$TOOLS/llama" --build "$scratch" --models "$TOOLS/smollm2"
done
"$LLMDUMP_BIN/python" integrations/llama.cpp/cases/sampling.py
