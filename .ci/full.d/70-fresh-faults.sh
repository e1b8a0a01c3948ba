#!/usr/bin/env bash
# Plants faults in SmolLM2 and GPT-2 with two seeds, and scores `llmdump diff` on them.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_python
cargo build -q --release -p llmdump-cli

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
faults=integrations/pytorch/faults
failed=0
for seed in 0 1; do
  PYTHONPATH=integrations/pytorch/src "$TOOLS/python/bin/python" $faults/plant.py "$scratch/$seed" --seed "$seed"
  # The targets: 90% of the 33 faults with a baseline, 70% without, and no false alarm.
  "$TOOLS/python/bin/python" $faults/score.py "$scratch/$seed" --llmdump "${CARGO_TARGET_DIR:-target}/release/llmdump" \
    --verbose --require-with-baseline 30 1 0 --require-without-baseline 23 2 0 || failed=1
done
exit "$failed"
