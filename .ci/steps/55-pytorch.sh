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
site=$(echo "$scratch"/venv/lib/python3.*/site-packages)
ls "$site"/llmdump_torch/py.typed >/dev/null
for licence in LICENSE-*; do cmp "$licence" "$site"/llmdump_torch-*.dist-info/licenses/"$licence"; done
# The package and the tool are released together.
diff <("$scratch/venv/bin/llmdump-reference" --version | cut -d' ' -f2) <("$LLMDUMP_BUILD/llmdump" --version | cut -d' ' -f2)

cd integrations/pytorch
"$python" -m mypy --cache-dir "$TOOLS/mypy-cache"
"$python" -m pytest -q -p no:cacheprovider
