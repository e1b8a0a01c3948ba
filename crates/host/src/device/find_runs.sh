# shellcheck shell=sh
# Runs on the device, with the arguments SEPARATOR FOLDER DEPTH. For each run at most DEPTH levels below FOLDER it
# prints six fields, each followed by SEPARATOR: format, folder, lock, KiB of each part, time of change, first bytes.
separator=$1

denied() {
  printf "%s$separator" denied "$1" '' '' '' ''
}

# report FORMAT FOLDER FILE PART...
report() (
  format=$1 folder=$2 file=$3
  shift 3
  cd "$folder" || return
  [ -r "$file" ] || { denied "$folder"; return; }
  # flock says nothing when the lock is held; it is missing before Android 7, and some file systems refuse it.
  if why=$(flock -n -s 0 2>&1 <.); then lock=free; elif [ -z "$why" ]; then lock=held; else lock=unknown; fi
  printf "%s$separator" "$format" "$folder" $lock "$(du -sk "$@")" "$(stat -c %Y "$file")"
  [ -d "$file" ] || dd "if=$file" bs=4096 count=1
  printf %s "$separator"
)

# look FOLDER DEPTH
look() {
  if ! { [ -r "$1" ] && [ -x "$1" ]; } || { [ -d "$1/meta" ] && [ ! -x "$1/meta" ]; }; then
    denied "$1"
  elif [ -f "$1/recording.llmdump" ]; then
    report recording "$1" recording.llmdump recording.llmdump recording.llmdump.tail kept.llmdump
  elif [ -f "$1/meta/index.jsonl" ]; then
    report tree "$1" meta/index.jsonl prompt inference meta kept.llmdump
  else
    for part in "$1"/inference/[0-9]* "$1"/prompt/*.txt; do
      [ -e "$part" ] || continue
      part=${part%/*}
      report plain "$1" "${part##*/}" prompt inference
      break
    done
  fi
  [ "$2" -gt 0 ] || return 0
  for child in "$1"/*; do
    case ${child##*/} in prompt | inference | meta | kept.llmdump) continue ;; esac
    if [ -d "$child" ] && [ ! -L "$child" ]; then look "$child" $(($2 - 1)); fi
  done
}

if [ -d "$2" ]; then
  look "$2" "$3" 2>/dev/null
else
  case $(ls -d "$2" 2>&1) in *denied*) denied "$2" ;; esac
fi
exit 0
