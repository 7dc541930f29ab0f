#include "checkpoint/files/directories.h"

#include <dirent.h>

#include <algorithm>
#include <deque>
#include <filesystem>

#include "common/util/cgroup_files.h"

namespace bridle::checkpoint {
namespace {

// The job is stopped meanwhile.
constexpr size_t kMostListedNames = 400'000;
constexpr size_t kMostOlderSubdirectories = 100;

constexpr auto kEveryones = std::to_array<std::string_view>({"/tmp", "/var/tmp", "/dev/shm"});

DirectoryEntry entry_for(const dirent& found, const std::string& path) {
  DirectoryEntry entry{name_in(path), static_cast<int64_t>(found.d_ino), DTTOIF(found.d_type)};
  if (found.d_type == DT_UNKNOWN) {
    entry.kind = state_of(path).value_or(FileState()).mode & S_IFMT;
  }
  if (std::error_code ignored; S_ISLNK(entry.kind)) {
    entry.target = std::filesystem::read_symlink(path, ignored);
  }
  return entry;
}

std::vector<std::string> node_local_places(const Order& order) {
  std::vector<std::string> places(kEveryones.begin(), kEveryones.end());
  if (order.scratch) {
    places.push_back(*order.scratch);
  }
  return places;
}

}  // namespace

bool is_node_local(const Order& order, const std::string& path) {
  return std::ranges::any_of(node_local_places(order),
                             [&](const std::string& place) { return is_within(path, place); });
}

std::string own_directory(const Order& order) {
  std::error_code ignored;
  return order.job.directory ? std::filesystem::weakly_canonical(*order.job.directory, ignored).native() : "";
}

bool is_everyones(const std::string& directory) { return std::ranges::count(kEveryones, directory) > 0; }

Directories Directories::list(const Order& order, std::set<std::string> paths) {
  std::ranges::copy(node_local_places(order), std::inserter(paths, paths.end()));
  std::deque<std::string> waiting(paths.begin(), paths.end());
  const std::string own = own_directory(order);
  waiting.push_front(own);
  const int64_t began = nanoseconds_of(order.job.submitted_at - std::chrono::seconds(1));
  const std::string images = fmt::format("bridle-{}", order.owner.uid);
  Directories directories;
  for (size_t older = 0; !waiting.empty(); waiting.pop_front()) {
    const std::string directory = waiting.front();
    for (std::string& below : directories.add(directory)) {
      // Its owner's other work has directories there too.
      if (is_everyones(parent_of(directory)) && !paths.contains(directory) && directory != own) {
        break;
      }
      const FileState state = state_of(below).value_or(FileState());
      const bool is_new = (state.born_nsec > 0 ? state.born_nsec : state.modified_nsec) >= began;
      if (state.uid == order.owner.uid && name_in(below) != kSetAsideDirectory && name_in(below) != images &&
          (is_new || (directory == own && older++ < kMostOlderSubdirectories))) {
        waiting.push_back(std::move(below));
      }
    }
  }
  return directories;
}

std::vector<std::string> Directories::add(const std::string& directory) {
  const auto state = directory.empty() || listings_.contains(directory) ? std::nullopt : state_of(directory);
  if (!state || !S_ISDIR(state->mode)) {
    return {};
  }
  JobDirectory& listing = listings_[directory] = {.path = directory, .mode = state->mode & ALLPERMS};
  const Handle<DIR, closedir> stream(opendir(directory.c_str()));
  const auto has_room = [&] { return stream && paths_by_inode_.size() < kMostListedNames; };
  std::vector<std::string> subdirectories;
  while (const dirent* found = has_room() ? readdir(stream.get()) : nullptr) {
    const std::string_view name = static_cast<const char*>(found->d_name);
    if (name == "." || name == "..") {
      continue;
    }
    const std::string& path = paths_by_inode_.emplace(found->d_ino, path_in(directory, name))->second;
    if (S_ISDIR(listing.entries.emplace_back(entry_for(*found, path)).kind)) {
      subdirectories.push_back(path);
    }
  }
  listing.is_whole = has_room();
  listing.entries.resize(listing.is_whole ? listing.entries.size() : 0);
  std::ranges::sort(listing.entries, {}, &DirectoryEntry::name);
  return subdirectories;
}

Directories::Directories(std::span<const JobDirectory> listed) {
  for (const JobDirectory& directory : listed) {
    listings_[directory.path] = directory;
  }
}

const DirectoryEntry* Directories::entry(const std::string& path) const {
  const auto directory = listings_.find(parent_of(path));
  if (directory == listings_.end()) {
    return nullptr;
  }
  const auto& entries = directory->second.entries;
  const auto found = std::ranges::lower_bound(entries, name_in(path), {}, &DirectoryEntry::name);
  return found != entries.end() && found->name == name_in(path) ? &*found : nullptr;
}

std::optional<bool> Directories::had(const std::string& path) const {
  const std::string parent = parent_of(path);
  if (listings_.contains(path) || parent == path) {
    return true;
  }
  if (const auto found = listings_.find(parent); found != listings_.end() && found->second.is_whole) {
    return entry(path) != nullptr;
  }
  return had(parent) == false ? std::optional(false) : std::nullopt;
}

std::optional<mode_t> Directories::mode_of(const std::string& directory) const {
  const auto found = listings_.find(directory);
  return found != listings_.end() ? std::optional<mode_t>(found->second.mode) : std::nullopt;
}

std::vector<std::string> Directories::names_of(int64_t inode) const {
  std::vector<std::string> names;
  for (auto [entry, end] = paths_by_inode_.equal_range(inode); entry != end; ++entry) {
    names.push_back(entry->second);
  }
  return names;
}

std::vector<std::string> Directories::names_of(const FileState& file) const {
  std::vector<std::string> names = names_of(file.inode);
  std::erase_if(names, [&](const std::string& name) {
    const auto state = state_of(name);
    return !state || !state->is_file() || !state->is_same_file(file);
  });
  return names;
}

}  // namespace bridle::checkpoint
