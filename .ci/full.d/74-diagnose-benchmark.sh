#!/usr/bin/env bash
# The time of `llmdump diagnose` against that of the reference, and its memory on a model of 1B weights.
# shellcheck source=.ci/scoring.sh
source "$(dirname "$0")/../scoring.sh"

run_llama benchmark.py benchmark
