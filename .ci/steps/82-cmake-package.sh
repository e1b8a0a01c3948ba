#!/usr/bin/env bash
# The package on the host: a plain C consumer through CMake and through pkg-config.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
# shellcheck source=android/tests/checks.sh
source android/tests/checks.sh
need_apt cmake pkg-config

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
android/build --abi host --out "$scratch/built"
android/build --abi host --out "$scratch/built" --minimal
package=$scratch/moved
mv "$scratch/built" "$package"
check_exports "$package/full/host"
check_exports "$package/minimal/host"

# dumps PROGRAM: whether it leaves the consumer's dumps.
dumps() {
  rm -rf "$scratch/run"
  LLMDUMP_LEVEL=1 LLMDUMP_DIR=$scratch/run "$1" || exit
  [[ -f $scratch/run/inference/0/chunk_0/output.npy && $(<"$scratch/run/prompt/text.txt") == Hello ]]
}

for target in llmdump shared minimal minimal_shared disabled; do
  echo "CMake, llmdump::$target"
  cmake -S android/consumer -B "$scratch/cmake" "-DCMAKE_PREFIX_PATH=$package" -DLLMDUMP_TARGET=llmdump::$target >/dev/null
  cmake --build "$scratch/cmake" >/dev/null
  if dumps "$scratch/cmake/hello"; then [[ $target != disabled ]]; else [[ $target == disabled ]]; fi
done

echo "pkg-config"
export PKG_CONFIG_PATH=$package/full/host/pkgconfig
read -ra flags < <(pkg-config --cflags --libs llmdump)
cc -o "$scratch/hello" android/consumer/hello.c "${flags[@]}"
LD_LIBRARY_PATH=$package/full/host dumps "$scratch/hello"

echo "The archive links beside another Rust library"
echo '#[no_mangle] extern "C" fn other() -> bool { std::panic::catch_unwind(|| println!()).is_ok() }' |
  rustc --crate-type staticlib -O -Clto -o "$scratch/libother.a" -
read -ra flags < <(pkg-config --cflags --libs --static llmdump | sed 's/-lllmdump/-l:libllmdump.a/')
cc -o "$scratch/hello" android/consumer/hello.c -u other "$scratch/libother.a" "${flags[@]}"
dumps "$scratch/hello"

echo "The package chooses by ABI, and refuses what it cannot serve"
mkdir "$scratch/find"
cat >"$scratch/find/CMakeLists.txt" <<'CMAKE'
cmake_minimum_required(VERSION 3.18)
project(find NONE)
find_package(llmdump ${WANTED} CONFIG REQUIRED)
get_target_property(file llmdump::llmdump IMPORTED_LOCATION)
get_target_property(libraries llmdump::llmdump INTERFACE_LINK_LIBRARIES)
message(STATUS "${file} ${libraries}")
CMAKE
find_with() { cmake -S "$scratch/find" -B "$(mktemp -d -p "$scratch")" "-Dllmdump_DIR=$package" "$@"; }
cp -r "$package/full/host" "$package/full/x86_64"
find_with -DANDROID=1 -DANDROID_ABI=x86_64 -DANDROID_PLATFORM_LEVEL=23 | grep -F "$package/full/x86_64/libllmdump.a log;android"
fails_with 'run android/build --abi x86' find_with -DANDROID=1 -DANDROID_ABI=x86
fails_with 'needs API 23' find_with -DANDROID=1 -DANDROID_ABI=x86_64 -DANDROID_PLATFORM_LEVEL=21
find_with -DWANTED=0.0.1 >/dev/null
for wanted in 99 0.0.1...0.0.9 '0.0.1...<0.1'; do fails_with 'compatible with requested version' find_with "-DWANTED=$wanted"; done
