#!/usr/bin/env bash
# The fuzz targets are formatted, and still compile. .ci/full runs them.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

# With the root's versions and target folder, most dependencies have been checked already.
cp Cargo.lock fuzz/
cargo fmt --manifest-path fuzz/Cargo.toml --check
cargo clippy --manifest-path fuzz/Cargo.toml --target-dir "${CARGO_TARGET_DIR:-target}" --no-default-features -- -D warnings
