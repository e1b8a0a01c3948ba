#!/usr/bin/env bash
# A Rust program written against the last release still builds. .ci/released says which commit that is.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
# shellcheck source=android/tests/checks.sh
source android/tests/checks.sh
need_semver_checks

if [[ $(git rev-parse --is-shallow-repository) == true ]]; then
  git fetch --quiet --unshallow || echo "This clone has no history, so the release is taken to be its first commit"
fi
release=$(git log -1 --format=%H -- .ci/released)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/release"
git archive "$release" | tar -xm -C "$scratch/release"

# With the minimum Rust version, because each cargo-semver-checks reads only the rustdoc versions that it knows.
for features in --all-features --only-explicit-features; do
  echo "cargo-semver-checks $features, against $release"
  minimum_rust "$TOOLS/cargo-semver-checks/bin/cargo-semver-checks" semver-checks --package llmdump \
    --baseline-root "$scratch/release" --release-type minor "$features"
done

# That does not compare types or macros, which these programs do. The tests of dumping use hidden items.
echo "The release's tests, examples and benchmarks compile against today's library"
mkdir "$scratch/today"
git ls-files -z --cached --others --exclude-standard | tar -c --null -T - --ignore-failed-read | tar -xm -C "$scratch/today"
git archive "$release" tests examples benches ':!tests/dumping' ':!benches/mcap' | tar -xm -C "$scratch/today"
# The wrapper does nothing. It gives the copy's results other names than the real ones have, while dependencies are shared.
RUSTC_WORKSPACE_WRAPPER=$(command -v env) \
  cargo check --quiet --manifest-path "$scratch/today/Cargo.toml" --target-dir "$HOST_TARGET" -p llmdump --all-targets
