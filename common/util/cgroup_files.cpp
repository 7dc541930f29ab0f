#include "common/util/cgroup_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/util/files.h"

namespace bridle {
namespace {

void collect_processes(const std::string& path, int directory, std::vector<pid_t>& into) {
  const std::string listing = read_file(path + "/cgroup.procs", directory).value_or("");
  for (const auto word : split(listing)) {
    // A process outside our PID namespace is listed as 0.
    if (const pid_t pid = to_number<pid_t>(word).value_or(0); pid > 0) {
      into.push_back(pid);
    }
  }
  for (const auto& child : list_directories(path, directory).value_or(std::vector<std::string>())) {
    collect_processes(fmt::format("{}/{}", path, child), directory, into);
  }
}

}  // namespace

bool is_within(std::string_view path, std::string_view ancestor) {
  return path.starts_with(ancestor) && (path.size() == ancestor.size() || path[ancestor.size()] == '/');
}

std::vector<pid_t> cgroup_processes(const std::string& path, int directory) {
  std::vector<pid_t> pids;
  collect_processes(path, directory, pids);
  std::sort(pids.begin(), pids.end());
  pids.erase(std::unique(pids.begin(), pids.end()), pids.end());
  return pids;
}

bool cgroup_reports(const std::string& path, std::string_view state, int directory) {
  return keyed_number(read_file(path + "/cgroup.events", directory).value_or(""), state) == 1;
}

}  // namespace bridle
