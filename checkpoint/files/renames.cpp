#include "checkpoint/files/renames.h"

#include <algorithm>
#include <cstdio>

namespace bridle::checkpoint {
namespace {

// NFS has no RENAME_NOREPLACE.
bool rename_if_free(const std::string& from, const std::string& to) {
  return !state_of(to) && open_without_links(parent_of(to), O_PATH) && rename(from.c_str(), to.c_str()) == 0;
}

// Inode numbers are used again.
bool is_from_before(const std::string& path, const DirectoryEntry& entry, const Manifest& manifest,
                    const Journal& journal) {
  const FileState state = state_of(path).value_or(FileState());
  const int64_t saved = nanoseconds_of(manifest.files_time);
  if ((state.mode & S_IFMT) != entry.kind) {
    return false;
  }
  if (state.born_nsec > 0) {
    return state.born_nsec <= saved;
  }
  // A directory's own time moves with what is in it.
  return state.modified_nsec <= saved || (S_ISDIR(state.mode) && journal.names.contains(path));
}

}  // namespace

Directories list_again(const Order& order, const Manifest& manifest, const Journal& journal) {
  std::set<std::string> paths;
  for (const auto& entry : journal.written) {
    paths.insert(parent_of(entry.first));
  }
  std::ranges::transform(manifest.directories, std::inserter(paths, paths.end()), &JobDirectory::path);
  return Directories::list(order, std::move(paths));
}

std::vector<Rename> undo_renames(const Order& order, const Manifest& manifest, const Journal& journal) {
  std::vector<Rename> renames;
  if (journal.names.empty()) {
    return renames;
  }
  const Directories then(manifest.directories);
  // A rename may free another's name, or bring back its directory.
  for (size_t before = SIZE_MAX; std::exchange(before, renames.size()) != renames.size();) {
    const Directories now = list_again(order, manifest, journal);
    for (const JobDirectory& directory : manifest.directories) {
      for (const DirectoryEntry& entry : directory.entries) {
        const std::string old_name = path_in(directory.path, entry.name);
        for (const std::string& name :
             journal.names.contains(old_name) ? now.names_of(entry.inode) : std::vector<std::string>()) {
          const DirectoryEntry* same = then.entry(name);
          if ((same == nullptr || same->inode != entry.inode) &&
              is_from_before(name, entry, manifest, journal) && rename_if_free(name, old_name)) {
            renames.push_back({old_name, name});
          }
        }
      }
    }
  }
  return renames;
}

void redo_renames(const std::vector<Rename>& renames) {
  for (auto one = renames.rbegin(); one != renames.rend(); ++one) {
    rename_if_free(one->old_name, one->new_name);
  }
}

}  // namespace bridle::checkpoint
