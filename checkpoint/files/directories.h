// What the job's directories held at a save. That tells a file that the job has made since from one that it
// has overwritten, and finds one that it has renamed. All of this acts with the caller's present rights.
#pragma once

#include <map>
#include <set>

#include "checkpoint/formats/formats.h"
#include "checkpoint/images/file_state.h"

namespace bridle::checkpoint {

// In a place that another node does not share, or that a reboot empties.
bool is_node_local(const Order& order, const std::string& path);
// The job's working directory, with no link in its path.
std::string own_directory(const Order& order);
// /tmp itself, and the like.
bool is_everyones(const std::string& directory);

class Directories {
 public:
  // Lists those, the job's own and what is just beneath it, and whatever has been made beneath them since the
  // job began.
  static Directories list(const Order& order, std::set<std::string> paths);
  explicit Directories(std::span<const JobDirectory> listed);

  [[nodiscard]] const std::map<std::string, JobDirectory>& all() const { return listings_; }
  [[nodiscard]] const DirectoryEntry* entry(const std::string& path) const;
  // Nothing if that is unknown.
  [[nodiscard]] std::optional<bool> had(const std::string& path) const;
  [[nodiscard]] std::optional<mode_t> mode_of(const std::string& directory) const;
  // These two only after `list`.
  [[nodiscard]] std::vector<std::string> names_of(int64_t inode) const;
  [[nodiscard]] std::vector<std::string> names_of(const FileState& file) const;

 private:
  Directories() = default;
  // Returns its subdirectories.
  std::vector<std::string> add(const std::string& directory);

  std::map<std::string, JobDirectory> listings_;
  std::multimap<int64_t, std::string> paths_by_inode_;
};

}  // namespace bridle::checkpoint
