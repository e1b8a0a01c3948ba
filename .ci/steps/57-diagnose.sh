#!/usr/bin/env bash
# `llmdump diagnose` on a few real runs of SmolLM2, healthy and faulty. .ci/full scores the rest.
# shellcheck source=.ci/scoring.sh
source "$(dirname "$0")/../scoring.sh"

run_llama healthy.py healthy --only smollm2 --precisions f16 q4_0 --every 7
score healthy --weights clean --require 0 0 0

run_llama faulty.py faulty --precisions q4_0 --faults rope-base down-1.1 zero-head
score faulty --weights clean --require 3 3 0
score faulty --weights faulty --require 1 1 0 --only '*zero-head'
# Otherwise the run's facts would lead to its file.
rm "$scratch"/faulty/*.gguf
score faulty --weights none --require 1 0 0 --only '*down-1.1'

cases=../shared/fault-cases.tar.xz
if [[ -f $cases ]]; then
  # A wrong RoPE base at Q8_0 and Q4_0, whose error is as large as that of some coarser int8. Tiny models do not show this.
  tar -xf "$cases" -C "$scratch"
  score fault-cases --model HuggingFaceTB/SmolLM2-135M-Instruct --weights none --require 2 2 0 --only prompt0/run{19,35}
else
  echo "skipped: two known faults, for lack of $cases"
fi
exit "$failed"
