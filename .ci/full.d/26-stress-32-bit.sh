#!/usr/bin/env bash
# The library's tests in a 32-bit build, and its files of over 2 and 4 GiB read by the 64-bit tool. It needs 8 GiB of disk.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

need_minimum_rust
need_apt gcc-i686-linux-gnu libc6-dev-i386-cross

test_in_32_bits() {
  PATH=$TOOLS/rust/bin:$PATH RUSTC_BOOTSTRAP=1 \
    cargo test --quiet --config .cargo/i686.toml --target-dir "${CARGO_TARGET_DIR:-target}/i686" -p llmdump "$@"
}

test_in_32_bits --no-fail-fast --tests

runs=$(mktemp -d)
trap 'rm -r "$runs"' EXIT
LLMDUMP_LARGE_RUNS=$runs test_in_32_bits --test stress -- --ignored large_files
for format in tree recording; do
  largest=$(find "$runs/$format" -type f -printf '%s\n' | sort -n | tail -1)
  report=$(cargo run --quiet --config .cargo/stress.toml -p llmdump-cli -- verify "$runs/$format")
  echo "$format, with a file of $largest bytes: $report"
  ((largest > 1 << 31))
  # Each dump has its hash with it, so `verify` checks every byte.
  grep -q "whole: $(<"$runs/$format.count") dumps" <<<"${report//,/}"
done
