# shellcheck shell=bash
# Sourced by the checks that score `llmdump diagnose`. It leaves $scratch, which is removed at the end.
# shellcheck source=.ci/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"
need_llmdump

export OMP_NUM_THREADS=1 HF_HUB_DISABLE_PROGRESS_BARS=1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
failed=0

# OpenBLAS takes some processors with AVX-512 for a Haswell, and then multiplies 2 to 4 times slower.
fast_blas=()
if grep -qw avx512vl /proc/cpuinfo; then fast_blas=(OPENBLAS_CORETYPE=SkylakeX); fi

# score CASES OPTION...: a failure is kept in $failed, so that the other scores are still shown.
# shellcheck disable=SC2034 # The checks read it.
score() {
  env "${fast_blas[@]}" "$LLMDUMP_BIN/python" integrations/pytorch/faults/score.py "$scratch/$1" "${@:2}" || failed=1
}

# simulate SCRIPT CASES OPTION...
simulate() {
  "$LLMDUMP_BIN/python" "integrations/pytorch/faults/$1" "$scratch/$2" --weights "$scratch/weights" "${@:3}"
}

# run_llama SCRIPT CASES OPTION...: builds where steps/50-llama.sh does, and as it does, so that they share the work.
# $LLAMA_PROGRAM names one more program to build.
run_llama() {
  local target
  target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
  need_apt cmake
  need_llama
  cargo build -q --release -p llmdump-capi
  cmake -S integrations/llama.cpp -B "$target/llama.cpp/build" --log-level=WARNING -DCMAKE_CXX_FLAGS=-Werror \
    -DCMAKE_PREFIX_PATH="$TOOLS/llama" -DLLMDUMP_LIBRARY="$target/release/libllmdump.a" >/dev/null
  cmake --build "$target/llama.cpp/build" --parallel "$(nproc)" \
    --target llmdump-llama llmdump-preload ${LLAMA_PROGRAM:+"$LLAMA_PROGRAM"} >/dev/null
  "$LLMDUMP_BIN/python" "integrations/llama.cpp/cases/$1" "$scratch/$2" "${@:3}" \
    --prefix "$TOOLS/llama" --build "$target/llama.cpp/build" --models "$TOOLS/smollm2"
}
