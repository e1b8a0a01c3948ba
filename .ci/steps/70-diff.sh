#!/usr/bin/env bash
# `llmdump diff`: its page in Chromium, and its score on runs with known faults.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

need_apt chromium xz-utils
cargo test --workspace --test diff -- --ignored
need_python
"$TOOLS/python/bin/mypy" --strict --cache-dir "$TOOLS/mypy-cache" crates/cli/benches/diff_numpy.py

cases=../shared/fault-cases.tar.xz
if [[ -f $cases ]]; then
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  tar -xf "$cases" -C "$work"
  # The targets: hits of 39, wrong layers and false alarms.
  python3 integrations/pytorch/faults/score.py "$work/fault-cases" --llmdump "${CARGO_TARGET_DIR:-target}/debug/llmdump" \
    --require-with-baseline 35 1 0 --require-without-baseline 27 2 0
else
  echo "skipped: the score on known faults, for lack of $cases"
fi
