#!/usr/bin/env bash
# Runs SmolLM2-135M-Instruct in llama.cpp with dumping on, as it is and with a fault in one layer. It fails unless the
# healthy runs match and that layer is named: at f16 by `llmdump diff` against PyTorch, and at 4 bits, where the fault
# is only 10%, by `llmdump diagnose`.
if (($#)); then
  echo "smollm2.sh: takes no arguments; the first lines of prepare.sh list the variables that it reads" >&2
  exit 1
fi
# shellcheck source=integrations/llama.cpp/prepare.sh
source "$(dirname "$0")/prepare.sh"

prompt="The capital of France is Paris, and the capital of Japan is"
faulty_layer=17
runs=$work/runs
rm -rf "$runs"/{healthy,faulty}{,-reference,-q4_0}
export HF_HUB_DISABLE_PROGRESS_BARS=1 LLMDUMP_FORMAT=recording

# expect STATUS COMMAND...: prints the verdict and keeps it in $report. Its exit status must be STATUS.
expect() {
  local status=0
  echo
  report=$("${@:2}") || status=$?
  echo "$report"
  ((status == $1)) || fail "llmdump exited with $status, not $1"
}

expect_faulty_layer() {
  [[ ${report%%$'\n'*} =~ (chunk|[Ll]ayer)\ $faulty_layer([^0-9]|$) ]] || fail "layer $faulty_layer was not named"
}

# plant MODEL FAULT: writes faulty.gguf.
plant() {
  "$PYTHON" "$here/scripts/plant_fault.py" "$1" "$work/faulty.gguf" --fault "$2" --layer "$faulty_layer"
}

# run_and_diff MODEL RUN STATUS
run_and_diff() {
  local run=$runs/$2
  LLMDUMP_LEVEL=2 LLMDUMP_DIR=$run "$work/build/llmdump-llama" "$1" --prompt "$prompt" --generate 2 --inner
  "$commands/llmdump-reference" "$model_name" "$run" --out "$run-reference" --inner --caches
  expect "$3" "$llmdump" diff "$run" "$run-reference" --html "$run.html"
}

# run_and_diagnose MODEL RUN STATUS. It is given the clean weights, so a fault in MODEL stands for a bug in the runtime.
run_and_diagnose() {
  local run=$runs/$2
  LLMDUMP_LEVEL=1 LLMDUMP_DIR=$run "$work/build/llmdump-llama" "$1" --prompt "$prompt" --generate 2
  expect "$3" "$llmdump" diagnose "$run" "$model_name" --weights "$q4_0" --html "$run.html"
}

say "At f16, as it is: llmdump diff against PyTorch"
run_and_diff "$f16" healthy 0

say "At f16, with the query rows of layer $faulty_layer in the wrong order: llmdump diff against PyTorch"
plant "$f16" query-order
run_and_diff "$work/faulty.gguf" faulty 1
expect_faulty_layer

say "At Q4_0, as it is: llmdump diagnose"
run_and_diagnose "$q4_0" healthy-q4_0 0

say "At Q4_0, with the MLP of layer $faulty_layer 10% too strong: llmdump diagnose"
plant "$q4_0" down-1.1
run_and_diagnose "$work/faulty.gguf" faulty-q4_0 1
expect_faulty_layer

rm "$work/faulty.gguf"
say "Found both faults in layer $faulty_layer. The runs and the reports are in $runs"
