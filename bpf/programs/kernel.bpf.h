// The few kernel fields that the programs read, and every difference between kernels. libbpf finds each field
// by name in the running kernel's BTF, so order and array sizes mean nothing here.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>
// These need the types above.
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define PF_EXITING 0x4
#define SIGNAL_GROUP_EXIT 0x4
#define INITIAL_PID_NAMESPACE 0xEFFFFFFC
#define MAX_PID_NS_LEVEL 32
#define SECTOR_SHIFT 9

enum { MM_FILEPAGES, MM_ANONPAGES, MM_SWAPENTS, MM_SHMEMPAGES };
enum { LRU_INACTIVE_ANON, LRU_ACTIVE_ANON, LRU_UNEVICTABLE = 4, NR_LRU_LISTS };
enum { MAX_NR_GENS = 4, ANON_AND_FILE = 2, MOST_ZONES = 6 };
enum cgroup_subsys_id { memory_cgrp_id };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
  int counter;
} atomic_t;

typedef struct {
  long counter;
} atomic_long_t;

struct list_head {
  struct list_head* next;
};

struct kernfs_node {
  __u64 id;
};

struct cgroup_root {
  int hierarchy_id;
};

struct cgroup_subsys_state {
  struct cgroup* cgroup;
  struct cgroup_subsys_state* parent;
  struct list_head sibling;
  struct list_head children;
};

struct cgroup {
  struct cgroup_subsys_state self;
  struct kernfs_node* kn;
  struct cgroup_root* root;
};

struct css_set {
  struct cgroup_subsys_state* subsys[1];
  struct cgroup* dfl_cgrp;
};

struct page_counter {
  atomic_long_t usage;
  unsigned long watermark;
};

struct lru_gen_folio {
  long nr_pages[1];
  bool enabled;
};

struct lruvec {
  struct lru_gen_folio lrugen;
};

struct mem_cgroup_per_node {
  struct lruvec lruvec;
  unsigned long lru_zone_size[1];
};

struct mem_cgroup {
  struct page_counter memory;
  struct page_counter swap;
  struct page_counter memsw;
  struct mem_cgroup_per_node* nodeinfo[];
};

struct percpu_counter {
  __s64 count;
};

struct file {
  struct inode* f_inode;
};

struct fdtable {
  struct file** fd;
};

struct files_struct {
  struct fdtable* fdt;
};

typedef struct {
  unsigned int val;
} kuid_t;

struct user_namespace {
  struct user_namespace* parent;
  kuid_t owner;
};

struct cred {
  kuid_t uid;
  struct user_namespace* user_ns;
};

struct mm_struct {
  unsigned long hiwater_rss;
  struct file* exe_file;
  struct percpu_counter rss_stat[4];
};

struct mm_rss_stat {
  atomic_long_t count[4];
};

struct mm_struct___before_6_2 {
  struct mm_rss_stat rss_stat;
};

struct ns_common {
  unsigned int inum;
};

struct pid_namespace {
  struct ns_common ns;
};

struct upid {
  int nr;
  struct pid_namespace* ns;
};

struct pid {
  unsigned int level;
  struct upid numbers[];
};

struct signal_struct {
  atomic_t live;
  int nr_threads, group_exit_code;
  unsigned int flags;
  unsigned long nvcsw, nivcsw, min_flt, maj_flt, inblock, oublock, cinblock, coublock, maxrss;
  __u64 cutime, cstime;
  unsigned long long sum_sched_runtime;
  struct mm_struct* oom_mm;
};

struct sched_entity {
  __u64 sum_exec_runtime;
};

struct task_io_accounting {
  __u64 read_bytes, write_bytes;
};

struct task_struct {
  unsigned int __state, flags;
  struct sched_entity se;
  struct mm_struct* mm;
  int exit_state, exit_code, pid, tgid;
  struct task_struct *real_parent, *group_leader;
  struct pid* thread_pid;
  unsigned long nvcsw, nivcsw, min_flt, maj_flt;
  char comm[16];
  struct signal_struct* signal;
  struct task_io_accounting ioac;
  struct css_set* cgroups;
  struct list_head tasks;
  const struct cred* real_cred;
  struct files_struct* files;
  __u64 start_boottime;
};

struct trace_event_raw_mark_victim {
  unsigned int uid;
};

struct bpf_iter_meta {
  struct seq_file* seq;
  __u64 session_id;
};

struct bpf_iter__task {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
};

#pragma clang attribute pop

#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

static __always_inline __u64 read_word(__u64 address) {
  __u64 word = 0;
  bpf_probe_read_kernel(&word, sizeof(word), (void*)address);
  return word;
}

// The kernel batches changes to these counters, so one can be a little off, and even negative. Before 6.2
// the verifier cannot follow a direct read into them.
#define MM_PAGES(mm, kind)                                                                      \
  ({                                                                                            \
    const long pages =                                                                          \
        bpf_core_type_exists(struct mm_rss_stat)                                                \
            ? BPF_CORE_READ((struct mm_struct___before_6_2*)(mm), rss_stat.count[kind].counter) \
            : (mm)->rss_stat[kind].count;                                                       \
    (__u64) MAX(pages, 0);                                                                      \
  })

static __always_inline __u64 resident_pages(struct mm_struct* mm) {
  return mm ? MM_PAGES(mm, MM_FILEPAGES) + MM_PAGES(mm, MM_ANONPAGES) + MM_PAGES(mm, MM_SHMEMPAGES) : 0;
}

// Older kernels have taken a task's memory away by the time that they report its exit.
static __always_inline __u64 peak_resident_pages(struct task_struct* task, __u64 now) {
  struct mm_struct* mm = task->mm;
  const __u64 this_program = mm ? mm->hiwater_rss : 0;
  const __u64 earlier = task->signal->maxrss;
  return MAX(MAX(now, this_program), earlier);
}

// It came in Linux 6.2, when that structure went.
static __always_inline bool has_rdonly_cast(void) { return !bpf_core_type_exists(struct mm_rss_stat); }

// Since Linux 6.9; before, that tracepoint has only a thread id.
static __always_inline bool mark_victim_has_task(void) {
  return bpf_core_field_exists(((struct trace_event_raw_mark_victim*)0)->uid);
}
