#!/usr/bin/env bash
# The README's two commands.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

cargo test --workspace
cargo demo
