#!/usr/bin/env bash
# The newest llama.cpp: its types, smollm2.sh and every test. On b9222, the tests that .ci/run leaves out.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_apt cmake
need_llama
need_newest_llama
need_llmdump

sources=integrations/llama.cpp
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PYTHON=$LLMDUMP_BIN/python LLMDUMP_TOOL=$LLMDUMP_BIN/llmdump CXXFLAGS=-Werror OMP_NUM_THREADS=1
export SMOLLM2_MODELS=$TOOLS/smollm2 SMOLLM2_GGUF=$TOOLS/smollm2/smollm2-f16.gguf

"$PYTHON" .ci/numerics/references.py "$NEWEST_LLAMA/lib/libggml-base.so" "$scratch"
LLMDUMP_REFERENCES=$scratch cargo test -q --workspace --test ggml_references -- --ignored

# run_tests PREFIX BUILD PYTEST-OPTION...
run_tests() {
  cmake -S "$sources" -B "$2" --log-level=WARNING -DCMAKE_PREFIX_PATH="$1" -DLLMDUMP_LLAMA_TESTS=ON \
    -DLLMDUMP_LIBRARY="$target/release/libllmdump.a" >/dev/null
  cmake --build "$2" --parallel "$(nproc)" >/dev/null
  LLAMA_PREFIX=$1 LLMDUMP_LLAMA_BUILD=$2 \
    "$PYTHON" -m pytest -q -rs -p no:cacheprovider --basetemp "$scratch/tests" "${@:3}" "$sources/tests"
}

LLAMA_PREFIX=$NEWEST_LLAMA SMOLLM2_WORK=$scratch/newest "$sources/smollm2.sh"
run_tests "$NEWEST_LLAMA" "$scratch/newest/build"
run_tests "$TOOLS/llama" "$scratch/b9222" -m slow
