#include "agent/core/namespaces.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/util/files.h"

namespace bridle::agent {
namespace {

Result<OpenNamespace> open_namespace(pid_t pid, const std::string& kind) {
  Fd fd = TRY(open_file(fmt::format("/proc/{}/ns/{}", pid, kind), O_RDONLY));
  struct stat status {};
  fstat(fd.get(), &status);
  const bool own = namespace_inode(getpid(), kind) == status.st_ino;
  return OpenNamespace{.ref = {kind, status.st_ino}, .fd = own ? Fd() : std::move(fd)};
}

}  // namespace

std::optional<uint64_t> namespace_inode(pid_t pid, std::string_view kind) {
  struct stat status {};
  return stat(fmt::format("/proc/{}/ns/{}", pid, kind).c_str(), &status) == 0 ? std::optional(status.st_ino)
                                                                              : std::nullopt;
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

std::vector<NamespaceRef> refs_of(const Namespaces& namespaces) {
  std::vector<NamespaceRef> refs;
  for (const auto& space : *namespaces) {
    refs.push_back(space.ref);
  }
  return refs;
}

}  // namespace bridle::agent
