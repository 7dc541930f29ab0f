#include "enforce/cgroup/members.h"

#include <sys/resource.h>

#include <algorithm>
#include <set>

#include "common/util/cgroup_files.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "common/util/process_stat.h"

namespace bridle::cgroup {
namespace {

// Each batch lists the whole job again, so it is as large as the agent's spare descriptors allow.
size_t pidfds_at_once() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<size_t>(files.rlim_cur / 16, 16, 16'384);
}

// A pid may pass to a stranger at any time, so each is pinned by a pidfd first and then found in the job
// again.
Result<size_t> signal_members(const Group& job, Reach reach, const std::vector<int>& signals,
                              const std::vector<pid_t>& spared) {
  const size_t batch = pidfds_at_once();
  std::set<pid_t> seen(spared.begin(), spared.end());
  size_t signalled = 0;
  std::vector<pid_t> members = processes(job, reach);
  while (true) {
    std::vector<std::pair<pid_t, Fd>> pinned;
    const size_t seen_before = seen.size();
    for (const pid_t pid : members) {
      if (pinned.size() == batch || !seen.insert(pid).second) {
        continue;
      }
      if (auto pidfd = open_pidfd(pid)) {
        pinned.emplace_back(pid, std::move(*pidfd));
      } else if (pidfd.error().code == EMFILE) {
        return Failure(pidfd.error());
      }
    }
    if (seen.size() == seen_before) {
      return signalled;
    }
    members = processes(job, reach);
    for (const auto& [pid, pidfd] : pinned) {
      bool reached = std::binary_search(members.begin(), members.end(), pid);
      for (const int signal : signals) {
        reached = reached && signal_process(pidfd.get(), signal);
      }
      signalled += reached ? 1 : 0;
    }
  }
}

}  // namespace

std::vector<pid_t> processes(const Group& job, Reach reach) {
  return cgroup_processes(std::string(reach == Reach::kOwnProcesses ? kLeaf : "."), job.fd());
}

int64_t load_of(const Group& job) {
  int64_t load = 0;
  for (const pid_t pid : processes(job, Reach::kNestedJobsToo)) {
    const std::string tasks = fmt::format("/proc/{}/task", pid);
    for (const std::string& thread : list_directories(tasks).value_or(std::vector<std::string>())) {
      const auto stat = ProcessStat::read(fmt::format("{}/{}/stat", tasks, thread));
      load += stat && (stat->state == 'R' || stat->state == 'D') ? 1 : 0;
    }
  }
  return load;
}

std::map<pid_t, ThreadTimes> thread_times(const Group& job) {
  constexpr size_t kMostThreads = 256;
  const auto time_in = [](std::string_view nanoseconds) {
    return Duration(to_number<int64_t>(nanoseconds).value_or(0) / 1000);
  };
  std::map<pid_t, ThreadTimes> threads;
  for (const pid_t pid : processes(job, Reach::kNestedJobsToo)) {
    const std::string tasks = fmt::format("/proc/{}/task", pid);
    for (const std::string& thread : list_directories(tasks).value_or(std::vector<std::string>())) {
      const std::string line = read_file(fmt::format("{}/{}/schedstat", tasks, thread)).value_or("");
      if (const auto words = split(line); words.size() >= 2) {
        threads[to_number<pid_t>(thread).value_or(0)] = {time_in(words[0]), time_in(words[1])};
      }
      if (threads.size() == kMostThreads) {
        return threads;
      }
    }
  }
  return threads;
}

bool is_populated(const Group& job) { return cgroup_reports(".", "populated", job.fd()); }

bool is_frozen(const Group& job) { return cgroup_reports(".", "frozen", job.fd()); }

Status move_process(const Layout& layout, pid_t pid, const Position& destination) {
  // Limits first, so that whatever counts as a member is under them.
  for (const auto& directory : layout.v1_directories(destination)) {
    TRY(write_control(directory + "/cgroup.procs", std::to_string(pid)));
  }
  return write_control(layout.directory(destination) + "/cgroup.procs", std::to_string(pid));
}

Status set_frozen(const Group& job, bool frozen) {
  return write_control("cgroup.freeze", frozen ? "1" : "0", job.fd());
}

Result<size_t> signal_all(const Group& job, Reach reach, const std::vector<int>& signals,
                          const std::vector<pid_t>& spared) {
  // From the moment of the write no member runs its own code, so there is no need to wait for the freeze.
  const bool was_frozen = trim(TRY(read_file("cgroup.freeze", job.fd()))) == "1";
  TRY(set_frozen(job, true));
  auto signalled = signal_members(job, reach, signals, spared);
  TRY(set_frozen(job, was_frozen));
  return signalled;
}

Status kill_all(const Group& job) { return write_control("cgroup.kill", "1", job.fd()); }

}  // namespace bridle::cgroup
