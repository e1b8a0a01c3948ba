#!/usr/bin/env bash
# llama.cpp: the script that finds planted faults in SmolLM2, the linters and the tests.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_apt clang-tidy cmake
need_llama
need_llmdump

sources=integrations/llama.cpp
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export LLAMA_PREFIX=$TOOLS/llama PYTHON=$LLMDUMP_BIN/python
export SMOLLM2_MODELS=$TOOLS/smollm2 SMOLLM2_WORK=$target/llama.cpp
build=$SMOLLM2_WORK/build
export SMOLLM2_GGUF=$SMOLLM2_MODELS/smollm2-f16.gguf LLMDUMP_LLAMA_BUILD=$build LLMDUMP_TOOL=$LLMDUMP_BIN/llmdump
export OMP_NUM_THREADS=1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Given to the script's own build, since a change of flags would compile everything again.
CXXFLAGS=-Werror "$sources/smollm2.sh"
cmake "$build" -DLLMDUMP_LLAMA_TESTS=ON -DCMAKE_CXX_FLAGS=-Werror -DCMAKE_EXPORT_COMPILE_COMMANDS=ON >/dev/null
cmake --build "$build" --target driver --parallel "$(nproc)" >/dev/null

echo "mypy, and clang-tidy without the static analyzer, which .ci/full runs"
"$PYTHON" -m mypy --config-file "$sources/mypy.ini" --cache-dir "$SMOLLM2_WORK/mypy" "$sources"/{scripts,cases}
printf '%s\n' "$build"/CMakeFiles/*/Unity/*.cxx |
  xargs -P "$(nproc)" -n 1 clang-tidy --quiet --config-file=.clang-tidy -p "$build" \
    --checks='-clang-analyzer-*,-bugprone-suspicious-include' 2> >(grep -v 'warnings generated' >&2)

echo "The tests, but for the slow ones, which .ci/full runs"
"$PYTHON" -m pytest -q -rs -p no:cacheprovider -m 'not slow' --basetemp "$scratch/tests" "$sources/tests"
