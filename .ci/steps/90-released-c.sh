#!/usr/bin/env bash
# The C and C++ programs of every release still work: its own tests, its manual's examples and its package's consumer.
# shellcheck source=.ci/releases.sh
source "$(dirname "$0")/../releases.sh"
need_apt binutils cmake pkg-config
need_llama
need_conda onnxruntime 'onnxruntime-cpp=1.24.2=*cpu'

# The folder stays the same, so that the tests compile only those programs whose text has changed.
work=$(realpath -m "${CARGO_TARGET_DIR:-target}/released-c")
copy=$work/copy library=$work/target/tmp/capi/debug
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# check_integrations FOLDER: the signatures that are pinned under it, against today's headers.
check_integrations() {
  local includes=(crates/capi/include integrations/*/include)
  cc -std=c11 -Wall -Wextra -Werror -fsyntax-only "${includes[@]/#/-I}" -isystem "$TOOLS/llama/include" \
    -isystem "$TOOLS/onnxruntime/include/onnxruntime/core/session" "$1"/integrations/*/tests/released.c
}

# The skipped tests say that nothing has been added since.
abi_tests() {
  cargo test --quiet --manifest-path "$copy/Cargo.toml" --target-dir "$work/target" -p llmdump-capi --test abi -- \
    --skip every_public_name --skip exports_just --skip numbers_each_plain_dtype "$@"
}

# Lays the tests' unoptimised library out as android/build does. Step 82 checks the real package.
make_package() {
  mkdir -p "$1/full/host/pkgconfig"
  cp -r crates/capi/include android/package/llmdump-config.cmake "$1"
  ln -s "$library"/libllmdump.{a,so} "$1/full/host"
  sed "s/@VERSION@/$2/" android/package/llmdump-config-version.cmake.in >"$1/llmdump-config-version.cmake"
  sed "s/@VERSION@/$2/; s/@LIBRARIES@//" android/package/llmdump.pc.in >"$1/full/host/pkgconfig/llmdump.pc"
}

dumps() {
  rm -rf "$scratch/run"
  LD_LIBRARY_PATH=$library LLMDUMP_LEVEL=1 LLMDUMP_DIR=$scratch/run "$1"
  [[ -d $scratch/run/inference/0 ]]
}

link_and_dump() {
  c++ "$@" -L"$library" -lllmdump -o "$scratch/mixed"
  dumps "$scratch/mixed"
}

check_integrations .
for version in "${!RELEASES[@]}"; do
  release=${RELEASES[$version]} old=$scratch/$version
  copy_from "$release" "$old"
  check_integrations "$old"

  copy_today "$copy"
  rm -r "$copy/crates/capi/tests"
  copy_from "$release" "$copy" crates/capi/{tests,exports.txt} docs tests/vectors
  # Two of their checks are that nothing is newer: that no struct has grown, and that the versions are the same.
  sed -i '/^LAST_FIELD(/d; s/== LLMDUMP_VERSION_NUMBER/>= LLMDUMP_VERSION_NUMBER/; s/!= LLMDUMP_VERSION_NUMBER/< LLMDUMP_VERSION_NUMBER/' \
    "$copy"/crates/capi/tests/programs/{released,every_function}.c
  echo "The programs of $version, with today's headers and library"
  abi_tests

  if ! diff -rq "$old/crates/capi/include" crates/capi/include >/dev/null; then
    echo "The programs of $version, with their own headers and today's library"
    copy_from "$release" "$copy" crates/capi/include
    # That test makes up a field just past its header's last, where a real one may be by now.
    abi_tests --skip structs_from_a_later_header
  fi

  echo "Objects of $version and of today link into one program, in either order"
  mixed=crates/capi/tests/programs/mixed_releases.cpp
  c++ -c "$mixed" -I"$old/crates/capi/include" -DEARLIER -o "$scratch/earlier.o"
  for optimised in -O0 -O2; do
    c++ -c "$mixed" -Icrates/capi/include "$optimised" -o "$scratch/today.o"
    link_and_dump "$scratch"/{earlier,today}.o
    link_and_dump "$scratch"/{today,earlier}.o
  done

  # By CMake's usual rules, a new minor version below 1, or a new major one, would be refused.
  IFS=. read -r major minor _ <<<"$version"
  for later in "$major.$((minor + 1)).0" "$((major + 1)).0.0"; do
    echo "The consumer of $version takes a package of version $later"
    package=$old/package-$later
    make_package "$package" "$later"
    cmake -S "$old/android/consumer" -B "$package/build" "-Dllmdump_DIR=$package" >/dev/null
    cmake --build "$package/build" >/dev/null
    dumps "$package/build/hello"
    flags=$(PKG_CONFIG_PATH=$package/full/host/pkgconfig pkg-config --cflags --libs "llmdump >= $version")
    # shellcheck disable=SC2086 # One word for each flag.
    cc -o "$scratch/hello" "$old/android/consumer/hello.c" $flags
    dumps "$scratch/hello"
  done
done
