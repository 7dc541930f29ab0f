#include "agent/launch/inspect.h"

#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "common/base/affinity.h"
#include "common/base/files.h"
#include "common/base/pidfd.h"

namespace bridle {
namespace {

constexpr uint64_t kKernelThreadFlag = 0x00200000;
constexpr size_t kLargestNameEntry = size_t{16} << 20;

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

template <typename Entry, typename Id>
std::optional<std::string> name_of(Id id, int (*look_up)(Id, Entry*, char*, size_t, Entry**),
                                   char* Entry::*name) {
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> buffer(4096);
  while (look_up(id, &entry, buffer.data(), buffer.size(), &found) == ERANGE &&
         buffer.size() < kLargestNameEntry) {
    buffer.resize(buffer.size() * 4);
  }
  return found != nullptr ? std::optional<std::string>(entry.*name) : std::nullopt;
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

std::optional<uint64_t> namespace_inode(pid_t pid, std::string_view kind) {
  struct stat status {};
  return stat(proc_path(pid, fmt::format("ns/{}", kind)).c_str(), &status) == 0 ? std::optional(status.st_ino)
                                                                                : std::nullopt;
}

Result<OpenNamespace> open_namespace(pid_t pid, const std::string& kind) {
  Fd fd = TRY(open_file(proc_path(pid, "ns/" + kind), O_RDONLY));
  struct stat status {};
  fstat(fd.get(), &status);
  const bool own = namespace_inode(getpid(), kind) == status.st_ino;
  return OpenNamespace{.ref = {kind, status.st_ino}, .fd = own ? Fd() : std::move(fd)};
}

bool has_security_label(pid_t pid) {
  const std::string label = read_file(proc_path(pid, "attr/current")).value_or("unconfined");
  return label.find("unconfined") == std::string::npos &&
         label != read_file("/proc/self/attr/current").value_or("");
}

}  // namespace

Result<ProcessFacts> facts_of(pid_t pid) {
  const std::string stat = TRY(read_file(proc_path(pid, "stat")));
  // The name may hold anything, brackets too. The third field follows it.
  const size_t name_start = stat.find('(') + 1;
  const size_t name_end = stat.rfind(')');
  const auto fields = split(std::string_view(stat).substr(name_end + 1));
  const auto field = [&](size_t number) { return to_number<int64_t>(fields.at(number - 3)).value_or(0); };
  return ProcessFacts{.ref = {.pid = pid, .start_ticks = field(22)},
                      .parent = static_cast<pid_t>(field(4)),
                      .name = stat.substr(name_start, name_end - name_start),
                      .state = fields.at(0).front(),
                      .kernel_thread = (field(9) & kKernelThreadFlag) != 0};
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

Identity identity_of(const Credentials& credentials) {
  Identity identity{.uid = credentials.uid};
  identity.user =
      name_of(credentials.uid, getpwuid_r, &passwd::pw_name).value_or(std::to_string(credentials.uid));
  std::vector<gid_t> gids = credentials.groups;
  gids.push_back(credentials.gid);
  for (const gid_t gid : gids) {
    identity.groups.push_back(name_of(gid, getgrgid_r, &group::gr_name).value_or(std::to_string(gid)));
  }
  return identity;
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

Result<Namespaces> namespaces_of(pid_t pid) {
  std::vector<OpenNamespace> spaces;
  for (const char* kind : {"cgroup", "ipc", "net", "uts", "mnt"}) {
    spaces.push_back(TRY(open_namespace(pid, kind)));
  }
  return std::make_shared<const std::vector<OpenNamespace>>(std::move(spaces));
}

Result<Namespaces> find_namespaces(const std::vector<NamespaceRef>& wanted, std::optional<pid_t> member) {
  std::vector<OpenNamespace> spaces;
  for (const auto& ref : wanted) {
    const size_t before = spaces.size();
    for (const pid_t pid : {getpid(), 1, member.value_or(1)}) {
      if (auto space = open_namespace(pid, ref.kind); space && space->ref.inode == ref.inode) {
        spaces.push_back(std::move(*space));
        break;
      }
    }
    if (spaces.size() == before) {
      return fail("its caller's {} namespace has gone", ref.kind);
    }
  }
  return std::make_shared<const std::vector<OpenNamespace>>(std::move(spaces));
}

}  // namespace bridle
