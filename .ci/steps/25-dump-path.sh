#!/usr/bin/env bash
# The dump path's tests that need a build or a volume of their own.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

cargo test -p llmdump --features disable --test disabled
.ci/small-volume cargo test --workspace --test stress -- --ignored --test-threads=1 full_volume
