#!/usr/bin/env bash
# The tool against NumPy, safetensors and gguf, and against a real adb and adbd.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

need_python
# The whole workspace, so that the test step's build serves again.
cargo test --workspace --test tool --no-run
LLMDUMP=$(realpath "${CARGO_TARGET_DIR:-target}/debug/llmdump") \
  "$TOOLS/python/bin/pytest" -q -p no:cacheprovider crates/cli/tests/python

with_adbd=../shared/tools/with-adbd
if [[ -x $with_adbd ]]; then
  need_apt toybox mksh iproute2
  "$with_adbd" cargo test --offline --workspace --test tool -- --ignored device::
else
  echo "skipped: set, status and pull through adbd, for lack of $with_adbd"
fi
