#!/usr/bin/env bash
# The locking under ThreadSanitizer. The test is built by itself, which spares building every other test's dependencies.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

host=$(rustc --print host-tuple)
out=${CARGO_TARGET_DIR:-target}/races
# `std` is not rebuilt: the library does not use it, and the threads meet only in the library.
flags=(-Zsanitizer=thread -Cunsafe-allow-abi-mismatch=sanitizer)
export RUSTC_BOOTSTRAP=1

RUSTFLAGS=${flags[*]} cargo build --quiet -p llmdump --no-default-features --features os --target "$host" --target-dir "$out"
rustc --edition 2024 -g "${flags[@]}" tests/stress/races.rs -o "$out/races" \
  --extern llmdump="$out/$host/debug/libllmdump.rlib" -L "$out/$host/debug/deps"
TSAN_OPTIONS=halt_on_error=1 "$out/races"
echo "ThreadSanitizer found no race"
