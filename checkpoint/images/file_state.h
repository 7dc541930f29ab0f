// What rollback needs to know of a file, and the ways in which it opens one. All with the caller's present
// rights.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <optional>
#include <string>

#include "common/util/handles.h"
#include "common/util/result.h"
#include "common/util/units.h"

namespace bridle::checkpoint {

using FileIdentity = std::pair<int64_t, int64_t>;

struct FileState {
  int64_t inode = 0;
  int64_t born_nsec = 0;  // 0 where the file system does not say
  int64_t modified_nsec = 0;
  int64_t size = 0;
  mode_t mode = 0;
  uid_t uid = 0;
  int64_t links = 0;
  int64_t generation = 0;  // tells it from other files that have had its inode number

  [[nodiscard]] FileIdentity identity() const { return {inode, generation}; }

  [[nodiscard]] bool is_file() const { return S_ISREG(mode); }
  [[nodiscard]] bool is_same_file(const FileState& other) const { return identity() == other.identity(); }
};

inline int64_t nanoseconds_of(Time time) { return std::chrono::nanoseconds(time.time_since_epoch()).count(); }

// Of a link itself. With "" it is of the descriptor.
std::optional<FileState> state_of(const std::string& path, int descriptor = AT_FDCWD);

// The kernel's lasting name for it, as bytes, or "".
std::string handle_of(const std::string& path, int descriptor = AT_FDCWD);

Result<Fd> open_without_links(const std::string& path, int flags, mode_t mode = 0);
// By reflink where the file system can.
Status copy_range(int from, int64_t from_offset, int to, int64_t to_offset, int64_t size);

std::string parent_of(const std::string& path);
std::string name_in(const std::string& path);
std::string path_in(const std::string& directory, std::string_view name);

}  // namespace bridle::checkpoint
