# shellcheck shell=bash
# What the scripts smollm2.sh of exported models share. Each sets `runtime` and sources this, exports the model, and
# ends with `build` and `check`. They read these variables:
#
# PYTHON          a Python that has llmdump[torch] and requirements.txt (default: a new virtual environment)
# SMOLLM2_LAYERS  how many of the model's 30 layers to keep (default: 4)
# SMOLLM2_WORK    for the models, the build and the runs (default: target/RUNTIME)
# SMOLLM2_MORE    if set, more prompts are tried for false alarms, and the cost of the taps is measured
set -euo pipefail

common=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$common/../.." && pwd)
here=$root/integrations/${runtime:?}
layers=${SMOLLM2_LAYERS:-4}
prompts=("The capital of France is Paris, and the capital of Japan is")
[[ -z ${SMOLLM2_MORE:-} ]] || prompts+=(
  "Hi"
  $'<|im_start|>user\nWhat is 17 times 23?<|im_end|>\n<|im_start|>assistant\n'
  $'def fibonacci(n):\n    if n < 2:\n        return n\n    return'
  "東京は日本の首都です。Grüße aus Köln!"
  "a a a a a a a a a a a a a a a a a a a a"
  "$(head -c 320 "$root/integrations/llama.cpp/cases/prose.txt")"
)

say() { printf '\n== %s\n' "$*"; }
fail() {
  echo "smollm2.sh: $*" >&2
  exit 1
}

# quietly NAME COMMAND...: exporters and runtimes print many lines, which go to NAME.log.
quietly() {
  "${@:2}" >"$work/$1.log" 2>&1 || fail "$1 failed with: $(tail -n 5 "$work/$1.log")"$'\n'"See $work/$1.log"
}

(($# == 0)) || fail "takes no arguments; the first lines of $common/smollm2.sh list the variables that it reads"
command -v cmake >/dev/null || fail "needs cmake"
work=$(realpath -m "${SMOLLM2_WORK:-${CARGO_TARGET_DIR:-$root/target}/$runtime}")
original=$work/original
mkdir -p "$work"
export HF_HUB_DISABLE_PROGRESS_BARS=1

if [[ -z ${PYTHON:-} ]]; then
  say "Installing llmdump and the other Python packages"
  PYTHON=$work/python/bin/python
  [[ -x $PYTHON ]] || python3 -m venv "$work/python"
  "$PYTHON" -m pip install -q "${root}[torch]" -r "$here/requirements.txt"
fi

# package_folder NAME: where a Python package is, without importing it.
package_folder() {
  "$PYTHON" -c 'import importlib.util, sys; print(*importlib.util.find_spec(sys.argv[1]).submodule_search_locations)' "$1"
}

# run_exporter MODULE ARGUMENT...: PyTorch is loaded first, as conda's needs a newer libstdc++ than the others bring in.
run_exporter() {
  quietly export "$PYTHON" -c 'import runpy, sys, torch; runpy.run_module(sys.argv.pop(1), run_name="__main__")' "$@"
}

say "Fetching SmolLM2-135M-Instruct, of which $layers layers are used"
"$PYTHON" "$common/smollm2.py" "$original" fetch "$layers"

# build CMAKE_ARGUMENT...
build() {
  say "Building"
  quietly package "$root/android/build" --abi host --out "$work/package"
  quietly cmake cmake -S "$here" -B "$work/build" -Dllmdump_DIR="$work/package" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@"
  quietly build cmake --build "$work/build" --parallel 2
}

# run MODEL PROMPT OPTION...
run() {
  local tokens
  tokens=$("$PYTHON" "$common/smollm2.py" "$original" tokenize "$2")
  quietly run "$work/build/llmdump-$runtime" "$1" --text "$2" --tokens "$tokens" "${@:3}"
}

# diagnose STATUS RUN OPTION...: prints the verdict and keeps it in $report. Its exit status must be STATUS.
diagnose() {
  local status=0
  report=$("$PYTHON" -m llmdump diagnose "$work/runs/$2" "$original" --html "$work/runs/$2.html" "${@:3}") || status=$?
  echo "$report"
  ((status == $1)) || fail "llmdump exited with $status, not $1"
}

# check PLAIN TAPPED CHANGED OPTION...: CHANGED is the file that holds TAPPED's weights, and the options are diagnose's.
# A fault is planted there for one run, and taken out before the diagnosis, so that it stands for a bug in the runtime.
check() {
  local plain=$1 tapped=$2 changed=$3 runs=$work/runs faulty_layer=$((layers / 2)) number
  shift 3
  rm -rf "$runs"
  mkdir "$runs"
  export LLMDUMP_FORMAT=recording LLMDUMP_LEVEL=0 LLMDUMP_DIR=$runs/off

  for number in "${!prompts[@]}"; do
    say "Prompt $number, as it is"
    run "$plain" "${prompts[number]}" --logits "$runs/plain.f32"
    run "$tapped" "${prompts[number]}" --logits "$runs/off.f32"
    LLMDUMP_LEVEL=1 LLMDUMP_DIR=$runs/healthy-$number run "$tapped" "${prompts[number]}" --logits "$runs/on.f32"
    [[ ! -e $runs/off ]] || fail "something was dumped at level 0"
    cmp "$runs/plain.f32" "$runs/off.f32" || fail "the taps change the logits"
    cmp "$runs/plain.f32" "$runs/on.f32" || fail "dumping changes the logits"
    echo "The logits have the same bits without taps, with dumping off, and with it on."
    diagnose 0 "healthy-$number" "$@"
  done

  say "With the norm before the MLP of layer $faulty_layer 10% too strong"
  cp -p "$changed" "$work/clean"
  # shellcheck disable=SC2064 # The variables are local.
  trap "$(printf 'mv %q %q' "$work/clean" "$changed")" EXIT
  "$PYTHON" "$common/smollm2.py" "$original" plant "$faulty_layer" "$changed"
  LLMDUMP_LEVEL=1 LLMDUMP_DIR=$runs/faulty run "$tapped" "${prompts[0]}"
  mv "$work/clean" "$changed"
  trap - EXIT
  diagnose 1 faulty "$@"
  [[ ${report%%$'\n'*} =~ [Ll]ayer\ $faulty_layer([^0-9]|$) ]] || fail "layer $faulty_layer was not named"

  if [[ -n ${SMOLLM2_MORE:-} ]]; then
    say "With taps and dumping off, against the model without them"
    run "$tapped" "${prompts[0]}" --generate 8 --against "$plain"
    grep 'times the CPU time' "$work/run.log"
  fi
  say "Found the fault in layer $faulty_layer. The runs and the reports are in $runs"
}
