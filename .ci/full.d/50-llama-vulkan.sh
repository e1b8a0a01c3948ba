#!/usr/bin/env bash
# Tensors that the host cannot read directly, through llama.cpp's Vulkan backend on Mesa's software driver.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_apt cmake mesa-vulkan-drivers
need_llama
need_llmdump

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo build -q -p llmdump-capi
cmake -S integrations/llama.cpp -B "$scratch/build" -DCMAKE_PREFIX_PATH="$TOOLS/llama" -DLLMDUMP_LLAMA_TESTS=ON \
  -DLLMDUMP_LIBRARY="$target/debug/libllmdump.a" >/dev/null
cmake --build "$scratch/build" --target driver --parallel "$(nproc)" >/dev/null

VK_ICD_FILENAMES=/usr/share/vulkan/icd.d/lvp_icd.$(uname -m).json LLMDUMP_LLAMA_BUILD=$scratch/build LLAMA_PREFIX=$TOOLS/llama \
  LLMDUMP_TOOL=$LLMDUMP_BIN/llmdump "$LLMDUMP_BIN/python" -m pytest -q -p no:cacheprovider --basetemp "$scratch/tests" \
  integrations/llama.cpp/tests/test_graphs.py::test_tensors_in_a_devices_memory \
  integrations/llama.cpp/tests/test_sequences.py::test_sequences_that_take_turns_in_one_cache
