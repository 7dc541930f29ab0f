// Adds up each user's CPU time and I/O. A task is charged what it has spent since it
// was last looked at: by each sweep, when it calls exec, and when it ends. So none is too brief to count.

#include "bpf/programs/jobs.bpf.h"
// That needs the types above.
#include <bpf/bpf_endian.h>

#include "bpf/programs/users_layout.h"

// The kernel lets only programs with a GPL-compatible licence read its structures.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile __u32 first_uid;
const volatile __u32 last_uid;
const volatile bool counts_own_jobs;
__u64 found_inode;

struct Mark {
  struct Spent charged;
  bool exempt;
  bool ended_in_spared_job;
  bool ended_in_job;
};

struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct Mark);
} marks SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 65536);
  __type(key, __u32);
  __type(value, struct UserTotal);
} totals SEC(".maps");

// By the address of the inode, which the agent holds open. Device and inode numbers repeat on some file
// systems.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1024);
  __type(key, __u64);
  __type(value, __u8);
} exempt_inodes SEC(".maps");

PER_JOB_MAP(scheduled_jobs, __u64, __u8);

struct {
  __uint(type, BPF_MAP_TYPE_LPM_TRIE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 1 << 22);
  __type(key, struct UidPrefix);
  __type(value, __u32);
} subordinates SEC(".maps");

static __always_inline bool is_in_range(__u32 uid) { return first_uid <= uid && uid <= last_uid; }

// The user who answers for a process with those credentials.
__noinline __u32 user_of(__u64 cred_address) {
  const struct cred* cred = (const struct cred*)cred_address;
  const __u32 uid = BPF_CORE_READ(cred, uid.val);
  if (uid == 0) {
    return uid;
  }
  const struct UidPrefix whole = {32, bpf_htonl(uid)};
  const __u32* owner = bpf_map_lookup_elem(&subordinates, &whole);
  if (owner) {
    return *owner;
  }
  // A directory service may have given out the subordinate uids.
  __u32 user = uid;
  struct user_namespace* space = BPF_CORE_READ(cred, user_ns);
#pragma nounroll
  for (int level = 0; level < MAX_PID_NS_LEVEL && BPF_CORE_READ(space, parent); level++) {
    const __u32 maker = BPF_CORE_READ(space, owner.val);
    user = maker != 0 && is_in_range(maker) ? maker : user;
    space = BPF_CORE_READ(space, parent);
  }
  return user;
}

static __always_inline __u32 uid_of(struct task_struct* task) {
  return user_of((__u64)BPF_CORE_READ(task, real_cred));
}

static __always_inline bool is_watched(struct task_struct* task) { return is_in_range(uid_of(task)); }

__noinline int is_spared(__u64 group) {
  if (!counts_own_jobs) {
    return group != 0;
  }
  FOR_JOB_AND_ABOVE(job, id, group) {
    const __u64 key = id;
    if (bpf_map_lookup_elem(&scheduled_jobs, &key)) {
      return true;
    }
  }
  return false;
}

static __always_inline bool runs_exempt_program(struct task_struct* task) {
  const __u64 inode = (__u64)BPF_CORE_READ(task, mm, exe_file, f_inode);
  return bpf_map_lookup_elem(&exempt_inodes, &inode);
}

static __always_inline struct Mark* find_mark(struct task_struct* task) {
  return bpf_task_storage_get(&marks, task, NULL, 0);
}

static __always_inline struct Mark* make_mark(struct task_struct* task, bool exempt) {
  struct Mark first = {};
  first.exempt = exempt;
  return bpf_task_storage_get(&marks, task, &first, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline struct Spent spent_by(struct task_struct* task) {
  return (struct Spent){task->se.sum_exec_runtime, task->ioac.read_bytes + task->ioac.write_bytes};
}

// A sweep and the task's own exit can both be here.
static __always_inline __u64 advance(__u64* charged, __u64 spent) {
  const __u64 before = __sync_lock_test_and_set(charged, spent);
  return spent > before ? spent - before : 0;
}

// Returns whether the task counts.
static __always_inline bool charge(struct task_struct* task, struct Mark* mark, __u64 job) {
  const struct Spent spent = spent_by(task);
  const __u64 cpu_ns = advance(&mark->charged.cpu_ns, spent.cpu_ns);
  const __u64 io_bytes = advance(&mark->charged.io_bytes, spent.io_bytes);
  if (is_spared(job) || mark->exempt || mark->ended_in_spared_job) {
    return false;
  }
  const __u32 uid = uid_of(task);
  struct UserTotal* total = bpf_map_lookup_elem(&totals, &uid);
  if (!total) {
    const struct UserTotal none = {};
    bpf_map_update_elem(&totals, &uid, &none, BPF_NOEXIST);
    total = bpf_map_lookup_elem(&totals, &uid);
  }
  if (total && (cpu_ns || io_bytes)) {
    __sync_fetch_and_add(&total->spent.cpu_ns, cpu_ns);
    __sync_fetch_and_add(&total->spent.io_bytes, io_bytes);
    __sync_fetch_and_add(&total->outside_ns, job != 0 || mark->ended_in_job ? 0 : cpu_ns);
  }
  return true;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_user_fork, struct task_struct* parent, struct task_struct* child) {
  const struct Mark* mark = find_mark(parent);
  if (mark && mark->exempt) {
    make_mark(child, true);
  }
  return 0;
}

// Whether a program is exempt is settled here, since some kernels have forgotten it by the time of the exit.
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_user_exec, struct task_struct* task) {
  if (!is_watched(task)) {
    return 0;
  }
  const bool exempt = runs_exempt_program(task);
  struct Mark* mark = exempt ? make_mark(task, false) : find_mark(task);
  if (mark) {
    charge(task, mark, job_of(task));
    mark->exempt = exempt;
  }
  return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_user_exit, struct task_struct* task) {
  struct Mark* mark = is_watched(task) ? make_mark(task, false) : NULL;
  if (mark) {
    // The agent may have forgotten the job by the time that the task is freed.
    const __u64 job = job_of(task);
    mark->ended_in_spared_job = is_spared(job);
    mark->ended_in_job = job != 0;
    charge(task, mark, 0);
  }
  return 0;
}

// At its exit a task's run time is as of the last tick, which for a brief one misses most of it.
SEC("tp_btf/sched_process_free")
int BPF_PROG(on_user_free, struct task_struct* task) {
  struct Mark* mark = find_mark(task);
  if (mark && is_watched(task)) {
    charge(task, mark, 0);
  }
  return 0;
}

SEC("iter/task")
int list_user_tasks(struct bpf_iter__task* context) {
  struct task_struct* task = context->task;
  if (!task || !is_watched(task)) {
    return 0;
  }
  struct Mark* mark = find_mark(task);
  mark = mark ? mark : make_mark(task, runs_exempt_program(task));
  if (!mark || !charge(task, mark, job_of(task))) {
    return 0;
  }
  struct mm_struct* mm = task->mm;
  struct UserRow row = {
      .uid = uid_of(task), .is_main_thread = task->pid == task->tgid, .own = spent_by(task)};
  row.pid = visible_pid(task);
  row.pages = mm ? MM_PAGES(mm, MM_ANONPAGES) + MM_PAGES(mm, MM_SHMEMPAGES) : 0;
  if (row.is_main_thread) {
    struct signal_struct* signal = task->signal;
    row.parent_pid = visible_pid(task->real_parent);
    row.started_ns = task->start_boottime;
    row.own.cpu_ns += signal->sum_sched_runtime;
    row.own.io_bytes += (signal->inblock + signal->oublock) << SECTOR_SHIFT;
    row.children.cpu_ns = signal->cutime + signal->cstime;
    row.children.io_bytes = (signal->cinblock + signal->coublock) << SECTOR_SHIFT;
    read_name(row.name, task);
  }
  bpf_seq_write(context->meta->seq, &row, sizeof(row));
  return 0;
}

// Run by the agent, with one of its own descriptors.
SEC("raw_tp")
int find_inode(struct bpf_raw_tracepoint_args* context) {
  struct task_struct* agent = (struct task_struct*)bpf_get_current_task();
  const __u64 files = (__u64)BPF_CORE_READ(agent, files, fdt, fd);
  struct file* file = (struct file*)read_word(files + context->args[0] * sizeof(__u64));
  found_inode = (__u64)BPF_CORE_READ(file, f_inode);
  return 0;
}
