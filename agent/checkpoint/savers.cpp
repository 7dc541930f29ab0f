#include "agent/checkpoint/savers.h"

#include <algorithm>
#include <array>
#include <set>

#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "common/util/text.h"
#include "enforce/cgroup/members.h"

namespace bridle::agent {
namespace {

// The ranks get the signal from us. Their launcher would repeat it, or turn SIGTSTP into SIGSTOP.
bool is_launcher(pid_t pid) {
  constexpr std::array<std::string_view, 8> kPrefixes{"mpirun",  "mpiexec", "orterun", "orted",
                                                      "prterun", "prted",   "hydra_",  "srun"};
  const std::string name = read_file(fmt::format("/proc/{}/comm", pid)).value_or("");
  if (name == "bridle\n" || name == "bridle-step\n") {
    const std::string line = read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("");
    const auto words = split(line, std::string_view("\0", 1));
    return words.size() < 2 || words[1] != "run";
  }
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

// One that has blocked it may be waiting for it.
bool saves_on(pid_t pid, int signal) {
  const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  const auto has_bit = [&](std::string_view mask) {
    return (to_number(trim(keyed_text(status, mask).value_or("")), 16).value_or(0) >> (signal - 1) & 1) != 0;
  };
  return (has_bit("SigCgt:") || has_bit("SigBlk:")) && !is_launcher(pid);
}

std::set<pid_t> members_of(const Savers& savers) {
  std::set<pid_t> members;
  for (const auto& group : savers.groups) {
    std::ranges::copy(cgroup::processes(*group, cgroup::Reach::kOwnProcesses),
                      std::inserter(members, members.end()));
  }
  return members;
}

}  // namespace

Savers savers_of(const Core& core, const Job& job) {
  Savers savers{.leader = is_spread(job) ? std::nullopt : job.record.pid, .groups = {job.group}};
  for (const JobPtr& nested : core.jobs.nested_in(job)) {
    if (is_step(*nested) && !nested->runtime.origin.is_login && nested->group) {
      savers.groups.push_back(nested->group);
    }
  }
  return savers;
}

bool signal_savers(const Savers& savers, int signal) {
  const bool is_for_leader = savers.leader && saves_on(*savers.leader, signal);
  bool sent = false;
  for (const pid_t pid : is_for_leader ? std::set{*savers.leader} : members_of(savers)) {
    const auto process = open_pidfd(pid);
    if (process && saves_on(pid, signal) && members_of(savers).contains(pid)) {
      sent |= signal_process(process->get(), signal).has_value();
    }
  }
  return sent;
}

}  // namespace bridle::agent
