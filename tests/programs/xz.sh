#!/bin/bash
set -eu
for block in $(seq 8); do
  seq "$block" 3 150000 >"block$block"
  xz -T2 -1 --keep "block$block"
  rm "block$block"
  sleep 0.1
done
xz -dc block*.xz | xz -1 >all.xz
cksum ./*.xz
