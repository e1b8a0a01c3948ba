# shellcheck shell=bash
# Sourced by the checks of ONNX Runtime, ExecuTorch and LiteRT.
# shellcheck source=.ci/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"
need_apt clang-tidy cmake
need_llmdump
export OMP_NUM_THREADS=1

# need_exporter RUNTIME PYTORCH_PREFIX: sets $PYTHON, which has llmdump and the runtime's packages, and $SMOLLM2_WORK.
need_exporter() {
  export PYTHON=$TOOLS/$1-python/bin/python
  SMOLLM2_WORK=$(realpath -m "${CARGO_TARGET_DIR:-target}/$1")
  export SMOLLM2_WORK
  "$2/bin/python" -m venv --system-site-packages --without-pip "$TOOLS/$1-python"
  "$PYTHON" -m pip install -q --no-compile --root-user-action=ignore "${LLMDUMP_WHEEL}[torch]" -r "integrations/$1/requirements.txt"
  "$PYTHON" -m pip install -q --no-compile --root-user-action=ignore --force-reinstall --no-deps "$LLMDUMP_WHEEL"
}

# lint FOLDER...: of integrations/, after smollm2.sh has built them.
lint() {
  local folders=("${@/#/integrations/}")
  MYPYPATH=integrations/common "$TOOLS/python/bin/mypy" --config-file integrations/common/mypy.ini \
    --python-executable "$PYTHON" --cache-dir "$SMOLLM2_WORK/mypy" "${folders[@]}"
  find "${folders[@]}" -name '*.cpp' -print0 | xargs -0 -P "$(nproc)" -n 1 \
    clang-tidy --quiet ${TIDY_CHECKS:+"--checks=$TIDY_CHECKS"} -p "$SMOLLM2_WORK/build" 2> >(grep -v 'warnings generated' >&2)
}
