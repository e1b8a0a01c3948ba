#!/usr/bin/env bash
# A Rust program written against any release still builds. .ci/released says which commits those are.
# shellcheck source=.ci/releases.sh
source "$(dirname "$0")/../releases.sh"
# shellcheck source=android/tests/checks.sh
source android/tests/checks.sh
need_semver_checks

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for version in "${!RELEASES[@]}"; do
  release=${RELEASES[$version]}
  copy_from "$release" "$scratch/$version"

  # With the minimum Rust version, because each cargo-semver-checks reads only the rustdoc versions that it knows.
  for features in --all-features --only-explicit-features; do
    echo "cargo-semver-checks $features, against $version"
    minimum_rust "$TOOLS/cargo-semver-checks/bin/cargo-semver-checks" semver-checks --package llmdump \
      --baseline-root "$scratch/$version" --release-type minor "$features"
  done

  # That does not compare types or macros, which these programs do. The tests of dumping use hidden items.
  echo "The tests, examples and benchmarks of $version compile against today's library"
  copy_today "$scratch/today"
  copy_from "$release" "$scratch/today" tests examples benches ':!tests/dumping' ':!benches/mcap'
  # The wrapper does nothing. It gives the copy's results other names than the real ones have, while dependencies are shared.
  RUSTC_WORKSPACE_WRAPPER=$(command -v env) \
    cargo check --quiet --manifest-path "$scratch/today/Cargo.toml" --target-dir "$HOST_TARGET" -p llmdump --all-targets
done
