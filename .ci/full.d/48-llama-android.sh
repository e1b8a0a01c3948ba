#!/usr/bin/env bash
# The recipe for an Android app, under a toolchain that searches and links as the NDK's does. It is not an NDK: the code
# is this machine's, built by clang 14 with libc++ (as in NDK r25), and liblog and libandroid are empty.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
# shellcheck source=android/tests/checks.sh
source android/tests/checks.sh
need_apt cmake clang-14 lld libc++-14-dev libc++abi-14-dev
need_newest_llama
need_python

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
android/build --abi host --out "$scratch/package"
mv "$scratch/package/full/"{host,x86_64}
mkdir "$scratch/sysroot"
for library in log android; do cc -shared -x c /dev/null -o "$scratch/sysroot/lib$library.so"; done
cat >"$scratch/toolchain.cmake" <<CMAKE
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(ANDROID TRUE)
set(ANDROID_PLATFORM_LEVEL 23)
set(CMAKE_C_COMPILER clang-14)
set(CMAKE_CXX_COMPILER clang++-14)
set(CMAKE_CXX_FLAGS_INIT -stdlib=libc++)
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-fuse-ld=lld -Wl,--no-undefined,--no-as-needed -L$scratch/sysroot")
list(APPEND CMAKE_FIND_ROOT_PATH "$scratch/sysroot")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_\${kind} ONLY)
endforeach()
CMAKE
PYTHONPATH=integrations/llama.cpp/tests "$TOOLS/python/bin/python" -B -c \
  'import sys, tiny_models; tiny_models.write_model(sys.argv[1], "llama")' "$scratch/model.gguf"

configure() {
  rm -rf "$scratch/build"
  cmake -S integrations/llama.cpp/android -B "$scratch/build" --toolchain "$scratch/toolchain.cmake" \
    --log-level=ERROR --no-warn-unused-cli -DANDROID_ABI=x86_64 "$@" >/dev/null
}

builds_and_dumps() {
  configure "$@"
  cmake --build "$scratch/build" >/dev/null
  [[ $(readelf -d "$scratch/build/libapp.so" | grep -c 'NEEDED.*lib\(log\|android\)\.so') == 2 ]]
  rm -rf "$scratch/run"
  LD_LIBRARY_PATH=$scratch/sysroot LLMDUMP_LEVEL=1 LLMDUMP_DIR=$scratch/run "$TOOLS/python/bin/python" -c \
    'import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).app_decode(sys.argv[2].encode(), 7))' \
    "$scratch/build/libapp.so" "$scratch/model.gguf" 2>"$scratch/log"
  [[ $(<"$scratch/run/inference/0/input_tokens.txt") == '{7}' && -f $scratch/run/inference/0/chunk_2/output.npy ]]
}

package=-Dllmdump_DIR=$scratch/package
echo "With the package, and an installed llama.cpp"
builds_and_dumps "$package" "-DCMAKE_PREFIX_PATH=$NEWEST_LLAMA"
echo "With the archive alone, and llama_DIR"
builds_and_dumps "-DLLMDUMP_LIBRARY=$scratch/package/full/x86_64/libllmdump.a" "-Dllama_DIR=$NEWEST_LLAMA/lib/cmake/llama"
echo "With llama.cpp's source, which is only configured"
configure "$package" "-DLLAMA_SOURCE=$NEWEST_LLAMA_SOURCE"
grep -q "$scratch/package/full/x86_64/libllmdump.a.* -llog -landroid" "$scratch/build/CMakeFiles/app.dir/link.txt"
fails_with 'run android/build' configure "$package" "-DCMAKE_PREFIX_PATH=$NEWEST_LLAMA" -DANDROID_ABI=x86
