#!/bin/bash
# Temporary files and directories, a deleted file, a FIFO, renames, and a counter that is rewritten.
set -eu
work=$(mktemp -d)
mkfifo "$work/fifo"
exec 5<>"$work/hidden"
rm "$work/hidden"
echo 0 >counter
for step in $(seq 30); do
  mkdir "part.$step"
  seq "$step" >"$work/numbers.$$"
  tac "$work/numbers.$$" >"$work/fifo" &
  cat "$work/fifo" >"part.$step/draft"
  mv "part.$step/draft" "part.$step/final"
  echo $(($(<counter) + step)) >counter.new
  mv counter.new counter
  echo "$step" >>rows
  echo "$step" >&5
  sleep 0.04
done
cat part.*/* counter rows /dev/fd/5 | cksum
exec 5<&-
rm -r "$work"
