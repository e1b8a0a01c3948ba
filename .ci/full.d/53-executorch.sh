#!/usr/bin/env bash
# ExecuTorch: four layers of SmolLM2 on several prompts and with a planted fault, the benchmark, the linters and the tests.
# shellcheck source=.ci/exported.sh
source "$(dirname "$0")/../exported.sh"
need_conda pytorch-2.13 python=3.11 'pytorch=2.13.0=cpu_generic*' pip pytest
need_exporter executorch "$TOOLS/pytorch-2.13"

SMOLLM2_MORE=1 CXXFLAGS=-Werror integrations/executorch/smollm2.sh
lint executorch
"$PYTHON" -m pytest -q -p no:cacheprovider --basetemp "$SMOLLM2_WORK/tests" integrations/executorch/tests
