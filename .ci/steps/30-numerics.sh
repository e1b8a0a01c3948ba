#!/usr/bin/env bash
# Our decoders and our table of GGML's types, against libggml, gguf and ml-dtypes.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_llama
need_python

references=$(mktemp -d)
trap 'rm -rf "$references"' EXIT

"$TOOLS/python/bin/mypy" --strict --cache-dir target/mypy .ci/numerics
"$TOOLS/python/bin/python" .ci/numerics/references.py "$TOOLS/llama/lib/libggml-base.so" "$references"
LLMDUMP_REFERENCES=$references cargo test --workspace --test ggml_references -- --ignored --nocapture
