// The maps, and how a task is traced to its job.
#pragma once

#include "bpf/programs/kernel.bpf.h"
#include "bpf/programs/layout.h"

#define MAX_CGROUP_DEPTH 48

#define PER_JOB_MAP(name, key_type, value_type) \
  struct {                                      \
    __uint(type, BPF_MAP_TYPE_HASH);            \
    __uint(map_flags, BPF_F_NO_PREALLOC);       \
    __uint(max_entries, kMaxJobs);              \
    __type(key, key_type);                      \
    __type(value, value_type);                  \
  } name SEC(".maps")

// The agent adds the entries of these four, so recording into one never needs memory.
PER_JOB_MAP(jobs, __u64, struct JobTotals);
PER_JOB_MAP(exits, __u64, struct ExitStatus);
PER_JOB_MAP(leaders, __s32, __u64);        // from pid to job
PER_JOB_MAP(nested_memory, __u64, __u64);  // from memory cgroup to nested job

struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct ProcessTag);
} tags SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct SharedSettings);
} settings SEC(".maps");

// Only wakes the agent, so nothing is lost when it is full. The loader sets its size.
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} stray_alarm SEC(".maps");

static __always_inline struct SharedSettings* get_settings(void) {
  const __u32 only = 0;
  return bpf_map_lookup_elem(&settings, &only);
}

static __always_inline struct JobTotals* find_job(__u64 group) {
  return group ? bpf_map_lookup_elem(&jobs, &group) : NULL;
}

// Runs its body for the job `first` and for each job above it, as `job`, whose id is `id`.
#define FOR_JOB_AND_ABOVE(job, id, first)                                                              \
  struct JobTotals* job;                                                                               \
  _Pragma("nounroll") for (__u64 id = (first), level = 0; level < kMaxNesting && (job = find_job(id)); \
                           id = job->parent, level++)

// The innermost job at or above a cgroup2 directory, or 0.
static __always_inline __u64 job_around(struct cgroup* cgroup) {
#pragma nounroll
  for (int level = 0; level < MAX_CGROUP_DEPTH; level++) {
    struct cgroup_subsys_state* parent = cgroup->self.parent;
    if (!parent) {
      break;
    }
    const __u64 group = cgroup->kn->id;
    if (bpf_map_lookup_elem(&jobs, &group)) {
      return group;
    }
    cgroup = parent->cgroup;
  }
  return 0;
}

static __always_inline __u64 job_of(struct task_struct* task) { return job_around(task->cgroups->dfl_cgrp); }

// Functions with loops are global, here and elsewhere, because the verifier then checks each only once.
__noinline int is_within(__u64 inner, __u64 outer) {
  FOR_JOB_AND_ABOVE(job, id, inner) {
    if (id == outer) {
      return true;
    }
  }
  return false;
}

__noinline int pid_in_namespace(__u64 pid_address, __u32 namespace) {
  struct pid* pid = (struct pid*)pid_address;
  const __u32 deepest = BPF_CORE_READ(pid, level);
  const __u64 numbers = pid_address + bpf_core_field_offset(pid->numbers);
#pragma nounroll
  for (__u32 level = 0; level <= MAX_PID_NS_LEVEL && level <= deepest; level++) {
    struct upid* number = (struct upid*)(numbers + level * bpf_core_type_size(struct upid));
    if (BPF_CORE_READ(number, ns, ns.inum) == namespace) {
      return BPF_CORE_READ(number, nr);
    }
  }
  return 0;
}

// The id of the task's process as the agent sees it, or 0 if it cannot.
static __always_inline int visible_pid(struct task_struct* task) {
  const struct SharedSettings* shared = get_settings();
  if (!shared || shared->pid_namespace == INITIAL_PID_NAMESPACE) {
    return task->tgid;
  }
  return pid_in_namespace((__u64)BPF_CORE_READ(task, group_leader, thread_pid), shared->pid_namespace);
}

static __always_inline struct ProcessTag* tag_of(struct task_struct* task) {
  return bpf_task_storage_get(&tags, task->group_leader, NULL, 0);
}

static __always_inline struct ProcessTag* make_tag(struct task_struct* task) {
  return bpf_task_storage_get(&tags, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

// 0 for a tag whose job has been forgotten.
static __always_inline __u64 tagged_job(const struct ProcessTag* tag) {
  const __u64 group = tag ? tag->group : 0;
  return find_job(group) ? group : 0;
}

static __always_inline void read_counts(struct TaskCounts* counts, struct task_struct* task) {
  counts->minor_faults = task->min_flt;
  counts->major_faults = task->maj_flt;
  counts->voluntary_switches = task->nvcsw;
  counts->involuntary_switches = task->nivcsw;
  counts->read_bytes = task->ioac.read_bytes;
  counts->written_bytes = task->ioac.write_bytes;
}

static __always_inline void read_name(char* name, struct task_struct* task) {
  __builtin_memcpy(name, task->comm, kNameSize);
}
