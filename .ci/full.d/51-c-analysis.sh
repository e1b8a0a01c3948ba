#!/usr/bin/env bash
# clang-tidy with its static analyzer, on tests and benchmarks too.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_apt clang-tidy
need_llama

llama=integrations/llama.cpp

includes="-Icrates/capi/include -I$llama/include -I$llama/programs -I$llama/src -isystem $TOOLS/llama/include"
for source in crates/capi/{tests/programs,examples}/*.{c,cpp} crates/capi/benches/*.cpp "$llama"/*/*.{c,cpp}; do
  [[ $source == *.c ]] && standard='c11' || standard='c++17'
  echo "$source -- $includes -DLLMDUMP_GGML_COMMIT=__FILE__ -std=$standard"
done | xargs -P "$(nproc)" -L 1 clang-tidy --quiet 2> >(grep -v 'warnings\? generated' >&2)
