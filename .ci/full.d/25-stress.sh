#!/usr/bin/env bash
# The stress tests at their full size.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

export LLMDUMP_STRESS=full
stress=(cargo test --config .cargo/stress.toml --workspace --test stress -- --nocapture)
"${stress[@]}"
.ci/small-volume "${stress[@]}" --ignored --test-threads=1 full_volume
