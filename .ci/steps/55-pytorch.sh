#!/usr/bin/env bash
# The wheel: installed, type-checked, and tested on stored runs and on tiny random models.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_llmdump
PYO3_NO_PYTHON=1 PYO3_BUILD_EXTENSION_MODULE=1 \
  cargo clippy --quiet --locked --workspace --features llmdump-python/extension -- -D warnings
cargo build -q -p llmdump-cli -p llmdump-capi
LLMDUMP_BUILD=$(realpath "${CARGO_TARGET_DIR:-target}/debug")
export LLMDUMP_BUILD

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# asks_for_torch COMMAND...: in one line.
asks_for_torch() {
  local status=0
  "$@" 2>message || status=$?
  [[ $status == 2 && $(wc -l <message) == 1 && $(<message) == *"pip install torch"* ]]
}

echo "By itself, outside the checkout"
"$TOOLS/python/bin/python" -m venv --without-pip "$scratch/venv"
"$TOOLS/python/bin/pip" --python "$scratch/venv" install -q --no-compile "$LLMDUMP_WHEEL"
cp -r tests/stored/v1/recording "$scratch/run"
(
  cd "$scratch"
  site=$(echo venv/lib/python3.*/site-packages)
  [[ $(cd "$site" && echo ./*.dist-info) =~ ^./llmdump-[^\ ]*\ ./numpy-[^\ ]*$ ]]
  ls "$site"/llmdump{,_torch}/py.typed "$site/llmdump/_native.pyi" >/dev/null
  for licence in "$ROOT"/LICENSE-*; do cmp "$licence" "$site"/llmdump-*.dist-info/licenses/"${licence##*/}"; done
  venv/bin/llmdump verify run
  venv/bin/python -c 'import llmdump; assert llmdump.open("run", sequence=0)["inference/0/input_tokens"][1] == 15043'
  diff <(venv/bin/llmdump-reference --version | cut -d' ' -f2) <("$LLMDUMP_BUILD/llmdump" --version | cut -d' ' -f2)
  asks_for_torch venv/bin/llmdump-reference model run --out reference
  asks_for_torch venv/bin/llmdump diagnose run model --sequence 0
)

"$LLMDUMP_BIN/python" -m mypy --cache-dir "$TOOLS/mypy-cache"
(cd "$scratch" && "$LLMDUMP_BIN/python" -m mypy.stubtest --concise llmdump._native)
"$LLMDUMP_BIN/python" -m pytest -q -p no:cacheprovider
