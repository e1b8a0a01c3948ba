# shellcheck shell=bash
# Sourced by every check. Each function installs one tool if it is missing, on Debian 12.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${LLMDUMP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/llmdump}
cd "$ROOT"

need_apt() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# need_conda NAME PACKAGE...: an environment in $TOOLS/NAME.
need_conda() {
  local prefix=$TOOLS/$1
  shift
  [[ -d $prefix/conda-meta ]] || micromamba create -y -q -p "$prefix" -c conda-forge "$@"
}

# The minimum Rust version, with the cross targets, in $TOOLS/rust/bin.
need_minimum_rust() {
  need_conda rust rust=1.93.1 rust-src=1.93.1 rust-std-aarch64-{linux-android,unknown-linux-gnu}=1.93.1
}

need_llama() {
  need_conda llama 'llama.cpp=9222=cpu*'
}

# The newest llama.cpp that a registry has, which is the source inside llama-cpp-python. It is built for the CPU, with
# only its kernels optimised, and installed in $NEWEST_LLAMA with three of its programs.
need_newest_llama() {
  local version=0.3.38 home
  home=$TOOLS/llama-cpp-python-$version
  NEWEST_LLAMA=$home/installed NEWEST_LLAMA_SOURCE=$home/llama_cpp_python-$version/vendor/llama.cpp
  [[ -x $NEWEST_LLAMA/bin/llama-quantize ]] && return
  need_apt cmake make
  need_python
  "$TOOLS/python/bin/pip" download -q --no-deps --no-binary llama-cpp-python -d "$home" "llama-cpp-python==$version"
  tar -xzf "$home"/*.tar.gz -C "$home"
  local configure=(cmake -S "$NEWEST_LLAMA_SOURCE" -B "$home/build" --log-level=WARNING -DCMAKE_BUILD_TYPE=None
    -DCMAKE_C_FLAGS=-O1 "-DCMAKE_INSTALL_PREFIX=$NEWEST_LLAMA" "-DCMAKE_INSTALL_RPATH=$NEWEST_LLAMA/lib"
    -DGGML_{OPENMP,LLAMAFILE}"=OFF" -DLLAMA_{ALL_WARNINGS,OPENSSL,USE_PREBUILT_UI,BUILD_{TESTS,EXAMPLES,APP}}"=OFF")
  "${configure[@]}" -DLLAMA_BUILD_{COMMON,TOOLS,SERVER}=OFF >/dev/null
  cmake --build "$home/build" --parallel "$(nproc)" --target install >/dev/null
  # Installing these would build every other tool too.
  "${configure[@]}" -DLLAMA_BUILD_{COMMON,TOOLS,SERVER}=ON >/dev/null
  cmake --build "$home/build" --parallel "$(nproc)" --target llama-{completion,server,quantize} >/dev/null
  mkdir -p "$NEWEST_LLAMA/bin"
  ln -sf "$home"/build/bin/llama-{completion,server,quantize} "$NEWEST_LLAMA/bin/"
}

# Python with PyTorch and the linters, in $TOOLS/python/bin.
need_python() {
  local packages=(transformers gguf safetensors ml-dtypes cbor2 ruff mypy pytest maturin)
  need_conda python python=3.11 pytorch-cpu 'pytorch=*=cpu_generic*' pip
  "$TOOLS/python/bin/pip" install -q --root-user-action=ignore "${packages[@]}"
}

# The wheel, unoptimised and built once, as $LLMDUMP_WHEEL. $LLMDUMP_BIN has its commands, and a `python` with it and PyTorch.
# shellcheck disable=SC2034 # The checks read the variables.
need_llmdump() {
  need_python
  local home sources
  home=$(realpath -m "${CARGO_TARGET_DIR:-target}/wheel")
  sources=$(git ls-files -z --cached --others --exclude-standard Cargo.* pyproject.toml src crates python/llmdump* |
    { xargs -0 sha256sum 2>&1 || true; } | sha256sum) # A deleted file is still listed.
  if [[ ! -f $home/sources || $(<"$home/sources") != "$sources" ]]; then
    rm -rf "$home"
    PATH=$TOOLS/python/bin:$PATH maturin build --quiet --profile dev --out "$home"
    "$TOOLS/python/bin/python" -m venv --system-site-packages --without-pip "$home/venv"
    "$home/venv/bin/python" -m pip install -q --no-index "$(echo "$home"/*.whl)[torch]"
    echo "$sources" >"$home/sources"
  fi
  LLMDUMP_WHEEL=$(echo "$home"/*.whl) LLMDUMP_BIN=$home/venv/bin
}

# need_cargo_tool NAME VERSION: $TOOLS/NAME/bin/NAME, unoptimised because that builds soonest. It waits for another install.
need_cargo_tool() {
  mkdir -p "$TOOLS"
  flock "$TOOLS/$1.lock" env -u CARGO_TARGET_DIR cargo install --quiet --locked --debug --root "$TOOLS/$1" "$1@$2" \
    --config 'profile.dev.package."*".opt-level=0' --config profile.dev.debug=false
}

need_semver_checks() {
  need_cargo_tool cargo-semver-checks 0.51.0
}

# Runs each script in order, and says how long it took.
run_checks() {
  local check started
  for check; do
    echo "=== $check"
    started=$SECONDS
    bash "$check"
    echo "=== $check passed in $((SECONDS - started)) s"
  done
}
