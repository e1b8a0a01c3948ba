#!/usr/bin/env bash
# LiteRT: four layers of SmolLM2 on several prompts and with a planted fault, the benchmark, the linters and the tests.
# shellcheck source=.ci/exported.sh
source "$(dirname "$0")/../exported.sh"
need_exporter litert "$TOOLS/python"

SMOLLM2_MORE=1 CXXFLAGS=-Werror integrations/litert/smollm2.sh
lint litert
LLMDUMP_LITERT_MODELS=$SMOLLM2_WORK/model-${SMOLLM2_LAYERS:-4} \
  "$PYTHON" -m pytest -q -p no:cacheprovider --basetemp "$SMOLLM2_WORK/tests" integrations/litert/tests
