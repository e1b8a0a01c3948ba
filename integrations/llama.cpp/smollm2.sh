#!/usr/bin/env bash
# Fetches SmolLM2-135M-Instruct from Hugging Face, converts it, and runs it in llama.cpp with dumping on. Then it plants
# a fault in one layer, and fails unless `llmdump diff` names that layer against PyTorch and passes the healthy run.
#
# LLAMA_PREFIX    where llama.cpp is installed (default: conda-forge's, installed with micromamba)
# PYTHON          a Python with requirements.txt installed (default: a new virtual environment)
# SMOLLM2_WORK    for the build and the runs (default: target/llama.cpp)
# SMOLLM2_MODELS  for the converted model (default: SMOLLM2_WORK)
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
work=${SMOLLM2_WORK:-$target/llama.cpp}
models=${SMOLLM2_MODELS:-$work}
model_name=HuggingFaceTB/SmolLM2-135M-Instruct
model=$models/smollm2-f16.gguf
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
  say "Installing the Python packages"
  PYTHON=$work/python/bin/python
  [[ -x $PYTHON ]] || python3 -m venv "$work/python"
  "$PYTHON" -m pip install -q -r "$here/requirements.txt"
fi

if [[ ! $model -nt $here/scripts/convert.py ]]; then
  say "Fetching and converting $model_name"
  "$PYTHON" "$here/scripts/convert.py" "$model_name" "$model"
fi

say "Building"
cargo build -q --manifest-path "$root/Cargo.toml" --release -p llmdump-capi
cargo build -q --manifest-path "$root/Cargo.toml" -p llmdump-cli
llmdump=$target/debug/llmdump
cmake -S "$here" -B "$work/build" --log-level=WARNING -DCMAKE_PREFIX_PATH="$(cd "$LLAMA_PREFIX" && pwd)" \
  -DLLMDUMP_LIBRARY="$target/release/libllmdump.a" >/dev/null
cmake --build "$work/build" --parallel 2 >/dev/null

# run_and_compare MODEL RUN: the verdict is printed, and kept in RUN.json and RUN.html.
run_and_compare() {
  local run=$work/runs/$2
  LLMDUMP_LEVEL=2 LLMDUMP_FORMAT=recording LLMDUMP_DIR=$run \
    "$work/build/llmdump-llama" "$1" --prompt "$prompt" --generate 2 --inner
  HF_HUB_DISABLE_PROGRESS_BARS=1 PYTHONPATH=$root/python \
    "$PYTHON" -m llmdump_torch "$model_name" "$run" --out "$run-reference" --inner --caches --llmdump "$llmdump"
  echo
  "$llmdump" diff "$run" "$run-reference" --html "$run.html" || true
  "$llmdump" diff "$run" "$run-reference" --json >"$run.json" || true
}

# verdict RUN: such as "match" or "diverged 17".
verdict() {
  "$PYTHON" -c 'import json, sys
report = json.load(sys.stdin)
print(report["verdict"], *([report["first"]["chunk"]] if report["first"] else []))' <"$work/runs/$1.json"
}

rm -rf "$work"/runs/{healthy,faulty}{,-reference}
say "The model as it is, against PyTorch"
run_and_compare "$model" healthy

say "With the query rows of layer $faulty_layer in the wrong order, against PyTorch"
"$PYTHON" "$here/scripts/plant_fault.py" "$model" "$work/faulty.gguf" --layer "$faulty_layer"
run_and_compare "$work/faulty.gguf" faulty
rm "$work/faulty.gguf"

[[ $(verdict healthy) == match ]] || fail "the healthy run did not match"
[[ $(verdict faulty) == "diverged $faulty_layer" ]] || fail "layer $faulty_layer was not named"
say "Found the fault in layer $faulty_layer. The runs and the reports are in $work/runs"
