#pragma once

#include <bitset>
#include <memory>
#include <string>

#include "common/util/handles.h"
#include "common/util/result.h"
#include "enforce/cgroup/layout.h"

namespace bridle::cgroup {

// On cgroup2 a job's processes live in this child of its directory, so that nested jobs can be its siblings.
constexpr std::string_view kLeaf = "main";

// A cgroup that Bridle made: a directory on cgroup2, and one in each v1 hierarchy. It does not change once
// opened, so threads may share it.
class Group {
 public:
  // A parent cgroup holds jobs, and no process of its own.
  static Result<std::shared_ptr<const Group>> make_parent(const Layout& layout, const Position& position);
  // `position` is in a parent cgroup or in another job.
  static Result<std::shared_ptr<const Group>> make_job(const Layout& layout, const Position& position,
                                                       bool nested);
  // For processes that are no job.
  static Result<std::shared_ptr<const Group>> make_plain(const Layout& layout, const Position& position);
  static Result<std::shared_ptr<const Group>> open(const Layout& layout, const Position& position);

  // Another manager's, as a place for a job. It has only the controllers that it hands down.
  static Result<std::shared_ptr<const Group>> visit(const Layout& layout, const Position& position);

  Group(const Layout& layout, Position position, Fd directory,
        std::string_view controllers = "cgroup.controllers");

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] const Position& position() const { return position_; }
  // Where a job's processes are.
  [[nodiscard]] Position leaf() const;
  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] bool has(Controller controller) const {
    return controllers_.test(static_cast<size_t>(controller));
  }
  [[nodiscard]] std::string directory(Controller controller) const {
    return layout_.directory(controller, position_.of(controller));
  }
  [[nodiscard]] Result<std::string> read(Controller controller, std::string_view file) const;

 private:
  const Layout& layout_;
  Position position_;
  Fd fd_;
  uint64_t id_ = 0;
  std::bitset<kControllers.size()> controllers_;
};

// Prepares a scope that systemd has delegated to us: moves its one process aside, so that the scope can hand
// its controllers down.
Status take_over_scope(const Layout& layout, const Position& scope, pid_t keeper);

// Removes the directories and all beneath them. Those that are gone already are no error; those with
// processes are.
Status remove(const Layout& layout, const Position& position);

// Whether no user could have made, named or changed the cgroup at `path` in a mount, or any above it.
bool only_root_controls(const std::string& mount, std::string path);

}  // namespace bridle::cgroup
