#!/usr/bin/env bash
# Fuzzes each target, or those that are named, for FUZZ_SECONDS. See fuzz/README.md.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

need_cargo_tool cargo-fuzz 0.13.2
export PATH=$TOOLS/cargo-fuzz/bin:$PATH

# The sanitizer needs -Z flags.
export RUSTC_BOOTSTRAP=1
# Its costliest checks are for mistakes that safe code cannot make.
export ASAN_OPTIONS=malloc_context_size=0:quarantine_size_mb=4:detect_stack_use_after_return=0
cp Cargo.lock fuzz/
cargo fuzz build --debug-assertions

# Inputs become files, so memory is the place for them. A crash leaves its own behind.
scratch=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d)
trap 'rm -rf "$scratch"' EXIT

targets=("$@")
((${#targets[@]})) || mapfile -t targets < <(cargo fuzz list)
for target in "${targets[@]}"; do
  corpus=$ROOT/fuzz/corpus/$target
  mkdir -p "$corpus"
  [[ ! -d fuzz/seeds/$target ]] || cp "fuzz/seeds/$target"/* "$corpus"
  echo "--- $target"
  TMPDIR=$scratch LLMDUMP_FUZZ_CORPUS=$corpus cargo fuzz run --debug-assertions "$target" "$corpus" -- \
    -max_total_time="${FUZZ_SECONDS:-35}" -rss_limit_mb=1024 -malloc_limit_mb=32 -timeout=10 -max_len=2048 -len_control=20 \
    -dict="fuzz/dictionaries/$target.dict" -detect_leaks=0 -entropic_scale_per_exec_time=1 \
    -print_funcs=0 -print_final_stats=1 2>&1 |
    grep -avE '^#[0-9]+\s+(NEW|REDUCE|pulse)|^"|^###|^\S*(note|warning):'
done
