#include "checkpoint/formats/paging_mark.h"

#include <sys/xattr.h>

#include <algorithm>
#include <array>

#include "common/util/cgroup_files.h"
#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

constexpr const char* kPagingAttribute = "trusted.bridle.paging";
constexpr size_t kLongestFault = 1024;

}  // namespace

Status set_paging_mark(const std::string& cgroup, std::string_view fault) {
  return setxattr(cgroup.c_str(), kPagingAttribute, fault.data(), std::min(fault.size(), kLongestFault), 0) ==
                 0
             ? Status()
             : fail_errno("cannot mark {}", cgroup);
}

void clear_paging_mark(const std::string& cgroup) { removexattr(cgroup.c_str(), kPagingAttribute); }

std::optional<std::string> paging_mark(const std::string& cgroup) {
  std::array<char, kLongestFault> fault{};
  const ssize_t size = getxattr(cgroup.c_str(), kPagingAttribute, fault.data(), fault.size());
  return size < 0 ? std::nullopt : std::optional(std::string(fault.data(), size));
}

bool has_pager(const std::string& follower_cgroup) {
  return !follower_cgroup.empty() && std::ranges::any_of(cgroup_processes(follower_cgroup), [](pid_t pid) {
    return trim(read_file(fmt::format("/proc/{}/comm", pid)).value_or("")) == kPagerName;
  });
}

}  // namespace bridle::checkpoint
