#!/usr/bin/env bash
# The tests of the library on aarch64 Linux under qemu, with the minimum Rust version.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
# shellcheck source=android/tests/checks.sh
source android/tests/checks.sh

# The C library's tests are left out: they compile and run programs for the host. Under qemu, unoptimised code takes
# longer to run than to optimise.
export CARGO_PROFILE_DEV_DEBUG=0 CARGO_PROFILE_DEV_OPT_LEVEL=1
# qemu 7.2 can hang in glib's allocator after a fork, and aborts when the child of a threaded process starts threads.
G_SLICE=always-malloc minimum_rust cargo test --quiet --no-fail-fast --config .cargo/qemu-aarch64.toml -p llmdump --tests \
  -- --skip forks::parent_children_and_grandchildren
