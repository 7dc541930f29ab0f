// A job's anonymous and shared memory, read from the lengths of its memory cgroups' reclaim lists. Unlike
// memory.stat these need no flush, and unlike a sum of processes they hold each page once.
#pragma once

#include "bpf/programs/jobs.bpf.h"

#define MAX_NUMA_NODES 64
#define MAX_MEMORY_CGROUPS 64
#define NS_PER_MS 1000000

// The sum of `count` words that lie `stride` words apart.
__noinline __s64 sum_words(__u64 address, __u32 count, __u32 stride) {
  __s64 sum = 0;
#pragma nounroll
  for (__u32 index = 0; index < MOST_ZONES && index < count; index++) {
    sum += read_word(address + index * stride * sizeof(long));
  }
  return sum;
}

// With the multi-generation LRU the lengths are in another table: [generation][anonymous or file][zone].
static __always_inline __s64 generation_pages(struct mem_cgroup_per_node* node, __u32 zones) {
  if (!bpf_core_field_exists(node->lruvec.lrugen) || !BPF_CORE_READ(node, lruvec.lrugen.enabled)) {
    return 0;
  }
  const __u64 table = (__u64)node + bpf_core_field_offset(node->lruvec.lrugen.nr_pages);
  __s64 pages = 0;
  for (int generation = 0; generation < MAX_NR_GENS; generation++) {
    pages += sum_words(table + generation * ANON_AND_FILE * zones * sizeof(long), zones, 1);
  }
  return pages;
}

// The classic table is [zone][list]. Shared memory is on the anonymous lists, and locked pages on their own.
__noinline __u64 node_pages(__u64 address) {
  struct mem_cgroup_per_node* node = (struct mem_cgroup_per_node*)address;
  const __u32 zones = bpf_core_field_size(node->lru_zone_size) / (NR_LRU_LISTS * sizeof(long));
  const __u64 table = address + bpf_core_field_offset(node->lru_zone_size);
  const __s64 by_list = sum_words(table + LRU_INACTIVE_ANON * sizeof(long), zones, NR_LRU_LISTS) +
                        sum_words(table + LRU_ACTIVE_ANON * sizeof(long), zones, NR_LRU_LISTS);
  const __s64 by_generation = generation_pages(node, zones);
  const __s64 locked = sum_words(table + LRU_UNEVICTABLE * sizeof(long), zones, NR_LRU_LISTS);
  const __s64 pages = MAX(by_list, by_generation) + locked;
  return MAX(pages, 0);
}

// Without the cgroups beneath it. A struct mem_cgroup begins with its cgroup_subsys_state.
__noinline __u64 cgroup_pages(__u64 memcg, __u32 numa_nodes) {
  const __u64 nodes = memcg + bpf_core_field_offset(((struct mem_cgroup*)0)->nodeinfo);
  __u64 pages = 0;
#pragma nounroll
  for (__u32 index = 0; index < MAX_NUMA_NODES && index < numa_nodes; index++) {
    pages += node_pages(read_word(nodes + index * sizeof(void*)));
  }
  return pages;
}

static __always_inline __u64 cgroup_id(__u64 memcg) {
  return BPF_CORE_READ((struct cgroup_subsys_state*)memcg, cgroup, kn, id);
}

// The memory cgroup after `memcg` in a walk of the tree at `top`, parents first, or 0.
__noinline __u64 next_cgroup(__u64 memcg, __u64 top, int descend) {
  const __u64 children = bpf_core_field_offset(((struct cgroup_subsys_state*)0)->children);
  const __u64 sibling = bpf_core_field_offset(((struct cgroup_subsys_state*)0)->sibling);
  const __u64 first_child = read_word(memcg + children);
  if (descend && first_child && first_child != memcg + children) {
    return first_child - sibling;
  }
#pragma nounroll
  for (int level = 0; level < kMaxNesting && memcg != top; level++) {
    const __u64 parent = (__u64)BPF_CORE_READ((struct cgroup_subsys_state*)memcg, parent);
    const __u64 next = read_word(memcg + sibling);
    if (next && next != parent + children) {
      return next - sibling;
    }
    memcg = parent;
  }
  return 0;
}

// Nested jobs are left out: each adds its own changes to the jobs above it.
__noinline __u64 own_pages(__u64 top, __u32 numa_nodes) {
  __u64 pages = cgroup_pages(top, numa_nodes);
  __u64 memcg = next_cgroup(top, top, true);
#pragma nounroll
  for (int step = 0; step < MAX_MEMORY_CGROUPS && memcg; step++) {
    const __u64 id = cgroup_id(memcg);
    if (bpf_map_lookup_elem(&nested_memory, &id)) {
      memcg = next_cgroup(memcg, top, false);
      continue;
    }
    pages += cgroup_pages(memcg, numa_nodes);
    memcg = next_cgroup(memcg, top, true);
  }
  return pages;
}

// The memory cgroup with this id, if a task with these `cgroups` is at or beneath it.
__noinline __u64 find_cgroup(__u64 cgroups, __u64 id) {
  __u64 memcg = read_word(cgroups + bpf_core_field_offset(((struct css_set*)0)->subsys) +
                          bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id) * sizeof(void*));
#pragma nounroll
  for (int level = 0; level < MAX_CGROUP_DEPTH && memcg; level++) {
    if (cgroup_id(memcg) == id) {
      return memcg;
    }
    memcg = (__u64)BPF_CORE_READ((struct cgroup_subsys_state*)memcg, parent);
  }
  return 0;
}

// All that is charged to the cgroup, page cache included.
static __always_inline __u64 charged_pages(__u64 memcg) {
  return BPF_CORE_READ((struct mem_cgroup*)memcg, memory.usage.counter);
}

// Cgroup v1 counts memory and swap together, and memory alone a moment later, so the difference is believed
// only of a task that has something in swap.
static __always_inline __u64 swap_pages(__u64 address, bool task_has_swap) {
  struct mem_cgroup* memcg = (struct mem_cgroup*)address;
  if (BPF_CORE_READ((struct cgroup_subsys_state*)address, cgroup, root, hierarchy_id) == 0) {
    return BPF_CORE_READ(memcg, swap.watermark);
  }
  const long difference =
      task_has_swap ? BPF_CORE_READ(memcg, memsw.usage.counter) - charged_pages(address) : 0;
  return MAX(difference, 0);
}

// Adds `change` to the job and those above it. Each is known to have held `at_least` pages.
__noinline int change_memory(__u64 group, __s64 change, __u64 at_least, __u64 swap) {
  const __u64 now_ms = bpf_ktime_get_ns() / NS_PER_MS;
  FOR_JOB_AND_ABOVE(job, id, group) {
    struct JobMemory* memory = &job->memory;
    bpf_spin_lock(&job->lock);
    // Changes from two CPUs can arrive out of order, which makes the sum negative for a moment.
    const __s64 before = memory->pages;
    const __s64 after = before + change;
    if (now_ms > memory->changed_ms) {
      memory->page_milliseconds += MAX(before, 0) * (now_ms - memory->changed_ms);
      memory->changed_ms = now_ms;
    }
    memory->pages = after;
    memory->peak_pages = MAX(memory->peak_pages, (__u64)MAX(after, (__s64)at_least));
    memory->peak_swap_pages = MAX(memory->peak_swap_pages, swap);
    bpf_spin_unlock(&job->lock);
  }
  return 0;
}

// Nothing will sample a job that has no process, so it then holds nothing. Returns the change.
static __always_inline __s64 set_own_pages(struct JobTotals* job, __u64 pages) {
  bpf_spin_lock(&job->lock);
  const __u64 held = job->live_processes ? pages : 0;
  const __s64 change = held - job->memory.own_pages;
  job->memory.own_pages = held;
  bpf_spin_unlock(&job->lock);
  return change;
}

__noinline int sample_job(__u64 group, __u64 cgroups, __u64 at_least, int task_has_swap) {
  const struct SharedSettings* shared = get_settings();
  struct JobTotals* job = find_job(group);
  if (!shared || !shared->sampling_since_ns || !job) {
    return 0;
  }
  __u64 memcg = job->memory.address;
  if (!memcg) {
    memcg = find_cgroup(cgroups, job->memory.group);
    if (!memcg) {
      return 0;
    }
    job->memory.address = memcg;
  }
  job->memory.charge_seen = charged_pages(memcg);
  const __s64 change = set_own_pages(job, own_pages(memcg, shared->numa_nodes));
  const __u64 swap = swap_pages(memcg, task_has_swap);
  if (change || at_least > job->memory.peak_pages || swap > job->memory.peak_swap_pages) {
    change_memory(group, change, at_least, swap);
  }
  return 0;
}

// The lists lack what a process brought into the job, and the last few pages that each CPU handed out. So the
// peak is never taken to be below this process's anonymous memory, which is at least a page of stack.
static __always_inline void sample_memory(const struct JobTotals* job, struct task_struct* task) {
  struct mm_struct* mm = task->mm;
  const __u64 anonymous = mm ? MM_PAGES(mm, MM_ANONPAGES) : 0;
  sample_job(job->memory.owner, (__u64)BPF_CORE_READ(task, cgroups), MAX(anonymous, 1),
             mm && MM_PAGES(mm, MM_SWAPENTS));
}

// Huge pages let a process gain tens of megabytes between two samples and free them again, but the kernel
// notes its resident size before each release. That size includes mapped files, so the rise is believed only
// if anonymous memory was growing and has now shrunk, and only up to twice that pace and the cgroup's own
// peak.
static __always_inline void add_missed_summit(__u64 group, struct Climb* climb, struct task_struct* task) {
  const struct JobTotals* job = find_job(group);
  if (!job) {
    return;
  }
  struct mm_struct* mm = task->mm;
  const __u64 anonymous = mm ? MM_PAGES(mm, MM_ANONPAGES) : 0;
  const __u64 mapped = mm ? MM_PAGES(mm, MM_FILEPAGES) + MM_PAGES(mm, MM_SHMEMPAGES) : 0;
  const __u64 of_process = task->signal->maxrss;
  const __u64 summit = mm ? mm->hiwater_rss : (of_process > climb->earlier_peak ? of_process : 0);
  if (mm && anonymous + mapped >= summit) {
    const __s64 growth = climb->anonymous ? anonymous - climb->anonymous : 0;
    *climb = (struct Climb){.job = job->memory.pages,
                            .anonymous = anonymous,
                            .mapped = mapped,
                            .earlier_peak = of_process,
                            .pace = MAX(growth, (__s64)(climb->pace / 2))};
    return;
  }
  const __s64 rise = summit - MAX(mapped, climb->mapped) - climb->anonymous;
  if (anonymous < climb->anonymous && rise > 0 && climb->pace) {
    const __u64 reached = climb->job + MIN((__u64)rise, 2 * climb->pace);
    struct mem_cgroup* memcg = (struct mem_cgroup*)job->memory.address;
    const __u64 ceiling = BPF_CORE_READ(memcg, memory.watermark);
    change_memory(group, 0, MIN(reached, ceiling), 0);
  }
  climb->pace /= 2;
}
