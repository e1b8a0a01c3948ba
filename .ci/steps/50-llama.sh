#!/usr/bin/env bash
# llama.cpp: the script that finds a planted fault in SmolLM2, the linters, the tests and the benchmark.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_apt clang-tidy cmake
need_llama
need_python

sources=integrations/llama.cpp
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export LLAMA_PREFIX=$TOOLS/llama PYTHON=$TOOLS/python/bin/python MODELS=$TOOLS/smollm2 WORK=$target/llama.cpp
export SMOLLM2_GGUF=$MODELS/smollm2-f16.gguf LLMDUMP_LLAMA_BUILD=$WORK/build LLMDUMP_TOOL=$target/debug/llmdump
export OMP_NUM_THREADS=1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$sources/smollm2.sh"

cmake "$WORK/build" -DLLMDUMP_LLAMA_TESTS=ON -DCMAKE_CXX_FLAGS=-Werror -DCMAKE_EXPORT_COMPILE_COMMANDS=ON >/dev/null
cmake --build "$WORK/build" --parallel "$(nproc)" >/dev/null

echo "mypy and clang-tidy"
"$PYTHON" -m mypy --strict --cache-dir "$TOOLS/mypy-cache" "$sources/scripts"
printf '%s\n' "$sources"/*/*.cpp |
  xargs -P "$(nproc)" -n 1 clang-tidy --quiet -p "$WORK/build" 2> >(grep -v 'warnings generated' >&2)

"$PYTHON" -m pytest -q -rs -p no:cacheprovider --basetemp "$scratch/tests" "$sources/tests"

LLMDUMP_DIR=$scratch/benchmark "$WORK/build/benchmark" "$SMOLLM2_GGUF" --generate 16
