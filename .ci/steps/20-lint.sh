#!/usr/bin/env bash
# Formatting and linters. C, C++ and Python's types are checked by the steps that build them.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

cargo fmt --all --check
cargo clippy --locked --workspace --all-targets -- -D warnings
# By itself, since in the workspace other crates would turn features on.
for features in "" os std demangle metadata logcat atrace disable os,disable; do
  cargo clippy -p llmdump --no-default-features --features "$features" -- -D warnings
done
RUSTDOCFLAGS="-D warnings" cargo doc -p llmdump --no-deps

need_apt shellcheck
mapfile -t scripts < <(git grep -lE '^(#!.*\b(ba)?sh|# shellcheck shell=)' -- ':!*.md' ':!*.rs' ':!*.py')
shellcheck -x "${scripts[@]}"

need_python
"$TOOLS/python/bin/ruff" check .
"$TOOLS/python/bin/ruff" format --check .
