// What the BPF programs and the agent share. The pins outlive the agent, so a change to a structure here, to
// a map or to the meaning of a field needs a new kLayoutVersion.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

// NOLINTBEGIN(*-avoid-c-arrays): this header is also C.

enum { kLayoutVersion = 1, kMaxJobs = 65536, kMaxNesting = 16, kNameSize = 16 };

struct SharedSettings {
  __u64 programs_hash;
  __u64 sampling_since_ns;  // 0 while memory is not sampled
  __u32 pid_namespace;      // the inode of the agent's; every pid below is as seen from there
  __u32 numa_nodes;
};

struct TaskCounts {
  __u64 minor_faults;
  __u64 major_faults;
  __u64 voluntary_switches;
  __u64 involuntary_switches;
  __u64 read_bytes;
  __u64 written_bytes;
};

// The process that holds one of a job's records, such as the largest. Its rank is 0 while there is none.
struct RecordHolder {
  __u64 rank;
  __u64 cpu_ns;
  __u64 peak_pages;
  __s64 pid;
  char name[kNameSize];
};

struct JobMemory {
  __u64 group;    // the id of the job's memory cgroup, or 0
  __u64 owner;    // the nearest job that has one: this job, one above it, or 0
  __u64 address;  // of its struct mem_cgroup, once a task has been seen there
  __u64 charge_seen;
  __u64 sweep_seen;
  __u64 own_pages;  // without nested jobs
  __u64 pages;
  __u64 peak_pages;
  __u64 peak_swap_pages;
  __u64 page_milliseconds;  // the integral of `pages` until `changed_ms`
  __u64 changed_ms;
};

enum JobFlag {
  kJobWatchedLate = 1,  // it had processes already, so its totals are unknown
  kJobSwapAccounted = 2,
};

// Counts include the nested jobs, except `live_processes`.
struct JobTotals {
  struct bpf_spin_lock lock;
  __u64 parent;
  __u64 watched_ns;
  __u32 depth;
  __u32 flags;
  __u32 had_strays;
  __u32 live_processes;
  __u64 processes;
  struct TaskCounts exited;
  struct JobMemory memory;
  struct RecordHolder largest;
  struct RecordHolder busiest;
  struct RecordHolder oom_victim;
};

struct ExitStatus {
  __u64 time_ns;  // 0 until the process has ended
  __s32 wait_status;
  __s32 pid;
};

// In pages, as of the last sample that found a process at its largest so far.
struct Climb {
  __u64 job;
  __u64 anonymous;
  __u64 mapped;        // files and shared memory
  __u64 earlier_peak;  // of the programs that it ran before this one
  __u64 pace;          // its recent growth in anonymous memory from one sample to the next
};

// Kept with a process's main thread. Other threads carry `group` alone, in case one of them calls exec.
struct ProcessTag {
  __u64 group;  // its job, even while it is outside that job's directory
  __u64 exited_threads_cpu_ns;
  struct ExitStatus exit;
  struct Climb climb;
};

enum RowFlag {
  kRowMainThread = 1,
  kRowAlive = 2,       // neither a zombie nor the sum of a process's reaped threads
  kRowInTotals = 4,    // its counts are in the job's `exited` already, or are about to be
  kRowOnlyThread = 8,  // its process has no other row
};

// What the task iterator says of one thread.
struct TaskRow {
  __u64 group;
  __s32 pid;
  __s32 parent_pid;
  __u32 flags;
  __u32 state;
  __u64 cpu_ns;
  __u64 pages;
  __u64 peak_pages;
  struct TaskCounts counts;
  char name[kNameSize];
};

struct StrayRow {
  __u64 group;
  __s64 pid;
};

// NOLINTEND(*-avoid-c-arrays)
