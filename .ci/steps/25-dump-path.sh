#!/usr/bin/env bash
# The dump path's tests that need a build or a volume of their own.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"

cargo test -p llmdump --features disable --test disabled

volume=$(mktemp -d)
trap 'rmdir "$volume"' EXIT
# shellcheck disable=SC2016 # The inner shell expands it.
LLMDUMP_SMALL_VOLUME=$volume unshare --mount --map-root-user sh -c \
  'mount -t tmpfs -o size=8m none "$LLMDUMP_SMALL_VOLUME" && cargo test --workspace --test dumping -- --ignored'
