#!/usr/bin/env bash
# Every relative link in the manual leads to a file, and every anchor to a heading. Nothing is fetched.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_conda lychee lychee=0.23.0

mapfile -t pages < <(git ls-files '*.md')
"$TOOLS/lychee/bin/lychee" --offline --include-fragments --no-progress "${pages[@]}"

# The README is the manual's only index.
for page in docs/*.md; do
  grep -qF "($page)" README.md || {
    echo "README.md does not list $page" >&2
    exit 1
  }
done
