#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/util/fields.h"
#include "common/util/result.h"
#include "common/util/words.h"

namespace bridle::cgroup {

enum class Controller { kMemory, kCpu, kCpuset, kPids, kIo };
BRIDLE_WORDS(Controller, "memory", "cpu", "cpuset", "pids", "io");
constexpr std::array kControllers = {Controller::kMemory, Controller::kCpu, Controller::kCpuset,
                                     Controller::kPids, Controller::kIo};

// One place in every hierarchy. A path is relative to its mount, and is "" at the top or else starts with
// "/".
struct Position {
  std::string unified;
  std::vector<std::string> controlled;  // in the order of kControllers; the same as `unified` for one on v2

  [[nodiscard]] const std::string& of(Controller controller) const {
    return controlled.at(static_cast<size_t>(controller));
  }
  [[nodiscard]] Position child(std::string_view name) const;
  [[nodiscard]] Position parent() const;

  bool operator==(const Position&) const = default;
  BRIDLE_FIELDS(unified, controlled);
};

std::string parent_path(const std::string& path);

// Which hierarchy has each controller on this host, and where they are mounted.
class Layout {
 public:
  // Also initialises libcgroup, so call it once.
  static Result<Layout> discover();

  [[nodiscard]] bool is_hybrid() const;
  [[nodiscard]] bool on_v1(Controller controller) const { return mount_of(controller).v1; }
  // As the kernel and libcgroup know it in its hierarchy: io is blkio on v1.
  [[nodiscard]] std::string name_of(Controller controller) const;
  [[nodiscard]] std::string directory(const Position& position) const {
    return unified_.point + position.unified;
  }
  [[nodiscard]] std::string directory(Controller controller, const std::string& path) const {
    return mount_of(controller).point + path;
  }
  // Each once, though controllers may share a hierarchy.
  [[nodiscard]] std::vector<std::string> v1_directories(const Position& position) const;
  // Can stall, like any look at another process.
  [[nodiscard]] Result<Position> position_of(pid_t pid) const;

 private:
  struct Mount {
    std::string point;
    std::string root;  // the cgroup that is mounted: in a container, not always the top
    bool v1 = false;
  };

  [[nodiscard]] const Mount& mount_of(Controller controller) const {
    return mounts_.at(static_cast<size_t>(controller));
  }

  Mount unified_;
  std::array<Mount, kControllers.size()> mounts_;
};

}  // namespace bridle::cgroup
