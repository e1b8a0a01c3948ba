#!/usr/bin/env bash
# The library, the C library, the tool and Python's extension compile for macOS and Windows. Nothing is linked or run.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

targets=(aarch64-apple-darwin x86_64-pc-windows-msvc)
need_conda rust-desktop rust=1.93.1 "${targets[@]/#/rust-std-}"
export PYO3_NO_PYTHON=1 PYO3_BUILD_EXTENSION_MODULE=1
for target in "${targets[@]}"; do
  PATH=$TOOLS/rust-desktop/bin:$PATH RUSTFLAGS=-Dwarnings cargo check --quiet --workspace \
    --features llmdump-python/extension --target "$target" --target-dir "${CARGO_TARGET_DIR:-target}/desktop"
done
