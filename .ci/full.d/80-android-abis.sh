#!/usr/bin/env bash
# android/build for every ABI on the stand-in toolchain, and for arm64 with the prebuilt standard library.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
# shellcheck source=android/tests/checks.sh
source android/tests/checks.sh

build_package --abi arm64-v8a --minimal --prebuilt-std
check_libraries minimal arm64-v8a
build_package --abi arm64-v8a --prebuilt-std
check_exports "$PACKAGE/full/arm64-v8a"

build_package --minimal
build_package
for abi in arm64-v8a armeabi-v7a x86_64 x86; do
  check_libraries minimal $abi
  check_libraries full $abi
done
