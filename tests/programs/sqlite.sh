#!/bin/bash
set -eu
{
  echo 'PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 20; CREATE TABLE t (n, text);'
  for step in $(seq 30); do
    echo "INSERT INTO t SELECT value * $step, hex(zeroblob(50)) FROM generate_series(1, 300); UPDATE t SET n = n + 1;"
    sleep 0.04
  done
} | sqlite3 data.db
sqlite3 data.db 'PRAGMA integrity_check; SELECT count(*), sum(n) FROM t'
