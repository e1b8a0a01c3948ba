#!/usr/bin/env bash
# Fetches SmolLM2-135M-Instruct from Hugging Face, converts it, and runs it in llama.cpp with dumping on.
#
# LLAMA_PREFIX  where llama.cpp is installed (default: conda-forge's, installed with micromamba)
# PYTHON        a Python with requirements.txt installed (default: a new virtual environment)
# WORK          for the build and the runs (default: target/llama.cpp)
# MODELS        for the converted model (default: WORK)
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
work=${WORK:-$target/llama.cpp}
models=${MODELS:-$work}
model_name=HuggingFaceTB/SmolLM2-135M-Instruct
model=$models/smollm2-f16.gguf
prompt="The capital of France is Paris, and the capital of Japan is"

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
cmake -S "$here" -B "$work/build" --log-level=WARNING -DCMAKE_PREFIX_PATH="$(cd "$LLAMA_PREFIX" && pwd)" \
  -DLLMDUMP_LIBRARY="$target/release/libllmdump.a" >/dev/null
cmake --build "$work/build" --parallel 2 >/dev/null

# generate MODEL RUN [OPTION]...
generate() {
  LLMDUMP_LEVEL=2 LLMDUMP_FORMAT=recording LLMDUMP_DIR=$work/$2 \
    "$work/build/llmdump-llama" "$1" --prompt "$prompt" --inner "${@:3}"
}

say "Running the model"
generate "$model" healthy --generate 4
