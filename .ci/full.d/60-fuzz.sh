#!/usr/bin/env bash
# Fuzzes each target, or those that are named, for FUZZ_SECONDS of CPU time. See fuzz/README.md.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

need_apt procps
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

# stop_after SECONDS PID: counts CPU time, so that a busy machine fuzzes as much as an idle one.
stop_after() {
  local used
  while used=$(ps -o cputimes= -p "$2"); do
    ((used < $1)) || kill -USR1 "$2"
    sleep 2
  done
}

programs=${CARGO_TARGET_DIR:-fuzz/target}/$(rustc --print host-tuple)/release
targets=("$@")
((${#targets[@]})) || mapfile -t targets < <(cargo fuzz list)
for target in "${targets[@]}"; do
  corpus=$ROOT/fuzz/corpus/$target
  mkdir -p "$corpus" "fuzz/artifacts/$target"
  [[ ! -d fuzz/seeds/$target ]] || cp "fuzz/seeds/$target"/* "$corpus"
  echo "--- $target"
  status=0
  TMPDIR=$scratch LLMDUMP_FUZZ_CORPUS=$corpus "$programs/$target" "$corpus" -artifact_prefix="fuzz/artifacts/$target/" \
    -rss_limit_mb=1024 -malloc_limit_mb=32 -timeout=10 -max_len=2048 -len_control=20 \
    -dict="fuzz/dictionaries/$target.dict" -detect_leaks=0 -entropic_scale_per_exec_time=1 \
    -print_funcs=0 -print_final_stats=1 2>"$scratch/log" &
  stop_after "${FUZZ_SECONDS:-35}" $!
  wait $! || status=$?
  grep -avE '^#[0-9]+\s+(NEW|REDUCE|pulse)|^"|^###' "$scratch/log"
  grep -a '^#[0-9]' "$scratch/log" | tail -1
  ((status == 0))
done
