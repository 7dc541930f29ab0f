#include "bpf/user_watch.h"

#include <arpa/inet.h>
#include <bpf/libbpf.h>
#include <malloc.h>
#include <unistd.h>
#include <users.skel.h>

#include <bit>
#include <cstring>

#include "bpf/kernel_map.h"
#include "bpf/programs/users_layout.h"
#include "bpf/task_rows.h"
#include "common/util/files.h"

namespace bridle {
namespace {

using UsersSkeleton = Handle<users_bpf, users_bpf__destroy>;

Fd copy_of(int fd) { return Fd(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

void add_spent(Expense& expense, const Spent& spent) {
  expense.cpu += std::chrono::floor<Duration>(std::chrono::nanoseconds(spent.cpu_ns));
  expense.io.count += static_cast<int64_t>(spent.io_bytes);
}

void add_thread(ProcessExpense& process, const UserRow& row) {
  static const int64_t page_size = getpagesize();
  static const int64_t tick_ns = std::nano::den / sysconf(_SC_CLK_TCK);
  add_spent(process.own, row.own);
  process.memory = std::max(process.memory, Bytes{static_cast<int64_t>(row.pages) * page_size});
  if (row.is_main_thread != 0) {
    process.parent = row.parent_pid;
    process.start_ticks = static_cast<int64_t>(row.started_ns) / tick_ns;
    process.name.assign(row.name, strnlen(row.name, kNameSize));
    add_spent(process.reaped_children, row.children);
  }
}

class BpfUserWatch final : public UserWatch {
 public:
  explicit BpfUserWatch(UsersSkeleton skeleton)
      : skeleton_(std::move(skeleton)),
        iterator_(copy_of(bpf_link__fd(skeleton_->links.list_user_tasks))),
        totals_(copy_of(bpf_map__fd(skeleton_->maps.totals))),
        exempt_(copy_of(bpf_map__fd(skeleton_->maps.exempt_inodes))),
        subordinates_(copy_of(bpf_map__fd(skeleton_->maps.subordinates))) {}

  // A range goes in as the aligned blocks that make it up.
  Status set_subordinates(std::span<const SubordinateUids> ranges) override {
    for (const UidPrefix& prefix : subordinates_.keys()) {
      subordinates_.erase(prefix);
    }
    for (const auto& [owner, first, count] : ranges) {
      const uint64_t end = std::min<uint64_t>(uint64_t{first} + count, UINT32_MAX);
      for (uint64_t uid = first; uid < end;) {
        const int bits = std::min(std::countr_zero(uid), std::countr_zero(std::bit_floor(end - uid)));
        if (!subordinates_.set({static_cast<uint32_t>(32 - bits), htonl(static_cast<uint32_t>(uid))},
                               owner)) {
          return fail_errno("cannot tell the kernel of subordinate uids");
        }
        uid += uint64_t{1} << bits;
      }
    }
    return {};
  }

  Status exempt(const std::vector<std::string>& programs) override {
    std::map<uint64_t, Fd> held;
    for (const std::string& path : programs) {
      // One that is missing may be in the middle of an upgrade.
      if (auto file = open_file(path, O_PATH)) {
        const uint64_t inode = TRY(inode_of(*file));
        if (!exempt_.set(inode, 1)) {
          return fail_errno("cannot exempt {}", path);
        }
        held_.try_emplace(inode, copy_of(file->get()));
        held.try_emplace(inode, std::move(*file));
      }
    }
    for (const auto& [inode, file] : held_) {
      if (!held.contains(inode)) {
        exempt_.erase(inode);
      }
    }
    held_ = std::move(held);
    return {};
  }

  Result<std::map<uid_t, UserExpense>> sweep() override {
    std::map<uid_t, UserExpense> users;
    TRY(for_each_row<UserRow>(iterator_, [&](const UserRow& row) {
      if (row.pid != 0) {
        add_thread(users[row.uid].processes[row.pid], row);
      }
    }));
    for (const uid_t uid : totals_.keys()) {
      const UserTotal total = totals_.find(uid).value_or(UserTotal{});
      add_spent(users[uid].total, total.spent);
      users[uid].outside_jobs = std::chrono::floor<Duration>(std::chrono::nanoseconds(total.outside_ns));
    }
    return users;
  }

 private:
  Result<uint64_t> inode_of(const Fd& file) {
    const uint64_t argument = file.get();
    bpf_test_run_opts run{.sz = sizeof(run), .ctx_in = &argument, .ctx_size_in = sizeof(argument)};
    if (bpf_prog_test_run_opts(bpf_program__fd(skeleton_->progs.find_inode), &run) != 0 ||
        skeleton_->bss->found_inode == 0) {
      return fail_errno("cannot identify an exempt program to the kernel");
    }
    return skeleton_->bss->found_inode;
  }

  UsersSkeleton skeleton_;
  Fd iterator_;
  KernelMap<uid_t, UserTotal> totals_;
  KernelMap<uint64_t, uint8_t> exempt_;
  KernelMap<UidPrefix, uid_t> subordinates_;
  std::map<uint64_t, Fd> held_;  // so that the kernel reuses none of those addresses
};

}  // namespace

Fd make_scheduled_jobs_map() {
  const bpf_map_create_opts options{.sz = sizeof(options), .map_flags = BPF_F_NO_PREALLOC};
  return Fd(bpf_map_create(BPF_MAP_TYPE_HASH, "scheduled_jobs", sizeof(uint64_t), sizeof(uint8_t), kMaxJobs,
                           &options));
}

Result<std::unique_ptr<UserWatch>> open_user_watch(const std::string& pins, int scheduled_jobs,
                                                   const WatchedUsers& users) {
  UsersSkeleton skeleton(users_bpf__open());
  if (!skeleton) {
    return fail_errno("cannot open the BPF programs that watch users");
  }
  skeleton->rodata->first_uid = users.first;
  skeleton->rodata->last_uid = users.last;
  skeleton->rodata->counts_own_jobs = users.counts_own_jobs;
  if (bpf_map__reuse_fd(skeleton->maps.scheduled_jobs, scheduled_jobs) != 0) {
    return fail_errno("cannot share the sampler's map of scheduled jobs");
  }
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, skeleton->obj) {
    const Fd pinned(bpf_map__is_internal(map) ? -1 : bpf_obj_get((pins + "/" + bpf_map__name(map)).c_str()));
    if (pinned && bpf_map__reuse_fd(map, pinned.get()) != 0) {
      return fail_errno("cannot share the sampler's map {}", bpf_map__name(map));
    }
  }
  if (users_bpf__load(skeleton.get()) != 0 || users_bpf__attach(skeleton.get()) != 0) {
    return fail_errno("cannot load the BPF programs that watch users");
  }
  malloc_trim(0);  // libbpf has parsed megabytes of the kernel's types
  return std::make_unique<BpfUserWatch>(std::move(skeleton));
}

}  // namespace bridle
