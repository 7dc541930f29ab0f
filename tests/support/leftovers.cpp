#include "tests/support/leftovers.h"

#include <algorithm>
#include <filesystem>

#include "common/util/files.h"
#include "tests/support/waiting.h"

namespace bridle::test {
namespace {

namespace fs = std::filesystem;

// Other programs' cgroups come and go during the walk, so one that cannot be listed is empty.
void collect_cgroups(const std::string& directory, const std::string& prefix, bool inside,
                     std::vector<std::string>& found) {
  for (const std::string& name : list_directories(directory).value_or(std::vector<std::string>{})) {
    collect_cgroups(fs::path(directory) / name, prefix, inside || name.starts_with(prefix), found);
  }
  if (inside) {
    found.push_back(directory);
  }
}

bool links_beneath(const fs::path& link, const std::string& directory) {
  std::error_code gone;
  return fs::read_symlink(link, gone).string().starts_with(directory + "/");
}

std::string pins_of(const std::string& instance) { return "/sys/fs/bpf/bridle-" + instance; }

}  // namespace

std::vector<std::string> cgroups_named(const std::string& prefix) {
  std::vector<std::string> found;
  collect_cgroups("/sys/fs/cgroup", prefix, false, found);
  return found;
}

std::vector<std::string> mounts_beneath(const std::string& directory) {
  std::vector<std::string> found;
  const std::string table = read_file("/proc/self/mounts").value_or("");
  for (const std::string_view line : split(table, "\n")) {
    if (const std::string_view point = split(line).at(1); point.starts_with(directory + "/")) {
      found.emplace(found.begin(), point);
    }
  }
  return found;
}

std::vector<pid_t> processes_in(const std::string& directory) {
  std::vector<pid_t> found;
  for (const std::string& name : list_directories("/proc").value_or(std::vector<std::string>{})) {
    const auto pid = to_number<pid_t>(name);
    const fs::path process = "/proc/" + name;
    if (pid && *pid != getpid() &&
        (links_beneath(process / "exe", directory) || links_beneath(process / "cwd", directory))) {
      found.push_back(*pid);
    }
  }
  return found;
}

std::vector<std::string> kernel_leftovers(const std::string& instance, const std::string& state) {
  std::vector<std::string> found = cgroups_named("bridle-" + instance);
  std::ranges::copy(mounts_beneath(state), std::back_inserter(found));
  if (fs::exists(pins_of(instance))) {
    found.push_back(pins_of(instance));
  }
  return found;
}

void remove_kernel_leftovers(const std::string& instance) {
  std::error_code ignored;
  fs::remove_all(pins_of(instance), ignored);
  std::ignore = eventually([&] {
    const std::vector<std::string> cgroups = cgroups_named("bridle-" + instance);
    for (const std::string& cgroup : cgroups) {
      std::ignore = write_control(cgroup + "/cgroup.kill", "1");
      rmdir(cgroup.c_str());
    }
    return cgroups.empty();
  });
}

}  // namespace bridle::test
