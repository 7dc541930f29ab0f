// How a process joins a job, leaves it, and adds its usage to it.
#pragma once

#include "bpf/programs/memory.bpf.h"

// Counts a process in `group` and the jobs above it, stopping short of `counted_in`.
__noinline int count_process(__u64 group, __u64 counted_in) {
  FOR_JOB_AND_ABOVE(job, id, group) {
    if (id == counted_in) {
      break;
    }
    bpf_spin_lock(&job->lock);
    job->processes++;
    job->live_processes += id == group;
    bpf_spin_unlock(&job->lock);
  }
  return 0;
}

__noinline int drop_live_process(__u64 group) {
  struct JobTotals* job = find_job(group);
  if (!job) {
    return 0;
  }
  bpf_spin_lock(&job->lock);
  const __u32 left = job->live_processes -= job->live_processes > 0;
  bpf_spin_unlock(&job->lock);
  if (!left) {
    change_memory(group, set_own_pages(job, 0), 0, 0);
  }
  return 0;
}

__noinline int raise_stray_alarm(__u64 group) {
  FOR_JOB_AND_ABOVE(job, id, group) { job->had_strays = true; }
  __u64 message = group;
  bpf_ringbuf_output(&stray_alarm, &message, sizeof(message), BPF_RB_FORCE_WAKEUP);
  return 0;
}

// The job of a process that belonged to `was` and is now found in `here`. It can only go deeper.
__noinline __u64 job_after_move(__u64 was, __u64 here) {
  if (!was || is_within(here, was)) {
    return here;
  }
  raise_stray_alarm(was);
  return was;
}

// Makes the process with this main thread a member of `group`.
static __always_inline struct ProcessTag* enroll(struct task_struct* main_thread, __u64 group) {
  struct ProcessTag* tag = make_tag(main_thread);
  const __u64 was = tagged_job(tag);
  if (tag && was != group) {
    tag->group = group;
    count_process(group, was);
    drop_live_process(was);
  }
  return tag;
}

static __always_inline void describe(struct RecordHolder* process, struct task_struct* task, __u64 cpu_ns) {
  process->cpu_ns = cpu_ns;
  process->peak_pages = peak_resident_pages(task, resident_pages(task->mm));
  process->pid = visible_pid(task);
  read_name(process->name, task->group_leader);
}

// A tie goes to the later one: a parent rather than the child that was forked with its memory.
static __always_inline void offer(struct RecordHolder* holder, const struct RecordHolder* process,
                                  __u64 rank) {
  if (rank >= holder->rank) {
    *holder = *process;
    holder->rank = rank;
  }
}

__noinline int add_exited_thread(__u64 group, const struct TaskCounts* counts,
                                 const struct RecordHolder* process) {
  if (!counts || !process) {
    return 0;
  }
  FOR_JOB_AND_ABOVE(job, id, group) {
    bpf_spin_lock(&job->lock);
    job->exited.minor_faults += counts->minor_faults;
    job->exited.major_faults += counts->major_faults;
    job->exited.voluntary_switches += counts->voluntary_switches;
    job->exited.involuntary_switches += counts->involuntary_switches;
    job->exited.read_bytes += counts->read_bytes;
    job->exited.written_bytes += counts->written_bytes;
    offer(&job->largest, process, process->peak_pages);
    offer(&job->busiest, process, process->cpu_ns);
    bpf_spin_unlock(&job->lock);
  }
  return 0;
}

__noinline int add_oom_victim(__u64 group, const struct RecordHolder* process, __u64 chosen_ns) {
  if (!process) {
    return 0;
  }
  FOR_JOB_AND_ABOVE(job, id, group) {
    bpf_spin_lock(&job->lock);
    offer(&job->oom_victim, process, ~chosen_ns);
    bpf_spin_unlock(&job->lock);
  }
  return 0;
}

// What wait() will report of the task's process, once all its threads are exiting.
static __always_inline struct ExitStatus exit_status(struct task_struct* task) {
  struct signal_struct* signal = task->signal;
  const int of_group = signal->group_exit_code;
  const int of_main_thread = task->group_leader->exit_code;
  return (struct ExitStatus){
      .time_ns = bpf_ktime_get_ns(),
      .wait_status = signal->flags & SIGNAL_GROUP_EXIT ? of_group : of_main_thread,
      .pid = visible_pid(task),
  };
}

static __always_inline void record_if_leader(const struct ExitStatus* status) {
  const __u64* group = bpf_map_lookup_elem(&leaders, &status->pid);
  struct ExitStatus* recorded = group ? bpf_map_lookup_elem(&exits, group) : NULL;
  if (recorded && !recorded->time_ns) {
    recorded->wait_status = status->wait_status;
    barrier();  // a reader takes the time to mean that the status is there
    recorded->time_ns = status->time_ns;
  }
}
