#!/usr/bin/env bash
# The tests hold the tool to its lists of flags and JSON keys. This holds those lists to every release: they only grow.
# shellcheck source=.ci/releases.sh
source "$(dirname "$0")/../releases.sh"

for version in "${!RELEASES[@]}"; do
  for list in crates/cli/tests/released/{arguments,json}.txt; do
    lost=$(comm -23 <(git show "${RELEASES[$version]}:$list" | grep -v '^#' | sort -u) <(sort -u "$list"))
    if [[ $lost ]]; then
      printf '%s has lost these lines of %s:\n%s\n' "$list" "$version" "$lost" >&2
      exit 1
    fi
  done
done
