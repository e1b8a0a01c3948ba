#!/usr/bin/env bash
# Fills a new folder with a small model and a runtime, so that the manual's guides can be followed without a phone.
if (($# != 1)) || [[ $1 == -* || -e $1 ]]; then
  echo "Usage: practice.sh FOLDER, which must not exist yet. The first lines of prepare.sh list the variables that it reads." >&2
  exit 1
fi
# The guides' reader has installed llmdump[torch] already.
PYTHON=${PYTHON:-python3}
# shellcheck source=integrations/llama.cpp/prepare.sh
source "$(dirname "$0")/prepare.sh"

mkdir -p "$1/bin"
ln -s "$work/build/llmdump-llama" "$(cd "$LLAMA_PREFIX" && pwd)/bin/llama-quantize" "$1/bin/"
cp "$f16" "$1/f16.gguf"
cp "$q4_0" "$1/q4_0.gguf"
"$PYTHON" "$here/scripts/plant_fault.py" "$q4_0" "$1/broken.gguf" --fault rope-order-everywhere
say "$1 has f16.gguf, q4_0.gguf, broken.gguf, and in bin/ llmdump-llama and llama-quantize"
