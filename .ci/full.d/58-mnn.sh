#!/usr/bin/env bash
# The recipe for MNN, on a tiny model that MNN converts and runs.
# shellcheck source=.ci/exported.sh
source "$(dirname "$0")/../exported.sh"
need_exporter mnn "$TOOLS/python"

"$PYTHON" -m pytest -q -p no:cacheprovider integrations/mnn/tests
