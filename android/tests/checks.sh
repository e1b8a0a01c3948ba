# shellcheck shell=bash
# What the Android steps of .ci/run and .ci/full share. Source it after .ci/tools.sh.

need_minimum_rust
need_apt qemu-user g++-aarch64-linux-gnu libc6-dev-arm64-cross clang-14 llvm-14 lld-14 make

# The minimum Rust version has a folder of its own, so that neither compiler rebuilds the other's work.
HOST_TARGET=$(realpath -m "${CARGO_TARGET_DIR:-target}")
PACKAGE=$HOST_TARGET/android/package
STAND_IN=$HOST_TARGET/android/stand-in

minimum_rust() {
  PATH=$TOOLS/rust/bin:$PATH CARGO_TARGET_DIR=$HOST_TARGET/android CARGO_INCREMENTAL=0 "$@"
}

build_package() {
  if [[ ! -d $STAND_IN || -n $(find android/stand-in -newer "$STAND_IN") ]]; then
    rm -rf "$STAND_IN"
    android/stand-in/toolchain "$STAND_IN"
  fi
  minimum_rust android/build --ndk "$STAND_IN" --out "$PACKAGE" "$@"
}

complain() {
  echo "$*" >&2
  return 1
}

# fails_with TEXT COMMAND...
fails_with() {
  local output
  if output=$("${@:2}" 2>&1); then complain "${*:2} succeeded"; fi
  [[ $(tr -s '\n ' ' ' <<<"$output") == *"$1"* ]] || complain "${*:2} did not say '$1', but: $output"
}

symbols() { llvm-nm-14 --format=just-symbols "$@" | grep -v ':$\|^$' | sed 's/@.*//' | sort -u; }

# check_exports FOLDER: both libraries define the listed symbols, and nothing else.
check_exports() {
  local listed
  listed=$(grep -o '^llmdump_\w*' crates/capi/exports.txt | sort)
  diff <(echo "$listed") <(symbols --defined-only --extern-only "$1/libllmdump.a")
  diff <(echo "$listed") <(symbols --defined-only --dynamic "$1/libllmdump.so")
}

# check_libraries VARIANT ABI: exports, imports, the libraries that it loads, and 16 KiB pages.
check_libraries() {
  local folder=$PACKAGE/$1/$2 lists=(crtbegin libc-minimal liblog) needed='libc.so liblog.so' extra headers
  if [[ $1 == full ]]; then lists+=(libc-full libandroid libunwind) needed="libandroid.so $needed"; fi
  check_exports "$folder"
  extra=$(comm -23 <(symbols --undefined-only "$folder/libllmdump.a" | grep -vx _GLOBAL_OFFSET_TABLE_) \
    <(for list in "${lists[@]}"; do sed 's/#.*//' "android/stand-in/imports/$list.txt"; done | xargs -n1 | sort -u))
  [[ -z $extra ]] || complain "$1 $2 imports what android/stand-in/imports does not list:" "$extra"
  headers=$(llvm-readelf-14 --segments --dynamic "$folder/libllmdump.so")
  diff <(echo 0x4000) <(awk '$1 == "LOAD" { print $NF }' <<<"$headers" | sort -u)
  diff <(echo "$needed") <(sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' <<<"$headers" | sort | xargs)
  [[ $headers == *'soname: [libllmdump.so]'* && $headers != *TEXTREL* ]] || complain "$1 $2: $headers"
}
