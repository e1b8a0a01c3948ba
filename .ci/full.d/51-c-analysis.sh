#!/usr/bin/env bash
# clang-tidy with its static analyzer, on tests and benchmarks too, and a short run of llama.cpp's benchmark.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_apt clang-tidy cmake
need_llama
need_python

llama=integrations/llama.cpp
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
model=$TOOLS/smollm2/smollm2-f16.gguf
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

includes="-Icrates/capi/include -I$llama/include -I$llama/programs -I$llama/src -isystem $TOOLS/llama/include"
for source in crates/capi/tests/programs/*.{c,cpp} crates/capi/benches/*.cpp "$llama"/*/*.{c,cpp}; do
  [[ $source == *.c ]] && standard='c11' || standard='c++17'
  echo "$source -- $includes -DLLMDUMP_GGML_COMMIT=__FILE__ -std=$standard"
done | xargs -P "$(nproc)" -L 1 clang-tidy --quiet 2> >(grep -v 'warnings\? generated' >&2)

mkdir -p "${model%/*}"
[[ -f $model ]] || "$TOOLS/python/bin/python" $llama/scripts/convert.py HuggingFaceTB/SmolLM2-135M-Instruct "$model"
cargo build -q --release -p llmdump-capi
cmake -S $llama -B "$scratch/build" -DCMAKE_PREFIX_PATH="$TOOLS/llama" -DLLMDUMP_LLAMA_TESTS=ON -DCMAKE_CXX_FLAGS=-Werror \
  -DLLMDUMP_LIBRARY="$target/release/libllmdump.a" >/dev/null
cmake --build "$scratch/build" --target benchmark --parallel "$(nproc)" >/dev/null
LLMDUMP_DIR=$scratch/run "$scratch/build/benchmark" "$model" --generate 16
