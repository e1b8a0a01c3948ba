#!/usr/bin/env bash
# `llmdump diagnose` on 13 kinds of fault at three precisions, in real runs of llama.cpp.
# shellcheck source=.ci/scoring.sh
source "$(dirname "$0")/../scoring.sh"

# The gates are the targets: every fault is named if a file is given and 36 are without, and 9 of 13 causes at Q4_0.
run_llama faulty.py faulty
score faulty --weights faulty --require 39 39 0

cases=../shared/fault-cases.tar.xz
if [[ -f $cases ]]; then
  tar -xf "$cases" -C "$scratch"
  given=(--model HuggingFaceTB/SmolLM2-135M-Instruct --clean "$TOOLS/smollm2/smollm2-{precision}.gguf")
  score fault-cases "${given[@]}" --weights clean --require 13 9 0 --only q4_0
  score fault-cases "${given[@]}" --weights clean --require 26 0 0 --only f16 q8_0
  score fault-cases "${given[@]}" --weights none --require 36 0 0
else
  echo "skipped: the score on known faults, for lack of $cases"
fi
exit "$failed"
