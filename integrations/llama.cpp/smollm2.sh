#!/usr/bin/env bash
# Fetches SmolLM2-135M-Instruct from Hugging Face, converts it, and runs it in llama.cpp with dumping on, as it is and
# with a fault in one layer. It fails unless the healthy runs match and that layer is named: at f16 by `llmdump diff`
# against PyTorch, and at 4 bits, where the fault is only 10%, by `llmdump diagnose`.
#
# LLAMA_PREFIX    where llama.cpp is installed (default: conda-forge's, installed with micromamba)
# PYTHON          a Python that has llmdump[torch] and requirements.txt (default: a new virtual environment)
# SMOLLM2_WORK    for the build and the runs (default: target/llama.cpp)
# SMOLLM2_MODELS  for the converted models (default: SMOLLM2_WORK)
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
work=${SMOLLM2_WORK:-$target/llama.cpp}
models=${SMOLLM2_MODELS:-$work}
model_name=HuggingFaceTB/SmolLM2-135M-Instruct
f16=$models/smollm2-f16.gguf
q4_0=$models/smollm2-q4_0.gguf
prompt="The capital of France is Paris, and the capital of Japan is"
faulty_layer=17

say() { printf '\n== %s\n' "$*"; }
fail() {
  echo "smollm2.sh: $*" >&2
  exit 1
}

(($# == 0)) || fail "takes no arguments; its first lines list the variables that it reads"
for tool in cargo cmake; do
  command -v "$tool" >/dev/null || fail "needs $tool"
done
mkdir -p "$work" "$models"
work=$(cd "$work" && pwd)
target=$(mkdir -p "$target" && cd "$target" && pwd)

if [[ -z ${LLAMA_PREFIX:-} ]]; then
  LLAMA_PREFIX=$work/llama
  if [[ ! -f $LLAMA_PREFIX/include/llama.h ]]; then
    command -v micromamba >/dev/null || fail "set LLAMA_PREFIX to where llama.cpp is installed, or install micromamba"
    say "Installing llama.cpp from conda-forge"
    micromamba create -y -q -p "$LLAMA_PREFIX" -c conda-forge 'llama.cpp=9222=cpu*'
  fi
fi
[[ -f $LLAMA_PREFIX/include/llama.h ]] || fail "$LLAMA_PREFIX has no include/llama.h; run cmake --install on llama.cpp"

if [[ -z ${PYTHON:-} ]]; then
  say "Installing llmdump and the other Python packages"
  PYTHON=$work/python/bin/python
  [[ -x $PYTHON ]] || python3 -m venv "$work/python"
  "$PYTHON" -m pip install -q "${root}[torch]" -r "$here/requirements.txt"
fi
commands=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("scripts"))')
llmdump=$commands/llmdump
[[ -x $llmdump ]] || fail "$PYTHON has no llmdump; run: $PYTHON -m pip install '${root}[torch]'"

if [[ ! $f16 -nt $here/scripts/convert.py ]]; then
  say "Fetching and converting $model_name"
  "$PYTHON" "$here/scripts/convert.py" "$model_name" "$f16"
fi
if [[ ! $q4_0 -nt $f16 ]]; then
  "$LLAMA_PREFIX/bin/llama-quantize" "$f16" "$q4_0.partial" q4_0 >"$work/quantize.log" 2>&1 ||
    fail "llama-quantize failed; see $work/quantize.log"
  mv "$q4_0.partial" "$q4_0"
fi

say "Building"
cargo build -q --manifest-path "$root/Cargo.toml" --release -p llmdump-capi
cmake -S "$here" -B "$work/build" --log-level=WARNING -DCMAKE_PREFIX_PATH="$(cd "$LLAMA_PREFIX" && pwd)" \
  -DLLMDUMP_LIBRARY="$target/release/libllmdump.a" >/dev/null
cmake --build "$work/build" --parallel 2 >/dev/null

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
