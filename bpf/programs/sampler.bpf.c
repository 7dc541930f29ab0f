// The sampler's hooks into the kernel. They add up totals in maps, so they need no agent to be running.

#include "bpf/programs/processes.bpf.h"
#include "bpf/programs/read_ahead.bpf.h"

// The kernel lets only programs with a GPL-compatible licence read its structures.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

// Memory is sampled each time that a task has run for another 2^20 ns, or the charge has moved this far.
#define SAMPLE_PERIOD_SHIFT 20
#define SAMPLE_STEP_PAGES 256

// When the OOM killer chose each thread, on kernels where that must wait for the thread's exit.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, int);
  __type(value, __u64);
} oom_choices SEC(".maps");

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct* parent, struct task_struct* child) {
  const __u64 inherited = tagged_job(tag_of(parent));
  if (child->pid != child->tgid) {
    struct ProcessTag* tag = inherited ? make_tag(child) : NULL;
    if (tag) {
      tag->group = inherited;
    }
    return 0;
  }
  const __u64 group = job_after_move(inherited, job_of(child));
  if (group) {
    enroll(child, group);
  }
  return 0;
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_move, struct cgroup* destination, const char* path, struct task_struct* task) {
  // Only cgroup2 decides membership, and moving a dead process does nothing.
  if (destination->root->hierarchy_id != 0 || task->signal->live.counter == 0) {
    return 0;
  }
  const __u64 group = job_after_move(tagged_job(tag_of(task)), job_around(destination));
  if (group) {
    enroll(task->group_leader, group);
  }
  return 0;
}

// A thread that calls exec becomes the main thread. Its process is counted already, but the tag was lost with
// the old main thread.
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct* task, int old_thread_id) {
  if (old_thread_id == task->pid) {
    return 0;
  }
  const __u64 group = job_after_move(tagged_job(tag_of(task)), job_of(task));
  struct ProcessTag* tag = group ? make_tag(task) : NULL;
  if (tag) {
    tag->group = group;
    tag->exited_threads_cpu_ns = task->signal->sum_sched_runtime;
  }
  return 0;
}

// `status` has a time if the process is over. Several of its last threads can each see that.
static __always_inline void account_exit(struct task_struct* task, const struct ExitStatus* status) {
  struct ProcessTag* tag = tag_of(task);
  __u64 group = tagged_job(tag);
  if (!group) {
    group = job_of(task);
    tag = group ? enroll(task->group_leader, group) : NULL;
  }
  struct JobTotals* job = find_job(group);
  if (!job) {
    return;
  }
  sample_memory(job, task);

  __u64 cpu_ns = task->se.sum_exec_runtime;
  bool ends_process = false;
  if (tag) {
    add_missed_summit(job->memory.owner, &tag->climb, task);
    bpf_spin_lock(&job->lock);
    cpu_ns = tag->exited_threads_cpu_ns += cpu_ns;
    if (status->time_ns && !tag->exit.time_ns) {
      tag->exit = *status;
      ends_process = true;
    }
    bpf_spin_unlock(&job->lock);
  }
  if (ends_process) {
    drop_live_process(group);
  }

  // Each thread adds its own counts only. The totals in signal_struct would count some threads again.
  struct TaskCounts counts;
  struct RecordHolder process = {};
  read_counts(&counts, task);
  describe(&process, task, cpu_ns);
  add_exited_thread(group, &counts, &process);

  const int thread_id = task->pid;
  const __u64* chosen_ns = task->signal->oom_mm ? bpf_map_lookup_elem(&oom_choices, &thread_id) : NULL;
  if (chosen_ns) {
    add_oom_victim(group, &process, *chosen_ns);
  }
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_task_exit, struct task_struct* task) {
  struct ExitStatus status = {};
  if (task->signal->live.counter == 0) {
    status = exit_status(task);
  }
  // The tag is written before `leaders` is read, and the agent does the opposite, so one sees the other.
  account_exit(task, &status);
  if (status.time_ns) {
    record_if_leader(&status);
  }
  return 0;
}

SEC("tp_btf/mark_victim")
int on_oom_kill(__u64* arguments) {
  const __u64 now_ns = bpf_ktime_get_ns();
  if (!mark_victim_has_task()) {
    const int thread_id = (int)arguments[0];
    bpf_map_update_elem(&oom_choices, &thread_id, &now_ns, BPF_ANY);
    return 0;
  }
  struct task_struct* task = (struct task_struct*)arguments[0];
  struct RecordHolder process = {};
  describe(&process, task, task->se.sum_exec_runtime + task->signal->sum_sched_runtime);
  add_oom_victim(job_of(task), &process, now_ns);
  return 0;
}

// The scheduler reports a task's run time at each tick and whenever the task stops running. So memory is
// sampled with no timer of ours, and a job's last change before it sleeps is always seen. The run queue is
// locked here: nothing that this calls may allocate or wake anything.
SEC("tp_btf/sched_stat_runtime")
int BPF_PROG(on_run, struct task_struct* task, __u64 ran_ns) {
  struct ProcessTag* tag = tag_of(task);
  const struct JobTotals* job = tag ? find_job(tag->group) : NULL;
  if (!job || !job->memory.owner) {
    return 0;
  }
  const __u64 total_ns = task->se.sum_exec_runtime;
  const __u64 memcg = job->memory.address;
  if (memcg && total_ns >> SAMPLE_PERIOD_SHIFT == (total_ns - ran_ns) >> SAMPLE_PERIOD_SHIFT) {
    const __s64 moved = charged_pages(memcg) - job->memory.charge_seen;
    if (-SAMPLE_STEP_PAGES < moved && moved < SAMPLE_STEP_PAGES) {
      return 0;
    }
  }
  sample_memory(job, task);
  add_missed_summit(job->memory.owner, &tag->climb, task);
  return 0;
}

static __always_inline void list_reaped_threads(struct seq_file* out, struct TaskRow* row,
                                                struct signal_struct* signal) {
  row->flags = kRowInTotals;
  row->cpu_ns = signal->sum_sched_runtime;
  row->counts = (struct TaskCounts){
      .minor_faults = signal->min_flt,
      .major_faults = signal->maj_flt,
      .voluntary_switches = signal->nvcsw,
      .involuntary_switches = signal->nivcsw,
      .read_bytes = signal->inblock << SECTOR_SHIFT,
      .written_bytes = signal->oublock << SECTOR_SHIFT,
  };
  bpf_seq_write(out, row, sizeof(*row));
}

// The kernel may call this twice for a task, and then keeps only the second output.
static __always_inline int list_task(struct bpf_iter__task* context, bool reading_ahead) {
  struct task_struct* task = context->task;
  if (!task) {
    return 0;
  }
  if (reading_ahead) {
    read_ahead(task);
  }
  // With the reads close together, and no call between, their cache misses overlap.
  struct signal_struct* signal = task->signal;
  struct mm_struct* mm = task->mm;
  struct css_set* cgroups = task->cgroups;
  struct TaskRow row = {.state = task->__state, .cpu_ns = task->se.sum_exec_runtime};
  const bool has_reaped_threads = signal->sum_sched_runtime;
  const bool has_threads = signal->nr_threads > 1;
  read_counts(&row.counts, task);
  read_name(row.name, task);
  row.pages = resident_pages(mm);
  row.peak_pages = peak_resident_pages(task, row.pages);
  row.flags = (task->exit_state ? 0 : kRowAlive) | (task->flags & PF_EXITING ? kRowInTotals : 0) |
              (task->pid == task->tgid ? kRowMainThread : 0) |
              (has_reaped_threads || has_threads ? 0 : kRowOnlyThread);

  row.group = job_around(cgroups->dfl_cgrp);
  struct JobTotals* job = find_job(row.group);
  if (!job) {
    return 0;
  }
  // Others can swap a sleeping job out, or delete its shared memory.
  if (job->memory.sweep_seen != context->meta->session_id) {
    job->memory.sweep_seen = context->meta->session_id;
    sample_memory(job, task);
  }
  row.pid = visible_pid(task);
  row.parent_pid = visible_pid(task->real_parent);
  bpf_seq_write(context->meta->seq, &row, sizeof(row));
  if (row.flags & kRowMainThread && has_reaped_threads) {
    list_reaped_threads(context->meta->seq, &row, signal);
  }
  return 0;
}

SEC("iter/task")
int list_tasks(struct bpf_iter__task* context) { return list_task(context, true); }

// Loaded in place of that where the kernel refuses it. Linux 5.15 refuses a call to a function that it lacks
// even if the call is never reached.
SEC("iter/task")
int list_plainly(struct bpf_iter__task* context) { return list_task(context, false); }

SEC("iter/task")
int list_strays(struct bpf_iter__task* context) {
  struct task_struct* task = context->task;
  if (!task || task->flags & PF_EXITING) {
    return 0;
  }
  struct StrayRow row = {.group = tagged_job(tag_of(task))};
  if (row.group && !is_within(job_of(task), row.group)) {
    row.pid = visible_pid(task);
    bpf_seq_write(context->meta->seq, &row, sizeof(row));
  }
  return 0;
}
