#!/usr/bin/env bash
# The bare-metal example under qemu-system-arm, with the minimum Rust version. The tool reads what it recorded.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
# shellcheck source=android/tests/checks.sh
source android/tests/checks.sh

# Unpacked, since installing it would remove a newer qemu-utils.
qemu=$TOOLS/qemu-system-arm
[[ -x $qemu/usr/bin/qemu-system-arm ]] || (
  mkdir -p "$qemu" && cd "$qemu"
  apt-get update -qq
  apt-get install --simulate --reinstall --no-install-recommends qemu-system-arm | awk '$1 == "Inst" { print $2 }' |
    xargs apt-get download -qq -o APT::Sandbox::User=root
  for package in *.deb; do dpkg -x "$package" . && rm "$package"; done
)

cargo build --quiet -p llmdump-cli
llmdump=$HOST_TARGET/debug/llmdump
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd examples/cortex-m

# The target's standard library comes from rustup, which this toolchain does not have.
cortex_cargo() { RUSTC_BOOTSTRAP=1 minimum_rust cargo -Zbuild-std=core "$@"; }
cargo fmt --check
PATH=$PATH:$qemu/usr/bin LD_LIBRARY_PATH=$qemu/usr/lib/$(uname -m)-linux-gnu:$qemu/lib/$(uname -m)-linux-gnu \
  cortex_cargo run --quiet --release </dev/null | tee "$scratch/console"
mv recording.llmdump "$scratch/"
llvm-size-14 "$HOST_TARGET/android/thumbv7em-none-eabihf/release/llmdump-cortex-m"

cd "$scratch"
diff console <(echo '13 dumps, 0 lost')
"$llmdump" verify recording.llmdump
"$llmdump" export recording.llmdump --to tree --out tree
[[ $(cd tree/inference && echo *) == '1 2 3' && $(<tree/inference/2/input_tokens.txt) == '{3}' ]]
[[ $(tail -c 16 tree/inference/1/chunk_1/output.npy | od -An -tf4 | xargs) == '1.75 2 2.25 2.5' ]]
[[ $(od -An -tu1 tree/inference/3/chunk_0/cache_outputs/keys.bin | xargs) == '1 2 3 4 7 8 9 10 3 4 5 6 5 6 7 8' ]]
