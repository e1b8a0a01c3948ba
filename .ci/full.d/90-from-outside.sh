#!/usr/bin/env bash
# Installs each part as a new user would, outside the repository and with the manual's own commands, and has it do its
# main job.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
# shellcheck source=.ci/manual.sh
source .ci/manual.sh
need_apt cmake pkg-config
need_python

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
SRC=$scratch/clone

# One unoptimized build serves every part, and the user's own Cargo folder stays as it was.
mkdir "$scratch/cargo"
user_config=${CARGO_HOME:-$HOME/.cargo}/config.toml
[[ ! -f $user_config ]] || cp "$user_config" "$scratch/cargo/"
export CARGO_HOME=$scratch/cargo CARGO_TARGET_DIR=$scratch/target CARGO_TERM_QUIET=true CARGO_INCREMENTAL=0
export CARGO_PROFILE_DEV_DEBUG=false CARGO_PROFILE_RELEASE_OPT_LEVEL=0
export MATURIN_PEP517_ARGS="--profile dev" PIP_QUIET=1 HF_HUB_DISABLE_PROGRESS_BARS=1
unset CARGO_INSTALL_ROOT "${!LLMDUMP_@}"
PATH=$CARGO_HOME/bin:$PATH
cargo() { if [[ $1 == install ]]; then command cargo "$@" --debug; else command cargo "$@"; fi; }

# part NAME: goes to a fresh folder.
part() {
  echo "--- $1, at $SECONDS s"
  mkdir "$scratch/$1" && cd "$scratch/$1"
}

# same RUN RUN: both are whole, and equal.
same() { llmdump verify "$1" && llmdump verify "$2" && llmdump diff --exact "$1" "$2"; }

# dumps_nothing PROGRAM...
dumps_nothing() {
  LLMDUMP_LEVEL=2 LLMDUMP_DIR=nothing "$@"
  [[ ! -e nothing ]] || fail "$* dumped"
}

# The work tree as it is, so that a change can be tried before it is committed.
make_clone() {
  git init --quiet "$SRC"
  git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$SRC"
  git -C "$SRC" add --all --force
  git -C "$SRC" -c user.name=llmdump -c user.email= -c commit.gpgsign=false commit --quiet --message "The work tree"
}

tool_from_git() {
  part tool
  follow docs/install.md "Without Python"
  [[ $(command -v llmdump) == "$CARGO_HOME/bin/llmdump" ]]
}

finds_the_toy_fault() (
  cd "$scratch/std/toy"
  prints <<<'$ llmdump diff port original
Diverged: the run first goes wrong in layer 4.'
)

rust_with_std() {
  part std
  follow docs/guides/dump-sites.md
  echo "The same program, with the library from git"
  cargo remove llmdump
  follow docs/install.md "The Rust library"
  LLMDUMP_LEVEL=1 cargo run
  same llm_dump original
}

tool_from_packages() {
  part packages
  cargo uninstall llmdump-cli
  follow docs/install.md "From Cargo packages"
  finds_the_toy_fault
}

rust_without_std() {
  part no_std
  cargo init --name no_std_user
  cargo add llmdump --git "file://$SRC" --no-default-features
  cp "$SRC/.ci/outside/no_std.rs" src/main.rs
  CARGO_PROFILE_DEV_PANIC=abort cargo build
  "$CARGO_TARGET_DIR/debug/no_std_user" >recording.llmdump
  llmdump verify recording.llmdump
  llmdump export recording.llmdump --to tree --out tree
  [[ $(<tree/inference/0/input_tokens.txt) == '{1, 15043}' ]]

  echo "With the feature os, the same program writes files"
  CARGO_PROFILE_DEV_PANIC=abort cargo build --features llmdump/os
  "$CARGO_TARGET_DIR/debug/no_std_user" files
  same llm_dump recording.llmdump
}

c_library() {
  part c
  cp "$SRC/android/consumer/hello.c" main.c
  follow docs/install.md "The C library"
  LLMDUMP_LEVEL=1 LLMDUMP_DIR=cmake build/runtime
  LLMDUMP_LEVEL=1 LLMDUMP_DIR=pkg-config ./runtime
  same cmake pkg-config
}

compiled_away() {
  part disabled
  cp -r "$scratch"/std/toy/{Cargo.*,src} "$scratch/c/main.c" .
  follow docs/privacy.md "In a build that ships"
  dumps_nothing "$CARGO_TARGET_DIR/debug/toy"
  dumps_nothing ./a.out
}

# enter_venv [OPTION]: a new virtual environment, whose commands are the only ones of llmdump.
enter_venv() {
  "$TOOLS/python/bin/python" -m venv "$@" venv
  PATH=$PWD/venv/bin:$PATH
  rm -f "$CARGO_HOME/bin/llmdump"
}

python_from_git() (
  part python
  enter_venv
  follow docs/install.md "Without PyTorch"
  finds_the_toy_fault
  python -c 'import importlib.util, llmdump, sys
assert not importlib.util.find_spec("torch")
assert llmdump.diff(sys.argv[1], sys.argv[1], exact=True).verdict == "match"' "$scratch/std/toy/port"
)

# As 0.1.0 was installed.
reference_from_its_own_folder() (
  part llmdump-torch
  enter_venv --system-site-packages
  pip wheel --no-deps --wheel-dir wheels "$SRC/integrations/pytorch"
  pip install --no-index wheels/llmdump_torch-*.whl
  llmdump-reference --version
  python -c 'import sys; from llmdump_torch import capture, read_steps; assert read_steps(sys.argv[1])' "$scratch/std/toy/port"
)

reference_from_the_clone() {
  part reference
  enter_venv --system-site-packages
  follow docs/install.md "The tool"
  # The toy's tokens are SmolLM2's for "The capital of France is Paris.", so their reference is a run of that model.
  llmdump-reference HuggingFaceTB/SmolLM2-135M-Instruct "$scratch/std/toy/port" --out run
  follow docs/diff.md "\`llmdump diff\`"
  python -c 'import numpy, sys
logits = numpy.load("reference/inference/0/response/logits.npy")
sys.exit(None if logits[0, 4].argmax() == 7042 else "the reference did not answer Paris")'
}

make_clone
tool_from_git
rust_with_std
tool_from_packages
rust_without_std
c_library
compiled_away
python_from_git
reference_from_its_own_folder
reference_from_the_clone
