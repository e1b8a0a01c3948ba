#!/usr/bin/env bash
# The C ABI: its header, its symbols, the linter, the minimal build, and its tests under valgrind.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

need_apt binutils clang-tidy valgrind
cbindgen=$TOOLS/cbindgen/bin/cbindgen
[[ -x $cbindgen ]] ||
  CARGO_PROFILE_DEV_DEBUG=0 cargo install --quiet --locked --debug --root "$TOOLS/cbindgen" cbindgen@0.29.4
cd crates/capi

echo "The header is what cbindgen makes (cbindgen.toml says how to make it again)"
"$cbindgen" -q -c cbindgen.toml src/lib.rs | diff -u include/llmdump.h -

echo "clang-tidy"
for source in tests/programs/*.c tests/programs/*.cpp benches/*.cpp; do
  [[ $source == *.c ]] && standard='c99' || standard='c++17'
  echo "$source -- -I$PWD/include -std=$standard"
done | xargs -P "$(nproc)" -L 1 clang-tidy --quiet 2> >(grep -v 'warnings generated' >&2)

echo "The tests, against the minimal library"
cargo clippy --quiet -p llmdump-capi --profile minimal --no-default-features -- -D warnings
LLMDUMP_TEST_BUILD=minimal cargo test --quiet -p llmdump-capi --test abi -- --skip full_build --skip manual

# The vectors start two hundred processes, and valgrind takes over the `operator new` that one test counts with.
echo "The tests, under valgrind"
LLMDUMP_TEST_RUNNER="valgrind --quiet --error-exitcode=99 --leak-check=full --fair-sched=yes" \
  cargo test --quiet -p llmdump-capi --test abi -- --skip vectors_pass --skip no_string_is_built

echo "Each build exports what the header declares and nothing else, and the minimal one has no heap"
built=${CARGO_TARGET_DIR:-$ROOT/target}/tmp/capi
declared=$(grep '^LLMDUMP_API' -A1 include/llmdump.h | grep -oE 'llmdump_[a-z_0-9]+\(|llmdump_gate' |
  tr -d '(' | sort -u)
for build in debug minimal; do
  nm --dynamic --defined-only --format=just-symbols "$built/$build/libllmdump.so" | sort | diff -u <(echo "$declared") -
done
imports=$(nm --dynamic --undefined-only --format=just-symbols "$built/minimal/libllmdump.so")
if grep -E '^(malloc|calloc|realloc|posix_memalign|rust_eh_personality|_Unwind_)' <<<"$imports"; then
  exit 1
fi
