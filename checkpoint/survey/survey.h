#pragma once

#include <sys/stat.h>

#include "checkpoint/formats/formats.h"
#include "common/util/handles.h"

// What a job's processes hold, from /proc. It is exact only while CRIU has stopped them.
namespace bridle::checkpoint {

struct Holding {
  enum class Kind { kDescriptor, kMapping, kPlace };  // a place is the program, the root or the directory

  Kind kind = Kind::kDescriptor;
  std::string link;    // "/proc/12/fd/3"
  std::string target;  // "/home/ann/data", "socket:[345]"
  struct stat status {};
  bool reads = false;
  bool writes = false;
  bool shared = false;  // of a mapping
  std::string details;  // a descriptor's fdinfo

  // Its number, for one of that kind.
  [[nodiscard]] int descriptor() const;
  // The kernel makes up a name for a ring of asynchronous I/O.
  [[nodiscard]] bool has_path() const {
    return target.starts_with('/') && status.st_nlink > 0 && target != "/[aio] (deleted)";
  }
};

struct Member {
  PidPair pid;
  std::string name;
  std::string status;
  std::vector<Holding> holdings;

  [[nodiscard]] bool is_zombie() const;
  // A copy of one of its descriptors.
  [[nodiscard]] Fd borrow(int descriptor) const;
  // "python3 (pid 12)"
  [[nodiscard]] std::string title() const;
};

// The init first, and then all its descendants.
std::vector<Member> survey(pid_t init);

std::vector<PidPair> pids_of(const std::vector<Member>& members);

// About how large an image of them would be.
Bytes memory_of(const std::vector<Member>& members);

struct Mount {
  std::string point;
  std::string options;
  std::string type;
};

std::vector<Mount> mounts_in(std::string_view mountinfo);
std::vector<Mount> mounts_of(pid_t pid);

}  // namespace bridle::checkpoint
