#!/usr/bin/env bash
# The reference and `llmdump diagnose` with the last release of Transformers 4.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_llmdump

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$TOOLS/python/bin/python" -m venv --system-site-packages --without-pip "$scratch/venv"
"$scratch/venv/bin/python" -m pip install -q --no-warn-conflicts "$LLMDUMP_WHEEL" 'transformers==4.57.*'

# The environment underneath has packages for version 5: a plugin of pytest, and `kernels`, which breaks 4's Mamba.
OMP_NUM_THREADS=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 "$scratch/venv/bin/python" -m pytest -q -rs -p no:cacheprovider \
  -k 'not mamba' python/tests/test_{reference,hooks}.py python/tests/diagnose
