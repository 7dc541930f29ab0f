#include "agent/core/processes.h"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <filesystem>

#include "agent/core/namespaces.h"
#include "common/util/affinity.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "common/util/process_stat.h"

namespace bridle::agent {
namespace {

constexpr uint64_t kKernelThreadFlag = 0x00200000;

std::string proc_path(pid_t pid, std::string_view file) { return fmt::format("/proc/{}/{}", pid, file); }

template <typename Id>
std::vector<Id> ids_in(std::string_view status, std::string_view key) {
  std::vector<Id> ids;
  for (const auto word : split(keyed_text(status, key).value_or(""))) {
    ids.push_back(to_number<Id>(word).value_or(static_cast<Id>(-1)));
  }
  return ids;
}

uint64_t number_in(std::string_view status, std::string_view key, int base) {
  return to_number(keyed_text(status, key).value_or(""), base).value_or(0);
}

// From /proc, since prlimit would need CAP_SYS_RESOURCE. After a heading, line N is resource N.
Result<std::vector<Rlimit>> rlimits_of(pid_t pid) {
  constexpr size_t kNameWidth = 26;
  const std::string table = TRY(read_file(proc_path(pid, "limits")));
  const auto lines = split(table, "\n");
  std::vector<Rlimit> limits;
  for (size_t line = 1; line < lines.size(); ++line) {
    const auto words = split(lines[line].substr(kNameWidth));
    limits.push_back({.resource = static_cast<int>(line - 1),
                      .soft = to_number<int64_t>(words.at(0)).value_or(kUnlimitedCount),
                      .hard = to_number<int64_t>(words.at(1)).value_or(kUnlimitedCount)});
  }
  return limits;
}

bool has_security_label(pid_t pid) {
  const std::string label = read_file(proc_path(pid, "attr/current")).value_or("unconfined");
  return label.find("unconfined") == std::string::npos &&
         label != read_file("/proc/self/attr/current").value_or("");
}

}  // namespace

Result<ProcessFacts> facts_of(pid_t pid) {
  const ProcessStat stat = TRY(ProcessStat::of(pid));
  return ProcessFacts{.ref = {.pid = pid, .start_ticks = stat.number(ProcessStat::kStartTicks)},
                      .parent = static_cast<pid_t>(stat.number(ProcessStat::kParent)),
                      .name = stat.name,
                      .state = stat.state,
                      .kernel_thread = (stat.number(ProcessStat::kFlags) & kKernelThreadFlag) != 0};
}

Result<ProcessOwner> owner_of(pid_t pid) {
  const std::string status = TRY(read_file(proc_path(pid, "status")));
  const auto uids = ids_in<uid_t>(status, "Uid:");
  const bool agree = std::count(uids.begin(), uids.end(), uids.at(0)) == std::ssize(uids);
  return ProcessOwner{
      .effective = {uids.at(1), ids_in<gid_t>(status, "Gid:").at(1), ids_in<gid_t>(status, "Groups:")},
      .sole_uid = agree ? std::optional(uids[0]) : std::nullopt};
}

Fd reopen(const ProcessRef& process) {
  auto pidfd = open_pidfd(process.pid);
  const auto facts = facts_of(process.pid);
  return pidfd && facts && facts->ref == process ? std::move(*pidfd) : Fd();
}

Result<Surroundings> surroundings_of(pid_t pid) {
  const std::string status = TRY(read_file(proc_path(pid, "status")));
  Surroundings caller;
  caller.rlimits = TRY(rlimits_of(pid));
  caller.nice = getpriority(PRIO_PROCESS, pid);
  const int policy = sched_getscheduler(pid);
  caller.scheduling_policy = policy == SCHED_BATCH || policy == SCHED_IDLE ? policy : SCHED_OTHER;
  caller.umask = static_cast<mode_t>(number_in(status, "Umask:", 8));
  caller.oom_score_adj = to_number<int>(trim(TRY(read_file(proc_path(pid, "oom_score_adj"))))).value_or(0);
  caller.capability_bound = number_in(status, "CapBnd:", 16);
  caller.affinity = affinity_of(pid);
  return caller;
}

Result<std::optional<std::string>> confinement_of(pid_t pid) {
  const std::string theirs = TRY(read_file(proc_path(pid, "status")));
  const std::string ours = TRY(read_file("/proc/self/status"));
  const auto exceeds_ours = [&](std::string_view key) {
    return number_in(theirs, key, 10) > number_in(ours, key, 10);
  };
  if (exceeds_ours("Seccomp:") || exceeds_ours("Seccomp_filters:")) {
    return "a seccomp filter";
  }
  if (exceeds_ours("NoNewPrivs:")) {
    return "no_new_privs";
  }
  if (std::error_code error; std::filesystem::read_symlink(proc_path(pid, "root"), error) != "/") {
    return "a chroot";
  }
  for (const char* kind : {"user", "pid"}) {
    if (namespace_inode(pid, kind) != namespace_inode(getpid(), kind)) {
      return fmt::format("a {} namespace", kind);
    }
  }
  // A root job would get every capability in its bound.
  if (ids_in<uid_t>(theirs, "Uid:").at(1) == 0 &&
      number_in(theirs, "CapPrm:", 16) != number_in(theirs, "CapBnd:", 16)) {
    return "dropped capabilities";
  }
  return has_security_label(pid) ? std::optional<std::string>("a security module's profile") : std::nullopt;
}

}  // namespace bridle::agent
