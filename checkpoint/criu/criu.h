#pragma once

#include <functional>

#include "checkpoint/formats/formats.h"
#include "common/util/handles.h"

namespace bridle::checkpoint {

struct InheritedFd {
  std::string key;
  int fd = -1;

  static void fields(auto& self, auto&& field) {
    field("key", self.key);
    field("fd", self.fd);
  }
};

// What differs between one request to CRIU and another.
struct CriuCall {
  enum class Kind { kDump = 1, kRestore = 2, kPreDump = 4 };

  Kind kind = Kind::kDump;
  std::string images;
  std::optional<pid_t> tree;
  std::optional<std::string> freeze_cgroup;
  std::optional<std::string> parent_images;  // relative to `images`
  bool tracks_memory = false;                // the kernel is to mark the pages that change from now on
  bool leave_running = false;
  bool is_lazy = false;  // a restore leaves some pages to a PageServer
  std::vector<std::string> external;
  std::vector<InheritedFd> inherited;
  // CRIU waits at each of its stages for this. An error makes it undo its work, and is the call's error.
  std::function<Status(std::string_view stage, pid_t tree)> at_stage;
  std::function<void()> meanwhile;  // a few times a second, and whenever `wake` is readable
  int wake = -1;
  int turn = -1;  // the file that restores lock, where they must take turns
};

// A running CRIU, spoken to by its RPC. It takes one dump or restore, after any number of pre-dumps. If we
// die, it gives up at its next stage.
class Criu {
 public:
  // For a restore: what it makes is in the cgroups that it is in itself, and gets descriptors from it.
  struct Placement {
    std::string cgroup;
    std::vector<std::string> v1_cgroups;
    std::vector<InheritedFd> inherited;
  };

  static Result<Criu> start(const Order& order, const Placement& placement = {});
  Criu(Criu&&) = default;
  Criu& operator=(Criu&&) = delete;
  ~Criu();

  Status call(const CriuCall& call);

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] const std::string& version() const { return version_; }
  // Whether the last call failed without CRIU having had the chance to clear up.
  [[nodiscard]] bool was_cut_short() const { return cut_short_; }
  [[nodiscard]] std::string log_path() const { return work_directory_ + "/criu.log"; }

 private:
  Criu() = default;
  Status greet(const std::string& program);
  Status converse(const CriuCall& call);
  [[nodiscard]] std::optional<std::string> first_complaint() const;

  pid_t pid_ = 0;
  Fd pidfd_;
  Fd socket_;
  std::string work_directory_;
  std::string version_;
  bool cut_short_ = false;
};

}  // namespace bridle::checkpoint
