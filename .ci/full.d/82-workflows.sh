#!/usr/bin/env bash
# The GitHub workflows are well formed. That is all that can be known without running them.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

need_conda actionlint actionlint
"$TOOLS/actionlint/bin/actionlint" .github/workflows/*.yml
