#!/usr/bin/env bash
# Follows the README and each guide, outside the repository.
# shellcheck source=.ci/tools.sh
source "$(dirname "$0")/../tools.sh"
# shellcheck source=.ci/manual.sh
source .ci/manual.sh
export SRC=$ROOT

# The phone is an adbd whose files are under $DEVICE_ROOT. Its properties are stand-ins, and so is its runtime:
# switching dumping on makes a run of the practice model appear.
if [[ ${1:-} == --phone ]]; then
  mkdir "$DEVICE_ROOT/properties"
  cp -r "$2/good" "$DEVICE_ROOT/run"
  cat >"$DEVICE_ROOT/system/bin/setprop" <<'SH'
#!/bin/sh
printf %s "$2" >"/properties/$1"
[ "$1=$2" != debug.llm.dumplevel=1 ] || { mkdir -p /data/local/tmp/llm_sdk && cp -rT /run /data/local/tmp/llm_sdk/dump; }
SH
  cat >"$DEVICE_ROOT/system/bin/getprop" <<'SH'
#!/bin/sh
cat "/properties/$1" 2>/dev/null; echo
SH
  chmod +x "$DEVICE_ROOT"/system/bin/*
  for page in docs/guides/nonsense.md README.md; do
    cd "$(mktemp -d -p "$2")" && ln -s ../q4_0.gguf .
    HF_HUB_OFFLINE=1 BLOCKS=phone follow "$page"
    llmdump diff run ../good --exact >/dev/null
  done
  exit
fi

need_apt cmake
need_llama
need_llmdump
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# These let practice.sh reuse what steps/50-llama.sh has installed and built.
export LLAMA_PREFIX=$TOOLS/llama SMOLLM2_MODELS=$TOOLS/smollm2
export PATH=$LLMDUMP_BIN:$PATH OMP_NUM_THREADS=1 HF_HUB_DISABLE_PROGRESS_BARS=1 PIP_QUIET=1

cd "$scratch"
follow docs/install.md "A model to practise on"
for guide in "$SRC"/docs/guides/*.md; do
  (follow "${guide#"$SRC"/}")
done

if [[ -x $SRC/../shared/tools/with-adbd ]]; then
  need_apt iproute2
  "$SRC/../shared/tools/with-adbd" bash "$SRC/.ci/steps/59-guides.sh" --phone "$PWD"
else
  echo "skipped: the commands for a phone, for lack of ../shared/tools/with-adbd"
fi
