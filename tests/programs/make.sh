#!/bin/bash
set -eu
for unit in $(seq 12); do
  echo "int f$unit(void) { return $unit; }" >"u$unit.c"
done
echo 'int f7(void); int main(void) { return f7() - 7; }' >main.c
# shellcheck disable=SC2016 # for make
printf '%s\n' 'all: $(patsubst %.c,%.o,$(wildcard *.c)); cc -o all $(sort $^)' '%.o: %.c; sleep 0.1; cc -c $<; echo $@ >>built' >Makefile
make -s -j2
./all
cksum all
sort built
