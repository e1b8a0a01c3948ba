#!/usr/bin/env bash
# ONNX Runtime: all of SmolLM2 on more prompts, the benchmark, and clang-tidy's static analyzer.
# shellcheck source=.ci/exported.sh
source "$(dirname "$0")/../exported.sh"
need_conda onnxruntime 'onnxruntime-cpp=1.24.2=*cpu'
need_exporter onnxruntime "$TOOLS/python"

SMOLLM2_LAYERS=30 SMOLLM2_MORE=1 CXXFLAGS=-Werror ONNXRUNTIME_PREFIX=$TOOLS/onnxruntime integrations/onnxruntime/smollm2.sh
lint common onnxruntime
