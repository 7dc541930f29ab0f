#!/bin/bash
set -eu
mkdir spill
for block in $(seq 20); do
  seq "$block" 20 400000
  sleep 0.05
done | sort -n -S 256K -T spill --batch-size 4 -o sorted
cksum sorted
rmdir spill
