// A sweep's time goes to cache misses, each waiting for the last: the pid, its task, then the task's memory
// and signal structures. Reading those of the next tasks early makes the misses overlap. No value is used.
#pragma once

#include "bpf/programs/kernel.bpf.h"

// It costs nothing at run time, and what it returns can be read without a call.
extern void* bpf_rdonly_cast(const void* address, __u32 type) __ksym __weak;

#define TOUCH(field) (void)*(const volatile __typeof__(field)*)&(field)

// An iterator goes by process id, which is mostly the order of birth.
static __always_inline struct task_struct* born_after(struct task_struct* task) {
  return bpf_rdonly_cast((char*)task->tasks.next - bpf_core_field_offset(task->tasks),
                         bpf_core_type_id_kernel(struct task_struct));
}

static __always_inline void read_ahead(struct task_struct* task) {
  if (!has_rdonly_cast()) {
    return;
  }
  struct task_struct* next = born_after(task);
  struct task_struct* later = born_after(next);
  TOUCH(later->__state);
  TOUCH(later->se.sum_exec_runtime);
  TOUCH(later->tasks.next);
  TOUCH(later->mm);
  TOUCH(later->pid);
  TOUCH(later->thread_pid);
  TOUCH(later->nvcsw);
  TOUCH(later->maj_flt);
  TOUCH(later->comm[0]);
  TOUCH(later->signal);
  TOUCH(later->ioac.read_bytes);
  TOUCH(later->cgroups);
  // The call before this one brought in these pointers.
  TOUCH(next->thread_pid->level);
  TOUCH(next->thread_pid->numbers[0].nr);
  TOUCH(next->signal->nr_threads);
  TOUCH(next->signal->maxrss);
  TOUCH(next->signal->sum_sched_runtime);
  TOUCH(next->mm->hiwater_rss);
  TOUCH(next->mm->rss_stat[MM_FILEPAGES].count);
  TOUCH(next->mm->rss_stat[MM_ANONPAGES].count);
  TOUCH(next->mm->rss_stat[MM_SHMEMPAGES].count);
}
