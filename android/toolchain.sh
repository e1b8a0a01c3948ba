# shellcheck shell=bash
# Finds the NDK, for build and device-test. Written for bash 3.2, which macOS has.

API=23
OLDEST_NDK=25

fail() {
  printf '%s: %s\n' "${0##*/}" "$1" >&2
  shift
  [[ $# == 0 ]] || printf '  %s\n' "$@" >&2
  exit 2
}

# describe_abi ABI: sets rust_target, clang_target and the linker's emulation.
# shellcheck disable=SC2034
describe_abi() {
  case $1 in
    arm64-v8a) rust_target=aarch64-linux-android clang_target=aarch64-linux-android$API emulation=aarch64linux ;;
    armeabi-v7a) rust_target=armv7-linux-androideabi clang_target=armv7a-linux-androideabi$API emulation=armelf_linux_eabi ;;
    x86_64) rust_target=x86_64-linux-android clang_target=x86_64-linux-android$API emulation=elf_x86_64 ;;
    x86) rust_target=i686-linux-android clang_target=i686-linux-android$API emulation=elf_i386 ;;
    *) fail "unknown ABI '$1': choose from arm64-v8a, armeabi-v7a, x86_64, x86 and host" ;;
  esac
}

ndk_version() {
  sed -n 's/^Pkg\.Revision *= *\([0-9][0-9.]*\).*/\1/p' "$1/source.properties" 2>/dev/null || true
}

newest_installed_ndk() {
  local sdk ndk
  for sdk in "${ANDROID_HOME:-}" "${ANDROID_SDK_ROOT:-}" "${HOME:-}/Android/Sdk" "${HOME:-}/Library/Android/sdk"; do
    for ndk in "$sdk"/ndk/* "$sdk/ndk-bundle"; do
      if [[ -n $sdk && -f $ndk/source.properties ]]; then echo "$(ndk_version "$ndk") $ndk"; fi
    done
  done | sort -t. -k1,1n -k2,2n -k3,3n | tail -n 1 | cut -d' ' -f2-
}

# find_ndk FOLDER: sets ndk_bin to the folder of its clang. With an empty FOLDER, it looks in the usual places.
find_ndk() {
  local ndk=${1:-${ANDROID_NDK_HOME:-${ANDROID_NDK_ROOT:-${ANDROID_NDK:-$(newest_installed_ndk)}}}} version
  local advice=("Install NDK r$OLDEST_NDK or later, from Android Studio (SDK Manager > SDK Tools > NDK) or with"
    "  sdkmanager 'ndk;27.2.12479018'" "Then set ANDROID_NDK_HOME to its folder, or pass --ndk FOLDER.")
  [[ -n $ndk ]] || fail "no Android NDK was found" "${advice[@]}"
  version=$(ndk_version "$ndk")
  [[ -n $version ]] || fail "$ndk is not an NDK: it has no source.properties with a version" "${advice[@]}"
  ((${version%%.*} >= OLDEST_NDK)) || fail "the NDK in $ndk is r${version%%.*}, which is too old" "${advice[@]}"
  ndk_bin=$(cd "$ndk" && pwd)/toolchains/llvm/prebuilt/$(uname -s | tr '[:upper:]' '[:lower:]')-x86_64/bin
  [[ -x $ndk_bin/clang ]] || fail "$ndk_bin/clang is missing: is this NDK for another system?" "${advice[@]}"
}
