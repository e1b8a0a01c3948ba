#!/usr/bin/env bash
# `llmdump diagnose` on over 200 healthy runs of llama.cpp: no false alarm, and at most 2% that it cannot tell.
# shellcheck source=.ci/scoring.sh
source "$(dirname "$0")/../scoring.sh"

run_llama healthy.py healthy
score healthy --weights clean --require 0 0 4
exit "$failed"
