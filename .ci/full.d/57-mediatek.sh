#!/usr/bin/env bash
# The stand-in for MediaTek's runner: clang-tidy's static analyzer, SmolLM2, and the harder runs of a tiny model.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_apt clang-tidy
need_llmdump
cargo build -q -p llmdump-capi
LLMDUMP_BUILD=$(realpath "${CARGO_TARGET_DIR:-target}/debug")
export LLMDUMP_BUILD OMP_NUM_THREADS=1 HF_HUB_DISABLE_PROGRESS_BARS=1

clang-tidy --quiet integrations/mediatek/stand-in/main.cpp -- -std=c++17 -Icrates/capi/include 2> >(grep -v 'warnings\? generated' >&2)
"$LLMDUMP_BIN/python" integrations/mediatek/stand-in/smollm2.py
"$LLMDUMP_BIN/python" -m pytest -q -p no:cacheprovider integrations/mediatek/tests/test_hard_runs.py
