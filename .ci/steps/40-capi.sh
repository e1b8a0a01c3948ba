#!/usr/bin/env bash
# The C ABI: its header, the linter, and its tests against the libraries that ship, one of them under valgrind.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

need_apt binutils clang-14 clang-tidy valgrind
need_cargo_tool cbindgen 0.29.4
cd crates/capi

echo "The header is what cbindgen makes (cbindgen.toml says how to make it again)"
"$TOOLS/cbindgen/bin/cbindgen" -q -c cbindgen.toml src/lib.rs | diff -u include/llmdump.h -

# Between them these two use all of the three headers. .ci/full adds the other programs, and the static analyzer.
echo "clang-tidy"
tidy() { clang-tidy --quiet --checks='-clang-analyzer-*' "$@" -Iinclude 2> >(grep -v 'warnings\? generated' >&2); }
tidy tests/programs/released.c -- -std=c11
tidy tests/programs/released.cpp -- -std=c++17

# With --workspace, it is the test program of the first step.
abi_tests() { LLMDUMP_TEST_CLANG=clang-14 cargo test --quiet --workspace --test abi -- --include-ignored "$@"; }

echo "The tests, against the minimal library"
cargo clippy --quiet -p llmdump-capi --profile minimal --no-default-features -- -D warnings
LLMDUMP_TEST_BUILD=minimal abi_tests --skip full_build --skip manual

echo "It has no heap and does not unwind"
imports=$(nm --dynamic --undefined-only --format=just-symbols "${CARGO_TARGET_DIR:-$ROOT/target}/minimal/libllmdump.so")
if grep -E '^(malloc|calloc|realloc|posix_memalign|rust_eh_personality|_Unwind_)' <<<"$imports"; then
  exit 1
fi

# The vectors start two hundred processes, and valgrind takes over the `operator new` that one test counts with.
skipped=(vectors_pass no_string_is_built ::disabled_)
# These reach no function that the others do not, and each process takes valgrind over a second.
[[ ${1:-} == --full ]] || skipped+=(hosts:: manual:: mtk:: released::)
echo "The tests, against the full library under valgrind"
LLMDUMP_TEST_RUNNER="valgrind --quiet --error-exitcode=99 --leak-check=full --fair-sched=yes --read-inline-info=no" \
  LLMDUMP_TEST_BUILD=release abi_tests "${skipped[@]/#/--skip=}"
