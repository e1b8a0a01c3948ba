#!/usr/bin/env bash
# ONNX Runtime: the script that finds a planted fault in four layers of SmolLM2, the linters and the tests.
# shellcheck source=.ci/exported.sh
source "$(dirname "$0")/../exported.sh"
need_conda onnxruntime 'onnxruntime-cpp=1.24.2=*cpu'
need_exporter onnxruntime "$TOOLS/python"

CXXFLAGS=-Werror ONNXRUNTIME_PREFIX=$TOOLS/onnxruntime integrations/onnxruntime/smollm2.sh
# The static analyzer is left to .ci/full.
TIDY_CHECKS='-clang-analyzer-*' lint common onnxruntime
LLMDUMP_ONNXRUNTIME_OPS=$SMOLLM2_WORK/build/libllmdump_onnxruntime_ops.so \
  "$PYTHON" -m pytest -q -p no:cacheprovider --basetemp "$SMOLLM2_WORK/tests" integrations/{common,onnxruntime}/tests
