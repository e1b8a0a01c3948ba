#!/usr/bin/env bash
# llama.cpp with dumping left on: 3,000 tokens under 32 MiB, and a fault near the end that `llmdump diagnose` names.
# shellcheck source=.ci/scoring.sh
source "$(dirname "$0")/../scoring.sh"

LLAMA_PROGRAM=long-run run_llama long_runs.py long "$@"
