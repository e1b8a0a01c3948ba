#!/usr/bin/env bash
# Every relative link in the manual leads to a file, and every anchor to a heading. Nothing is fetched.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
need_conda lychee lychee=0.23.0

mapfile -t pages < <(git ls-files '*.md')
"$TOOLS/lychee/bin/lychee" --offline --include-fragments --no-progress "${pages[@]}"

for page in docs/*.md docs/guides/*.md; do
  grep -qF "($page)" README.md || grep -qF "(${page#docs/})" docs/README.md || {
    echo "Neither README.md nor docs/README.md lists $page" >&2
    exit 1
  }
done
