#!/usr/bin/env bash
# What dumping costs in llama-bench: instructions, which are held to limits, and then times, which are only shown.
# The limits are the targets for time: 2%, 5% and 15%. Instructions are the easier test, and the times miss all three.
# shellcheck source=.ci/scoring.sh
source "$(dirname "$0")/../scoring.sh"
need_apt valgrind

run_llama cost.py instructions --instructions --rows off outputs caches every-tensor
run_llama cost.py shallow
run_llama cost.py deep --depth 2048 --rounds 1 --rows bare-again caches exact-caches
