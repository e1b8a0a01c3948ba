#!/usr/bin/env bash
# The arm64 Android archives under qemu, with glibc and a stand-in for bionic; then the device test. Needs root.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
# shellcheck source=android/tests/checks.sh
source android/tests/checks.sh
need_apt clang-tidy
need_python

# Debian's arm64 liblog, unpacked, with package lists of its own so that the machine's stay as they are.
liblog=$TOOLS/liblog/usr/lib/aarch64-linux-gnu/android/liblog.so.0
[[ -f $liblog ]] || (
  mkdir -p "$TOOLS/liblog/lists/partial" && cd "$TOOLS/liblog"
  apt=(apt-get -qq -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD/cache" -o APT::Sandbox::User=root
    -o APT::Architecture=arm64 -o APT::Architectures=arm64)
  "${apt[@]}" update && "${apt[@]}" download android-liblog
  dpkg -x android-liblog_*.deb . && rm -rf lists cache
)

build_package --abi arm64-v8a --minimal
build_package --abi arm64-v8a
built=$HOST_TARGET/android/tests
mkdir -p "$built"
cp "$liblog" "$built/"
cp "$liblog" "$built/liblog.so"

echo "Building the programs"
minimum_rust cargo build --quiet --target aarch64-linux-android -p llmdump --message-format json >"$built/artifacts"
externs=()
for crate in llmdump log; do externs+=(--extern "$crate=$(grep -o "[^\"]*/lib${crate}\(-[0-9a-f]*\)\?\.rlib" "$built/artifacts")"); done
minimum_rust rustc --edition 2024 --crate-type staticlib --target aarch64-linux-android -D warnings "${externs[@]}" \
  -L"$HOST_TARGET"/android{,/aarch64-linux-android}/debug/deps -o "$built/librust_app.a" android/tests/rust_app.rs

warnings=(-O1 -Wall -Wextra -Werror)
cc "${warnings[@]}" -o "$built/setprop" android/stand-in/setprop.c
# lld, as in the NDK: GNU ld lets an import of rust_eh_personality pass.
mkdir -p "$built/lld" && ln -sf /usr/bin/ld.lld-14 "$built/lld/ld"
cross=(aarch64-linux-gnu-gcc "${warnings[@]}" -B "$built/lld" android/stand-in/bionic.c)
minimal=(-I "$PACKAGE/include" "$PACKAGE/minimal/arm64-v8a/libllmdump.a" android/stand-in/liblog.c)
"${cross[@]}" -o "$built/probe-minimal" android/tests/probe.c "${minimal[@]}"
"${cross[@]}" -o "$built/device-program" android/device/program.c "${minimal[@]}"
"${cross[@]}" -o "$built/probe-full" android/tests/probe.c -I "$PACKAGE/include" -Wl,--gc-sections,-u,rust_app_run \
  "$PACKAGE/full/arm64-v8a/libllmdump.a" "$built/librust_app.a" -L "$built" -llog

LLMDUMP_ANDROID_TESTS=$built unshare --mount python3 -B -m unittest discover -s android/tests

echo "The consumer's Android.mk, read by a stand-in for ndk-build"
read_makefile=(make -s -f android/stand-in/ndk-build/main.mk SCRIPT=android/consumer/jni/Android.mk "LLMDUMP_DIR=$PACKAGE")
ar rc "$built/libandroid.a"
for variant in full minimal; do
  read -ra arguments < <("${read_makefile[@]}" TARGET_ARCH_ABI=arm64-v8a LLMDUMP_VARIANT=$variant)
  "${cross[@]}" -o "$built/hello" -L "$built" "${arguments[@]}"
  rm -rf "$built/run"
  LLMDUMP_LEVEL=1 LLMDUMP_DIR=$built/run qemu-aarch64 -L /usr/aarch64-linux-gnu -E "LD_LIBRARY_PATH=$built" "$built/hello"
  [[ $(<"$built/run/prompt/text.txt") == Hello ]]
done
[[ -z $("${read_makefile[@]}" TARGET_ARCH_ABI=arm64-v8a installed) ]]
[[ $("${read_makefile[@]}" TARGET_ARCH_ABI=arm64-v8a hello.libraries=llmdump_shared installed) == libllmdump.so ]]
fails_with 'has no full library for riscv64' "${read_makefile[@]}" TARGET_ARCH_ABI=riscv64

echo "The linters"
"$TOOLS/python/bin/mypy" --strict --cache-dir "$HOST_TARGET/mypy" android/tests/phone.py
clang-tidy --quiet android/*/*.c -- -I crates/capi/include 2> >(grep -v 'warnings\? generated' >&2)
rustfmt --check --edition 2024 android/tests/rust_app.rs

if [[ -x ../shared/tools/with-adbd ]]; then
  need_apt iproute2
  cargo build --quiet -p llmdump-cli
  ../shared/tools/with-adbd android/stand-in/device "$built" "$HOST_TARGET/debug/llmdump"
else
  echo "Skipped the device test: there is no ../shared/tools/with-adbd"
fi
