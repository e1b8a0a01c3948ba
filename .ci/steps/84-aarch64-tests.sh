#!/usr/bin/env bash
# The tests of the library and the tool on aarch64 Linux under qemu, with the minimum Rust version.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
# shellcheck source=android/tests/checks.sh
source android/tests/checks.sh

export CARGO_PROFILE_DEV_DEBUG=0
minimum_rust cargo test --quiet --config .cargo/qemu-aarch64.toml -p llmdump -p llmdump-cli --tests
