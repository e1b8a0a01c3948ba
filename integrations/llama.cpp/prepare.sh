# shellcheck shell=bash
# Sourced by smollm2.sh and practice.sh. It fetches SmolLM2-135M-Instruct from Hugging Face, converts it to $f16 and
# $q4_0, and builds the programs in $work/build. It needs Rust, CMake 3.21, a C++17 compiler and Python 3.11.
#
# LLAMA_PREFIX    where llama.cpp is installed (default: conda-forge's, installed with micromamba)
# PYTHON          a Python that has llmdump[torch] and requirements.txt (default: a new virtual environment)
# SMOLLM2_WORK    for the build and the runs (default: target/llama.cpp)
# SMOLLM2_MODELS  for the converted models (default: SMOLLM2_WORK)
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
work=${SMOLLM2_WORK:-$target/llama.cpp}
models=${SMOLLM2_MODELS:-$work}
model_name=HuggingFaceTB/SmolLM2-135M-Instruct
f16=$models/smollm2-f16.gguf
q4_0=$models/smollm2-q4_0.gguf

say() { printf '\n== %s\n' "$*"; }
fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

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
