# shellcheck shell=bash
# Sourced by the checks that hold today's code to every release.
# shellcheck source=.ci/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"

if [[ $(git rev-parse --is-shallow-repository) == true ]]; then
  git fetch --quiet --unshallow || echo "This clone has no history, so the release is taken to be its first commit"
fi

version_at() { git show "$1:Cargo.toml" | sed -n 's/^version = "\(.*\)"/\1/p'; }

# For each version, the last commit that changed .ci/released.
declare -A RELEASES
for commit in $(git log --reverse --format=%H -- .ci/released); do RELEASES[$(version_at "$commit")]=$commit; done
((${#RELEASES[@]} > 0))

# copy_today FOLDER: the working tree, in place of whatever was there.
copy_today() {
  rm -rf "$1"
  mkdir -p "$1"
  git ls-files -z --cached --others --exclude-standard | tar -c --null -T - --ignore-failed-read | tar -xm -C "$1"
}

# copy_from COMMIT FOLDER [PATH]...: that commit's files, over those that are there.
copy_from() {
  mkdir -p "$2"
  git archive "$1" "${@:3}" | tar -xm -C "$2"
}
