#!/usr/bin/env bash
# Raw dumps of tiny models: from the stand-in for MediaTek's runner, and in folders like those of qnn-net-run.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_apt clang-tidy
need_llmdump
cargo build -q -p llmdump-capi
LLMDUMP_BUILD=$(realpath "${CARGO_TARGET_DIR:-target}/debug")
export LLMDUMP_BUILD OMP_NUM_THREADS=1

# The static analyzer is left to .ci/full.
clang-tidy --quiet --checks='-clang-analyzer-*' integrations/mediatek/stand-in/main.cpp -- -std=c++17 -Icrates/capi/include \
  2> >(grep -v 'warnings\? generated' >&2)
"$LLMDUMP_BIN/python" -m pytest -q -p no:cacheprovider integrations/mediatek/tests/test_runner.py integrations/qnn/tests
