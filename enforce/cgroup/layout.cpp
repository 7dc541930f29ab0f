#include "enforce/cgroup/layout.h"

#include <libcgroup.h>

#include <algorithm>
#include <cstdlib>

#include "common/util/cgroup_files.h"
#include "common/util/files.h"

namespace bridle::cgroup {
namespace {

struct MountLine {
  std::string root;
  std::string point;
  std::string type;
};

std::string without_final_slash(std::string_view path) { return std::string(path == "/" ? "" : path); }

// The latest first, since a mount hides earlier ones on the same point.
Result<std::vector<MountLine>> cgroup_mounts() {
  const std::string table = TRY(read_file("/proc/self/mountinfo"));
  std::vector<MountLine> mounts;
  for (const auto line : split(table, "\n")) {
    const auto words = split(line, " ");
    const auto dash = std::find(words.begin(), words.end(), "-");
    if (words.end() - dash > 1 && dash[1].starts_with("cgroup")) {
      mounts.push_back({without_final_slash(words[3]), std::string(words[4]), std::string(dash[1])});
    }
  }
  std::reverse(mounts.begin(), mounts.end());
  return mounts;
}

std::string v1_name(Controller controller) {
  return std::string(controller == Controller::kIo ? "blkio" : word_for(controller));
}

std::optional<std::string> mount_point_of(const std::string& controller) {
  char* found = nullptr;
  if (cgroup_get_subsys_mount_point(controller.c_str(), &found) != 0) {
    return std::nullopt;
  }
  return Handle<char, std::free>(found).get();
}

// From the lines of /proc/PID/cgroup, "ID:CONTROLLERS:PATH". The cgroup2 line has no controllers.
std::optional<std::string_view> membership(std::string_view table, std::string_view controller) {
  for (const auto line : split(table, "\n")) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    const auto names = split(line.substr(first + 1, second - first - 1), ",");
    if (controller.empty() ? names.empty() : std::count(names.begin(), names.end(), controller) > 0) {
      return line.substr(second + 1);
    }
  }
  return std::nullopt;
}

Result<std::string> path_in_mount(std::optional<std::string_view> path, std::string_view root, pid_t pid) {
  if (!path || !is_within(*path, root) || is_within(*path, "/..")) {
    return fail("process {} is in a cgroup that the agent cannot see; use an agent in the same container",
                pid);
  }
  return without_final_slash(path->substr(root.size()));
}

}  // namespace

std::string parent_path(const std::string& path) { return path.substr(0, path.rfind('/')); }

Position Position::child(std::string_view name) const {
  Position below = *this;
  below.unified.append("/").append(name);
  for (auto& path : below.controlled) {
    path.append("/").append(name);
  }
  return below;
}

Position Position::parent() const {
  Position above{.unified = parent_path(unified)};
  for (const auto& path : controlled) {
    above.controlled.push_back(parent_path(path));
  }
  return above;
}

Result<Layout> Layout::discover() {
  const auto mounts = TRY(cgroup_mounts());
  const auto unified =
      std::find_if(mounts.rbegin(), mounts.rend(), [](auto& line) { return line.type == "cgroup2"; });
  if (unified == mounts.rend()) {
    return fail(
        "this host has no cgroup2 hierarchy, which Bridle needs to hold a job together; mount one with "
        "`mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified`");
  }
  // libcgroup logs to standard output. It fails where no controller is mounted, and then finds none.
  cgroup_set_logger([](void* /*data*/, int /*level*/, const char* /*format*/, va_list /*arguments*/) {}, -1,
                    nullptr);
  cgroup_init();

  Layout layout;
  layout.unified_ = {.point = unified->point, .root = unified->root};
  for (const auto controller : kControllers) {
    const auto point = mount_point_of(v1_name(controller));
    const auto line = std::find_if(mounts.begin(), mounts.end(), [&](auto& mount) {
      return mount.type == "cgroup" && mount.point == point;
    });
    layout.mounts_.at(static_cast<size_t>(controller)) =
        line == mounts.end() ? layout.unified_ : Mount{.point = line->point, .root = line->root, .v1 = true};
  }
  return layout;
}

bool Layout::is_hybrid() const {
  return std::any_of(mounts_.begin(), mounts_.end(), [](const Mount& mount) { return mount.v1; });
}

std::string Layout::name_of(Controller controller) const {
  return on_v1(controller) ? v1_name(controller) : std::string(word_for(controller));
}

std::vector<std::string> Layout::v1_directories(const Position& position) const {
  std::vector<std::string> directories;
  for (const auto controller : kControllers) {
    std::string path = directory(controller, position.of(controller));
    if (on_v1(controller) && std::count(directories.begin(), directories.end(), path) == 0) {
      directories.push_back(std::move(path));
    }
  }
  return directories;
}

Result<Position> Layout::position_of(pid_t pid) const {
  const std::string table = TRY(read_file(fmt::format("/proc/{}/cgroup", pid)));
  Position position;
  position.unified = TRY(path_in_mount(membership(table, ""), unified_.root, pid));
  for (const auto controller : kControllers) {
    const auto path = membership(table, on_v1(controller) ? v1_name(controller) : "");
    position.controlled.push_back(TRY(path_in_mount(path, mount_of(controller).root, pid)));
  }
  return position;
}

}  // namespace bridle::cgroup
