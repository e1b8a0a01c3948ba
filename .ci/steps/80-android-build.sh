#!/usr/bin/env bash
# With the minimum Rust version: clippy for arm64 Android, and android/build on a stand-in toolchain.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
# shellcheck source=android/tests/checks.sh
source android/tests/checks.sh

echo "The minimum Rust version is the one in Cargo.toml"
[[ $(minimum_rust rustc --version) == "rustc $(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)."* ]]

echo "clippy"
clippy=(minimum_rust cargo clippy --quiet --target aarch64-linux-android -p llmdump -p llmdump-capi)
"${clippy[@]}" -- -D warnings
"${clippy[@]}" --no-default-features --profile minimal -- -D warnings

build_package --abi arm64-v8a --minimal
build_package --abi arm64-v8a
check_libraries minimal arm64-v8a
check_libraries full arm64-v8a

echo "android/build says what is missing"
empty=$(mktemp -d)
trap 'rm -rf "$empty"' EXIT
build=(minimum_rust env --unset=ANDROID_{NDK,NDK_HOME,NDK_ROOT,SDK_ROOT} "HOME=$empty" "ANDROID_HOME=$empty" android/build)
fails_with 'no Android NDK was found Install NDK r25 or later' "${build[@]}"
fails_with 'is not an NDK' "${build[@]}" --ndk "$empty"
fails_with "unknown ABI 'mips'" "${build[@]}" --abi mips
fails_with 'rustup target add i686-linux-android' "${build[@]}" --ndk "$STAND_IN" --abi x86 --prebuilt-std
mkdir "$empty/bin"
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$empty/bin/cargo"
fails_with 'Using the prebuilt standard library' env "PATH=$empty/bin:$TOOLS/rust/bin:$PATH" \
  android/build --ndk "$STAND_IN" --abi x86 --out "$empty/out"
for version in 9.0.1 21.4.7; do
  mkdir -p "$empty/ndk/$version"
  printf 'Pkg.Desc = Android NDK\r\nPkg.Revision = %s\r\n' $version >"$empty/ndk/$version/source.properties"
done
fails_with 'is r21, which is too old' "${build[@]}"

echo "It finds the newest NDK of an SDK, and takes paths with spaces"
ln -s "$STAND_IN" "$empty/ndk/the newest"
"${build[@]}" --abi arm64-v8a --minimal --out "$empty/a, b"
cmp {"$empty/a, b","$PACKAGE"}/minimal/arm64-v8a/libllmdump.so

# check_size VARIANT TARGET_KIB CEILING_KIB
check_size() {
  local bytes
  bytes=$(stat -c %s "$PACKAGE/$1/arm64-v8a/libllmdump.so")
  echo "The $1 library has $((bytes / 1024)) KiB. Its target is $2 KiB, and this check fails above $3."
  ((bytes <= $3 * 1024))
}
# Both miss their targets, and the ceilings only keep them from growing. They were raised from 512 and 180 KiB to fit
# the flight recorder, cache hints and the vector kernels for quantized data.
check_size full 512 540
check_size minimal 128 210
