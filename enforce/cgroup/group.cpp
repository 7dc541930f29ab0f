#include "enforce/cgroup/group.h"

#include <sys/stat.h>

#include <algorithm>

#include "common/util/files.h"

namespace bridle::cgroup {
namespace {

// By hand, since on v2 libcgroup would also write cgroup.subtree_control of every ancestor, systemd's too.
Status make_directory(const std::string& path) {
  if (mkdir(path.c_str(), 0755) == 0) {
    return {};
  }
  if (errno != EEXIST) {
    return fail_errno("cannot make the cgroup {}", path);
  }
  // Whoever made it owns its limits.
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && status.st_uid == geteuid()
             ? Status()
             : fail("cannot make the cgroup {}: another user has made it already", path);
}

// A new v1 cpuset takes no process until it has CPUs and memory nodes.
Status fill_cpuset(const std::string& directory) {
  for (const std::string_view resource : {"cpus", "mems"}) {
    const std::string own = fmt::format("{}/cpuset.{}", directory, resource);
    if (trim(TRY(read_file(own))).empty()) {
      const auto above = TRY(read_file(fmt::format("{}/../cpuset.effective_{}", directory, resource)));
      TRY(write_control(own, above));
    }
  }
  return {};
}

Status make_directories(const Layout& layout, const Position& position) {
  TRY(make_directory(layout.directory(position)));
  for (const auto& directory : layout.v1_directories(position)) {
    TRY(make_directory(directory));
  }
  if (layout.on_v1(Controller::kCpuset)) {
    TRY(fill_cpuset(layout.directory(Controller::kCpuset, position.of(Controller::kCpuset))));
  }
  return {};
}

std::vector<Controller> v2_controllers(const std::string& directory,
                                       std::string_view file = "cgroup.controllers") {
  const std::string available = read_file(fmt::format("{}/{}", directory, file)).value_or("");
  std::vector<Controller> controllers;
  for (const auto word : split(available)) {
    if (const auto controller = from_word<Controller>(word)) {
      controllers.push_back(*controller);
    }
  }
  return controllers;
}

Status hand_down_controllers(const std::string& directory) {
  std::string changes;
  for (const auto controller : v2_controllers(directory)) {
    changes += fmt::format("+{} ", word_for(controller));
  }
  return changes.empty() ? Status() : write_control(directory + "/cgroup.subtree_control", changes);
}

Status remove_tree(const std::string& directory) {
  // A read-only hierarchy says EROFS even of a directory that is not there.
  if (rmdir(directory.c_str()) == 0 || errno == ENOENT || access(directory.c_str(), F_OK) != 0) {
    return {};
  }
  for (const auto& child : list_directories(directory).value_or(std::vector<std::string>())) {
    TRY(remove_tree(fmt::format("{}/{}", directory, child)));
  }
  if (rmdir(directory.c_str()) != 0 && errno != ENOENT) {
    return fail_errno("cannot remove the cgroup {}", directory);
  }
  return {};
}

}  // namespace

Group::Group(const Layout& layout, Position position, Fd directory, std::string_view controllers)
    : layout_(layout), position_(std::move(position)), fd_(std::move(directory)) {
  struct stat status {};
  fstat(fd_.get(), &status);
  id_ = status.st_ino;
  for (const auto controller : kControllers) {
    controllers_.set(static_cast<size_t>(controller), layout.on_v1(controller));
  }
  for (const auto controller : v2_controllers(layout.directory(position_), controllers)) {
    controllers_.set(static_cast<size_t>(controller));
  }
}

Result<std::shared_ptr<const Group>> Group::open(const Layout& layout, const Position& position) {
  Fd directory = TRY(open_file(layout.directory(position), O_RDONLY | O_DIRECTORY));
  return std::make_shared<const Group>(layout, position, std::move(directory));
}

Result<std::shared_ptr<const Group>> Group::visit(const Layout& layout, const Position& position) {
  Fd directory = TRY(open_file(layout.directory(position), O_RDONLY | O_DIRECTORY));
  return std::make_shared<const Group>(layout, position, std::move(directory), "cgroup.subtree_control");
}

Result<std::shared_ptr<const Group>> Group::make_plain(const Layout& layout, const Position& position) {
  TRY(make_directories(layout, position));
  return open(layout, position);
}

Result<std::shared_ptr<const Group>> Group::make_parent(const Layout& layout, const Position& position) {
  TRY(make_directories(layout, position));
  TRY(hand_down_controllers(layout.directory(position)));
  return open(layout, position);
}

Result<std::shared_ptr<const Group>> Group::make_job(const Layout& layout, const Position& position,
                                                     bool nested) {
  if (nested) {
    TRY(hand_down_controllers(layout.directory(position.parent())));
  }
  TRY(make_directories(layout, position));
  auto group = TRY(open(layout, position));
  if (group->has(Controller::kMemory) && !layout.on_v1(Controller::kMemory)) {
    // The leaf gets its own counters, which tell this job's out-of-memory kills from those of nested jobs.
    TRY(write_control("cgroup.subtree_control", "+memory", group->fd()));
    TRY(write_control("memory.oom.group", "1", group->fd()));
  }
  TRY(make_directory(layout.directory(group->leaf())));
  return group;
}

Position Group::leaf() const {
  Position leaf = position_.child(kLeaf);
  for (const auto controller : kControllers) {
    if (layout_.on_v1(controller)) {
      leaf.controlled.at(static_cast<size_t>(controller)) = position_.of(controller);
    }
  }
  return leaf;
}

Result<std::string> Group::read(Controller controller, std::string_view file) const {
  return read_file(fmt::format("{}/{}", directory(controller), file));
}

Status take_over_scope(const Layout& layout, const Position& scope, pid_t keeper) {
  const std::string directory = layout.directory(scope);
  TRY(make_directory(directory + "/keeper"));
  TRY(write_control(directory + "/keeper/cgroup.procs", std::to_string(keeper)));
  return hand_down_controllers(directory);
}

Status remove(const Layout& layout, const Position& position) {
  // The cgroup2 directory goes last: while it exists, the rest can be found and emptied.
  Status all;
  for (const auto& directory : layout.v1_directories(position)) {
    const Status removed = remove_tree(directory);
    all = all ? removed : all;
  }
  return all ? remove_tree(layout.directory(position)) : all;
}

bool only_root_controls(const std::string& mount, std::string path) {
  for (;; path = parent_path(path)) {
    struct stat status {};
    if (stat((mount + path).c_str(), &status) != 0 || status.st_uid != 0 || (status.st_mode & S_IWOTH) != 0 ||
        ((status.st_mode & S_IWGRP) != 0 && status.st_gid != 0)) {
      return false;
    }
    if (path.empty()) {
      return true;
    }
  }
}

}  // namespace bridle::cgroup
