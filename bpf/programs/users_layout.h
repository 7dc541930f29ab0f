// What the programs that watch users share with the agent. None of it is pinned, so it may change freely.
#pragma once

#include "bpf/programs/layout.h"

// NOLINTBEGIN(*-avoid-c-arrays): this header is also C.

struct Spent {
  __u64 cpu_ns;
  __u64 io_bytes;
};

struct UserTotal {
  struct Spent spent;
  __u64 outside_ns;  // of that CPU time, what was in no job
};

// A key of a longest-prefix trie.
struct UidPrefix {
  __u32 bits;
  __u32 big_endian_uid;
};

// What the iterator says of one thread that counts.
struct UserRow {
  __u32 uid;
  __u32 is_main_thread;
  __s32 pid;
  __s32 parent_pid;
  __u64 started_ns;
  __u64 pages;  // anonymous and shared
  struct Spent own;
  struct Spent children;  // those that its process has reaped
  char name[kNameSize];
};

// NOLINTEND(*-avoid-c-arrays)
