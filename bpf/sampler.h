#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/model/usage.h"
#include "common/util/result.h"

namespace bridle {

// The kernel's id of a job's cgroup2 directory, which is that directory's inode number.
using GroupId = uint64_t;

// A job is every task at or beneath its directory. Its own processes are in the child directory "main"; a
// nested job is another child, and counts towards every job above it as well.
struct WatchedJob {
  GroupId group = 0;
  std::optional<GroupId> parent;
  std::string directory;
  // Where its memory.stat is: `directory` again on pure v2; on a hybrid host a v1 directory, which has no
  // "main". Absent without a memory controller.
  std::optional<std::string> memory_directory;
  bool is_scheduled_elsewhere = false;  // and so it never counts as its owner's use of the host
};

struct LeaderExit {
  int wait_status = 0;
  std::optional<Instant> time;
};

struct Measurement {
  SampledUsage usage;
  std::vector<ProcessUsage> live_processes;  // without zombies
  std::optional<LeaderExit> leader_exit;
};

// A process of a job that has been moved out of the job's cgroup2 directory, or was forked by such a one.
struct Stray {
  pid_t pid = 0;
  GroupId group = 0;
};

class UserWatch;
struct WatchedUsers;

// Measures what cgroups do not. It may be called from any thread. The calls marked "slow" can stall on a
// process, so they stay off the event loop, and the others never wait for them.
class Sampler {
 public:
  virtual ~Sampler() = default;

  // "bpf" or "proc"
  [[nodiscard]] virtual std::string_view name() const = 0;

  // Call before any process enters the job, parents before children, and again after the agent restarts:
  // figures that the kernel has kept meanwhile stand.
  virtual Status watch(const WatchedJob& job) = 0;
  // Names the process whose exit status is the job's. It may be repeated likewise.
  virtual Status mark_leader(GroupId group, int pidfd) = 0;
  virtual void forget(GroupId group) = 0;
  // Drops what an earlier agent left of any job but these.
  virtual void forget_all_but(const std::set<GroupId>& groups) = 0;

  // Slow. Totals so far, of live and exited tasks together, in one sweep for all the jobs. A job that is
  // not being watched is left out.
  virtual Result<std::map<GroupId, Measurement>> measure(std::span<const GroupId> groups) = 0;
  // Slow. The final totals of a job that has no process left. Call it before the leader is reaped: without
  // BPF, the zombie is where its exit status comes from.
  virtual Result<Measurement> finish(GroupId group) = 0;

  // If present, how often `poll` (slow) must be called while there are jobs.
  [[nodiscard]] virtual std::optional<Duration> poll_interval() const = 0;
  virtual void poll() = 0;

  // Becomes readable when a process has left its job, until `acknowledge_strays`. -1 if that cannot be seen.
  [[nodiscard]] virtual int stray_alarm() const = 0;
  virtual void acknowledge_strays() = 0;
  // Whether any process has ever left this job or one nested in it.
  [[nodiscard]] virtual bool had_strays(GroupId group) = 0;
  // Slow.
  virtual Result<std::vector<Stray>> find_strays() = 0;

  // Slow.
  virtual Result<std::unique_ptr<UserWatch>> watch_users(const WatchedUsers& users) = 0;

  // On at first, and as an earlier agent left it. Sampling costs nothing while jobs sleep. A job that has
  // lived through any time with it off has no peaks and no memory integral.
  virtual Status set_peak_sampling(bool on) = 0;
  // Removes the pins and any mount. Without this call they outlive the process, and go on measuring.
  virtual void dismantle() = 0;
};

struct PinPlace {
  std::string instance;       // the pins go in /sys/fs/bpf/bridle-<instance>, if bpffs is mounted there
  std::string private_mount;  // or else in a bpffs that is mounted on this directory, which is made for it
};

// Takes over the pins of an earlier agent, if there are any. The error says why BPF cannot load on this host,
// and the remedy; nothing new is left behind.
Result<std::unique_ptr<Sampler>> open_bpf_sampler(const PinPlace& place);
// For an agent that is not going to use the BPF sampler.
void remove_bpf_pins(const PinPlace& place);

std::unique_ptr<Sampler> open_proc_sampler();

}  // namespace bridle
