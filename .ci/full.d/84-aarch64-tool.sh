#!/usr/bin/env bash
# The tests of the tool on aarch64 Linux under qemu, with the minimum Rust version.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
# shellcheck source=android/tests/checks.sh
source android/tests/checks.sh

# Under qemu, unoptimised code takes longer to run than to optimise.
export CARGO_PROFILE_DEV_DEBUG=0 CARGO_PROFILE_DEV_OPT_LEVEL=1
minimum_rust cargo test --quiet --no-fail-fast --config .cargo/qemu-aarch64.toml -p llmdump-cli --tests \
  -- --skip no_adb_and_an_unauthorized_device # qemu turns vfork into fork, so posix_spawn cannot report a missing program.
