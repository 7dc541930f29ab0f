#include "checkpoint/files/rollback_plan.h"

#include <algorithm>
#include <filesystem>

#include "checkpoint/files/held_files.h"
#include "checkpoint/files/renames.h"

namespace bridle::checkpoint {
namespace {

constexpr std::string_view kAlsoAnothers = "the job has written it since, and so has something else";

constexpr std::string_view kMovedIn =
    "the job has moved it here from a directory that Bridle does not follow";

// Whether it begins with what it had at the save.
bool begins_as_then(const HeldFile& file, int copies) {
  constexpr int64_t kCompared = 1 << 20;
  if (!file.copy_at) {
    return file.digest && digest_of(file) == file.digest;
  }
  const auto opened = open_without_links(file.path, O_RDONLY);
  std::string now;
  std::string then;
  for (int64_t done = 0; opened && done < file.size; done += std::ssize(now)) {
    now.resize(std::min(kCompared, file.size - done));
    then.resize(now.size());
    if (pread(opened->get(), now.data(), now.size(), done) != std::ssize(now) ||
        pread(copies, then.data(), then.size(), *file.copy_at + done) != std::ssize(then) || now != then) {
      return false;
    }
  }
  return opened.has_value();
}

class Planner {
 public:
  Planner(const Order& order, const Manifest& manifest, const Journal& journal, int copies)
      : order_(order),
        manifest_(manifest),
        journal_(journal),
        copies_(copies),
        then_(manifest.directories),
        saved_nsec_(nanoseconds_of(manifest.files_time)),
        ran_on_(!manifest.vacated || journal.was_restored) {
    for (const HeldFile& file : manifest.held) {
      known_.insert(file.path);
      if (file.copy_at) {
        copied_.emplace(file.inode, file.generation);
      }
      if (file.is_written) {
        left_by_job_[{file.inode, file.generation}] = {.inode = file.inode,
                                                       .modified_nsec = file.modified_nsec,
                                                       .size = file.size,
                                                       .generation = file.generation};
      }
    }
    for (const auto& [identity, state] : journal.left) {
      left_by_job_[identity] = state;
    }
  }

  RollbackPlan plan() {
    for (const HeldFile& file : manifest_.held) {
      judge(file);
    }
    if (ran_on_) {
      const Directories now = list_again(order_, manifest_, journal_);
      find_new_files(now);
      find_new_names(now);
      find_lost_names();
    }
    find_lost_directories();
    return std::move(plan_);
  }

 private:
  void refuse(const std::string& path, std::string_view why) {
    if (refused_.insert(path).second) {
      plan_.obstacles.push_back({path, std::string(why)});
    }
  }

  // As the job left it, whatever its name was then.
  [[nodiscard]] const FileState* last_seen(const FileState& now) const {
    const auto found = left_by_job_.find(now.identity());
    return found != left_by_job_.end() ? &found->second : nullptr;
  }

  [[nodiscard]] bool has_job_named(const std::string& path) const { return journal_.names.contains(path); }

  [[nodiscard]] bool is_journal_whole() const { return journal_.is_closed && !journal_.has_gap; }

  [[nodiscard]] bool has_job_changed(const HeldFile& file, const FileState& now) const {
    const FileState* seen = last_seen(now);
    const auto named = journal_.written.find(file.path);
    seen = seen == nullptr && named != journal_.written.end() ? &named->second : seen;
    const bool was_seen_to =
        seen != nullptr && (seen->inode != file.inode || seen->modified_nsec != file.modified_nsec ||
                            seen->size != file.size || file.use == Use::kShare);
    // An image of the first version does not say which were written.
    const bool may_have = file.is_written || (file.use >= Use::kExtend && !file.is_closed);
    return ran_on_ && (was_seen_to || (may_have && !is_journal_whole()));
  }

  // Of another node, or after the job's end, only the file's time and size can tell. The time alone may be
  // the job's doing while it ran, since setting that is no write.
  [[nodiscard]] bool has_another_changed(const std::string& path, const FileState& now) const {
    const FileState* seen = last_seen(now);
    const int64_t latest = seen == nullptr          ? saved_nsec_
                           : seen->size == now.size ? std::max(seen->modified_nsec, journal_.closed_nsec)
                                                    : seen->modified_nsec;
    return journal_.written_by_others.contains(path) || (is_journal_whole() && now.modified_nsec > latest);
  }

  void judge_missing(const HeldFile& file, const Error& error) {
    const bool is_wanted = !file.is_closed || ran_on_ || is_node_local(order_, file.path);
    // One of its directories may have yielded for a file of the job's.
    const bool has_gone = error.code == ENOENT || (error.code == ENOTDIR && ran_on_);
    if (has_gone && S_ISDIR(file.mode) && then_.mode_of(file.path)) {
      plan_.lost_directories.insert(file.path);
    } else if (has_gone && S_ISFIFO(file.mode)) {
      plan_.lost_links[file.path] = {.kind = S_IFIFO};
    } else if (has_gone && is_wanted && file.copy_at) {
      plan_.changed.push_back(&file);
    } else if (!file.is_closed || ran_on_) {
      refuse(file.path, error.message);
    }
  }

  void judge(const HeldFile& file) {
    if (file.is_bridles) {
      return;
    }
    if (file.is_deleted) {
      if (!state_of(parent_of(file.path))) {
        plan_.lost_directories.insert(parent_of(file.path));
      }
      return;
    }
    if (file.is_bystander() && !has_job_named(file.path) && !journal_.written.contains(file.path) &&
        last_seen(state_of(file.path).value_or(FileState())) == nullptr) {
      return;
    }
    const auto found = open_without_links(file.path, O_PATH);
    if (!found) {
      judge_missing(file, found.error());
      return;
    }
    const FileState now = state_of("", found->get()).value_or(FileState());
    if (now.is_file() == (file.use == Use::kOther)) {
      refuse(file.path, "it is another kind of file now");
      return;
    }
    const bool by_job = has_job_changed(file, now);
    const bool looks_the_same = now.size == file.size && now.modified_nsec == file.modified_nsec;
    // A file's time may be too coarse to show a write, or not show one through a mapping.
    if (file.use == Use::kOther ||
        (looks_the_same && !((by_job || file.use == Use::kShare) && (file.copy_at || file.digest)))) {
      return;
    }
    const bool is_extended = now.size >= file.size && begins_as_then(file, copies_);
    // Pieces of a file cannot show that what has kept its size is unchanged.
    if (is_extended && now.size == file.size && (file.copy_at || looks_the_same || !by_job || file.appends)) {
      plan_.changed.insert(plan_.changed.end(), by_job && file.copy_at && !looks_the_same ? 1 : 0, &file);
    } else if (is_stream(manifest_.job, file.path) || (by_job && !has_another_changed(file.path, now))) {
      undo(file, now, is_extended && now.size > file.size);
    } else if (!by_job && (file.is_closed || (file.appends && is_extended))) {
      plan_.left_alone.push_back(file.path);
    } else if (order_.virtual_node && file.copy_at && now.inode != file.inode &&
               is_node_local(order_, file.path) && !has_another_changed(file.path, now)) {
      // Another of the job's virtual nodes has run here, and left a file of that name.
      plan_.changed.push_back(&file);
    } else {
      refuse(file.path, by_job ? kAlsoAnothers : "something other than the job has changed it");
    }
  }

  void undo(const HeldFile& file, const FileState& now, bool has_only_grown) {
    if (has_only_grown && (file.copy_at || file.use == Use::kExtend || file.is_closed)) {
      plan_.grown.push_back(&file);
    } else if (file.copy_at && (ran_on_ || !is_stream(manifest_.job, file.path))) {
      plan_.changed.push_back(&file);
    } else {
      refuse(file.path, now.size < file.size
                            ? fmt::format("it had {} bytes then, and has {} now", file.size, now.size)
                            : "what it held then has been written over, and the image has no copy");
    }
  }

  [[nodiscard]] bool is_from_elsewhere(const std::string& path) const {
    // The kernel's clock for files is coarse.
    constexpr int64_t kTick = 20'000'000;
    const FileState now = state_of(path).value_or(FileState());
    const bool is_older = (now.born_nsec > 0 ? now.born_nsec : now.modified_nsec) < saved_nsec_ - kTick;
    // A program may give an old time to a file that it has made.
    const bool may_be_new = now.born_nsec == 0 && last_seen(now) != nullptr;
    return is_older && !may_be_new && !copied_.contains(now.identity()) &&
           (S_ISDIR(now.mode) || now.links == 1);
  }

  // What it has made without writing it.
  void find_new_names(const Directories& now) {
    for (const auto& [directory, listing] : now.all()) {
      const bool is_in_new = plan_.made_directories.contains(directory);
      std::vector<std::string> others;
      for (const DirectoryEntry& entry : listing.entries) {
        const std::string path = path_in(directory, entry.name);
        if (then_.had(path) != false || plan_.made.contains(path) || known_.contains(path) ||
            refused_.contains(path) || entry.name == kSetAsideDirectory) {
          continue;
        }
        // Nothing watches a new directory, but only another's files could be worth leaving there.
        if (has_job_named(path) && is_from_elsewhere(path)) {
          refuse(path, kMovedIn);
        } else if (has_job_named(path) || (is_in_new && !S_ISREG(entry.kind))) {
          (S_ISDIR(entry.kind) ? plan_.made_directories : plan_.made).insert(path);
        } else if (journal_.unwatched.contains(directory) && !S_ISREG(entry.kind)) {
          plan_.unexplained.push_back(path);
        } else {
          others.push_back(path);
        }
      }
      if (others.size() == 1 && !is_everyones(directory)) {
        judge_last_moment(others.front());
      }
    }
  }

  // A process that is killed while a file server makes something for it leaves no event.
  void judge_last_moment(const std::string& path) {
    constexpr int64_t kMoment = 1'000'000'000;
    const FileState now = state_of(path).value_or(FileState());
    if (now.born_nsec == 0 && now.uid == order_.owner.uid && journal_.is_closed &&
        std::abs(now.modified_nsec - journal_.closed_nsec) < kMoment &&
        (S_ISDIR(now.mode) || now.size == 0)) {
      (S_ISDIR(now.mode) ? plan_.made_directories : plan_.made).insert(path);
    }
  }

  // What it has removed without having written it.
  void find_lost_names() {
    for (const JobDirectory& directory : manifest_.directories) {
      const bool is_unwatched = journal_.unwatched.contains(directory.path);
      for (const DirectoryEntry& entry : directory.entries) {
        const std::string path = path_in(directory.path, entry.name);
        if ((is_unwatched || has_job_named(path)) && !S_ISSOCK(entry.kind) && !is_as_then(path, entry)) {
          has_job_named(path) ? judge_lost(path, entry) : plan_.unexplained.push_back(path);
        }
      }
    }
  }

  // Or else it has been judged already.
  [[nodiscard]] bool is_as_then(const std::string& path, const DirectoryEntry& entry) const {
    const auto now = state_of(path);
    std::error_code ignored;
    return known_.contains(path) || entry.name.starts_with(".nfs") ||
           (entry.target ? std::filesystem::read_symlink(path, ignored) == *entry.target
                         : now && S_ISDIR(now->mode) == S_ISDIR(entry.kind));
  }

  void judge_lost(const std::string& path, const DirectoryEntry& entry) {
    if (S_ISDIR(entry.kind) && then_.mode_of(path)) {
      plan_.lost_directories.insert(path);
    } else if (S_ISLNK(entry.kind) || S_ISFIFO(entry.kind)) {
      plan_.lost_links[path] = entry;
    } else {
      refuse(path, "the job has deleted it or moved it away, and the image has no copy");
    }
  }

  void find_new_files(const Directories& now) {
    std::set<std::string> paths;
    for (const auto& entry : journal_.written) {
      paths.insert(entry.first);
    }
    for (const auto& entry : left_by_job_) {
      std::ranges::copy(now.names_of(entry.second), std::inserter(paths, paths.end()));
    }
    for (const std::string& path : paths) {
      if (const auto state = known_.contains(path) ? std::nullopt : state_of(path);
          state && state->is_file()) {
        judge_new(path, *state);
      }
    }
  }

  void judge_new(const std::string& path, const FileState& now) {
    const DirectoryEntry* before = then_.entry(path);
    const bool is_made =
        then_.had(path)
            ? then_.had(path) == false || (before != nullptr && !S_ISREG(before->kind) && has_job_named(path))
            : now.born_nsec > saved_nsec_;
    // It was only opened for writing, or it is no longer the job's.
    if ((!is_made && now.modified_nsec < saved_nsec_ && now.born_nsec < saved_nsec_) ||
        last_seen(now) == nullptr) {
      return;
    }
    if (!is_made) {
      refuse(
          path,
          "it was there before, and the job first wrote it after the checkpoint, so the image has no copy");
    } else if (has_another_changed(path, now)) {
      refuse(path, kAlsoAnothers);
    } else if (is_from_elsewhere(path)) {
      refuse(path, kMovedIn);
    } else {
      plan_.made.insert(path);
    }
  }

  // Those that the job is known to use, and those that another node or a reboot does not have.
  void find_lost_directories() {
    for (const JobDirectory& directory : manifest_.directories) {
      const auto used = journal_.written.lower_bound(directory.path + "/");
      const bool is_used = used != journal_.written.end() && used->first.starts_with(directory.path + "/");
      // Its owner's other work has directories there too.
      const bool travels =
          is_node_local(order_, directory.path) &&
          std::ranges::none_of(directory.entries, [&](const DirectoryEntry& entry) {
            return S_ISREG(entry.kind) && !known_.contains(path_in(directory.path, entry.name));
          });
      if ((!is_used && !travels) || state_of(directory.path)) {
        continue;
      }
      plan_.lost_directories.insert(directory.path);
      for (const DirectoryEntry& entry : directory.entries) {
        if (S_ISLNK(entry.kind) || S_ISFIFO(entry.kind)) {
          plan_.lost_links[path_in(directory.path, entry.name)] = entry;
        }
      }
    }
  }

  const Order& order_;
  const Manifest& manifest_;
  const Journal& journal_;
  int copies_;
  Directories then_;
  int64_t saved_nsec_;
  bool ran_on_;
  std::set<std::string> known_;
  std::set<FileIdentity> copied_;
  std::map<FileIdentity, FileState> left_by_job_;
  std::set<std::string> refused_;
  RollbackPlan plan_;
};

}  // namespace

RollbackPlan plan_rollback(const Order& order, const Manifest& manifest, const Journal& journal, int copies) {
  return Planner(order, manifest, journal, copies).plan();
}

}  // namespace bridle::checkpoint
