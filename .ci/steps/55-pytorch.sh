#!/usr/bin/env bash
# The PyTorch package: built as a wheel, installed, type-checked, and tested on tiny random models against the tool.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_python
cargo build -q -p llmdump-cli -p llmdump-capi
LLMDUMP_BUILD=$(realpath "${CARGO_TARGET_DIR:-target}/debug")
export LLMDUMP_BUILD

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$TOOLS/python/bin/python" -m venv --system-site-packages "$scratch/venv"
python=$scratch/venv/bin/python

# A copy, because setuptools builds in the source folder.
cp -r integrations/pytorch "$scratch/source"
"$python" -m pip wheel -q --no-deps --wheel-dir "$scratch" "$scratch/source"
"$python" -m pip install -q "$scratch"/llmdump_torch-*.whl
ls "$scratch"/venv/lib/python3.*/site-packages/llmdump_torch/py.typed >/dev/null
"$scratch/venv/bin/llmdump-reference" --help >/dev/null

cd integrations/pytorch
"$python" -m mypy --cache-dir "$TOOLS/mypy-cache"
"$python" -m pytest -q -p no:cacheprovider
