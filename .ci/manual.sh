# shellcheck shell=bash
# Sourced by the checks that follow the manual's own commands. $SRC is the clone whose pages they read.

# follow PAGE [HEADING]: runs the code blocks of the page, or of that one section, in this shell.
#   ```sh           commands, which must succeed
#   ```console      a command after "$ ", and lines that it must print
#   ```rust FILE    a file to save, in any language
#   ```sh phone     commands that need a device. With BLOCKS=phone, only these run.
follow() {
  local script
  script=$(awk -v heading="${2:-}" -v only="${BLOCKS:-}" '
    BEGIN { is_here = heading == "" }
    !inside && heading != "" && sub(/^#+ /, "") { is_here = $0 == heading }
    /^```/ && inside { if (is_taken && opening) print "END_OF_BLOCK"; inside = is_taken = 0; next }
    /^```/ {
      inside = 1
      opening = $1 == "```console" ? "prints" : $2 ~ /\./ ? "cat >" $2 : ""
      is_taken = is_here && (only ? $2 == only : opening || $0 == "```sh")
      if (is_taken && opening) print opening " <<\047END_OF_BLOCK\047"
      next
    }
    is_taken { print }' "$SRC/$1")
  [[ $script ]] || fail "$* has no commands"
  echo "--- $*"
  eval "$script"
}

# Reads a command, and then lines that it must print in that order. In those, … stands for any text.
prints() {
  local command shown output status=0 line pattern rest
  read -r command
  shown=$(cat)
  output=$(eval "${command#\$ }" </dev/null) || status=$?
  echo "$output"
  [[ $shown == Diverged* && $status == 1 || $shown != Diverged* && $status == 0 ]] || fail "$command: exit status $status"
  rest=$output
  while IFS= read -r line; do
    pattern=$(sed 's/[][\\.*^$]/\\&/g; s/…/.*/g' <<<"$line")
    line=$(grep -n -m 1 -x -e "$pattern" <<<"$rest") || fail "$command: no line like '$pattern'"
    rest=$(tail -n +$((${line%%:*} + 1)) <<<"$rest")
  done <<<"$shown"
}

fail() {
  echo "$*" >&2
  exit 1
}
