#!/usr/bin/env bash
# Real files from llama-quantize: healthy ones pass the check of the weights, and following --advise pays.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_llama
need_llmdump

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for script in quantized advice; do
  "$LLMDUMP_BIN/python" "integrations/llama.cpp/cases/$script.py" "$scratch/$script" \
    --prefix "$TOOLS/llama" --build "$scratch" --models "$TOOLS/smollm2"
done
