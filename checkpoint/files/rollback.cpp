#include "checkpoint/files/rollback.h"

#include <algorithm>
#include <filesystem>

#include "checkpoint/files/held_files.h"
#include "checkpoint/files/peer_files.h"
#include "checkpoint/files/renames.h"
#include "checkpoint/files/rollback_plan.h"
#include "checkpoint/images/virtual_mounts.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostFilesNamed = 5;

std::string unused_name(const std::string& wanted) {
  std::string name = wanted;
  for (int copy = 2; state_of(name); ++copy) {
    name = fmt::format("{}.{}", wanted, copy);
  }
  return name;
}

std::string some_names(const auto& paths) {
  std::vector<std::string> names;
  for (auto path = paths.begin(); path != paths.end() && names.size() < kMostFilesNamed; ++path) {
    names.push_back(printable(*path));
  }
  return fmt::format(
      "{}{}", fmt::join(names, ", "),
      paths.size() > names.size() ? fmt::format(" and {} more", paths.size() - names.size()) : "");
}

// It is on disk when this returns.
Status copy_tail(int from, int64_t offset, const std::string& to) {
  const FileState state = state_of("", from).value_or(FileState());
  const Fd copy = TRY(open_file(to, O_WRONLY | O_CREAT | O_EXCL, 0600));
  TRY(copy_range(from, offset, copy.get(), 0, state.size - offset));
  return fsync(copy.get()) == 0 ? Status() : fail_errno("cannot put {} on disk", printable(to));
}

// Programs such as make go by it.
void give_old_time(int descriptor, const HeldFile& file) {
  constexpr int64_t kNanoseconds = 1'000'000'000;
  const std::array<timespec, 2> times{
      {{0, UTIME_OMIT}, {file.modified_nsec / kNanoseconds, file.modified_nsec % kNanoseconds}}};
  futimens(descriptor, times.data());
}

class Rollback {
 public:
  Rollback(const Manifest& manifest, const Order& order, int copies)
      : manifest_(manifest), order_(order), then_(manifest.directories), copies_(copies) {
    for (const HeldFile& file : manifest.held) {
      names_then_.emplace(FileIdentity(file.inode, file.generation), file.path);
    }
  }

  Status carry_out(const RollbackPlan& plan, const std::vector<Rename>& renames) {
    for (const RollbackPlan::Obstacle& obstacle : plan.obstacles) {
      TRY(about(obstacle.path, keep_from_the_job(obstacle.path)));
    }
    for (const std::string& path : plan.made) {
      TRY(about(path, set_aside(path)));
    }
    for (const std::string& path : plan.made) {
      remove_if_new_and_empty(parent_of(path));
    }
    std::ranges::for_each(plan.made_directories, remove_empty_tree);
    for (const std::string& directory : plan.lost_directories) {
      TRY(about(directory, make_again(directory)));
    }
    for (const auto& [path, entry] : plan.lost_links) {
      TRY(about(path, link_again(path, entry)));
    }
    for (const HeldFile* file : plan.grown) {
      TRY(about(file->path, cut_back(*file)));
    }
    for (const HeldFile* file : plan.changed) {
      TRY(about(file->path, put_back(*file)));
    }
    tell_of(plan, renames);
    return {};
  }

  [[nodiscard]] std::string where_set_aside() const {
    return used_folders_.empty() ? "" : "; what they held is in " + some_names(used_folders_);
  }

  std::vector<std::string> notices;

 private:
  static Status about(const std::string& path, const Status& done) {
    return done ? done : fail("{} cannot be rolled back: {}", printable(path), done.error().message);
  }

  // Not beside the file, where the job's own patterns would find it.
  Result<std::string> place_aside(const std::string& path) {
    for (const std::string& base : {order_.job.directory.value_or("/"), parent_of(path)}) {
      std::string& folder = folders_aside_[base];
      if (folder.empty()) {
        folder = unused_name(path_in(base, fmt::format("{}/{}-checkpoint-{}", kSetAsideDirectory,
                                                       order_.job.id.text, manifest_.generation)));
      }
      const std::string place = folder + path;
      if (std::error_code error; (fs::create_directories(parent_of(place), error), !error)) {
        used_folders_.insert(folder);
        return place;
      }
    }
    return fail("what it holds now cannot be set aside");
  }

  Status set_aside(const std::string& path) {
    const std::string place = TRY(place_aside(path));
    const FileState state = state_of(path).value_or(FileState());
    if (!(state.is_file() && state.links > 1) && rename(path.c_str(), place.c_str()) == 0) {
      return {};
    }
    // Anything else has no contents.
    if (state.is_file()) {
      TRY(copy_tail(TRY(open_without_links(path, O_RDONLY)).get(), 0, place));
    }
    return unlink(path.c_str()) == 0 ? Status() : fail_errno("it cannot be removed");
  }

  // By --force the job goes on writing where it was, whatever the file holds now.
  Status keep_from_the_job(const std::string& path) {
    const auto held = std::ranges::find(manifest_.held, path, &HeldFile::path);
    const bool will_write =
        held != manifest_.held.end() && held->is_written && !held->is_closed && !held->appends;
    const auto opened = will_write && state_of(path).value_or(FileState()).is_file()
                            ? open_without_links(path, O_RDONLY)
                            : fail("it is safe");
    return opened ? copy_tail(opened->get(), 0, TRY(place_aside(path))) : Status();
  }

  // The job will make it again, and may take that for an error if it is there.
  void remove_if_new_and_empty(const std::string& directory) const {
    const int64_t born = state_of(directory).value_or(FileState()).born_nsec;
    if (then_.had(directory).value_or(born < nanoseconds_of(manifest_.files_time))) {
      return;
    }
    remove_empty_tree(directory);
    remove_if_new_and_empty(parent_of(directory));
  }

  static void remove_empty_tree(const std::string& directory) {
    for (const std::string& name : list_directories(directory).value_or(std::vector<std::string>())) {
      remove_empty_tree(path_in(directory, name));
    }
    rmdir(directory.c_str());
  }

  Status make_again(const std::string& directory) const {
    if (state_of(directory)) {
      return {};
    }
    TRY(make_again(parent_of(directory)));
    const mode_t mode = then_.mode_of(directory).value_or(0700);
    return mkdir(directory.c_str(), mode) == 0 && chmod(directory.c_str(), mode | S_IRWXU) == 0
               ? Status()
               : fail_errno("cannot make {}", printable(directory));
  }

  Status link_again(const std::string& path, const DirectoryEntry& entry) {
    TRY(make_again(parent_of(path)));
    TRY(state_of(path) ? set_aside(path) : Status());
    const int made = entry.target ? symlink(entry.target->c_str(), path.c_str()) : mkfifo(path.c_str(), 0600);
    return made == 0 ? Status() : fail_errno("it cannot be made again");
  }

  Status cut_back(const HeldFile& file) {
    const bool is_output = is_stream(manifest_.job, file.path);
    const Fd whole = TRY(open_without_links(file.path, O_RDWR));
    const Bytes gained{state_of("", whole.get()).value_or(FileState()).size - file.size};
    const std::string place =
        is_output ? unused_name(fmt::format("{}.after-checkpoint-{}", file.path, manifest_.generation))
                  : TRY(place_aside(file.path));
    TRY(copy_tail(whole.get(), file.size, place));
    if (ftruncate(whole.get(), file.size) != 0) {
      return fail_errno("it cannot be cut back");
    }
    give_old_time(whole.get(), file);
    if (is_output) {
      notices.push_back(
          fmt::format("{} had grown by {} since the checkpoint, and was cut back; that part is in {}",
                      printable(file.path), format_size(gained), printable(place)));
    }
    return {};
  }

  // Another of its names then, which has it still or again.
  [[nodiscard]] std::optional<std::string> other_name_of(const HeldFile& file) const {
    const FileIdentity identity{file.inode, file.generation};
    if (const auto found = remade_.find(identity); found != remade_.end()) {
      return found->second;
    }
    for (auto [name, end] = names_then_.equal_range(identity); name != end; ++name) {
      if (state_of(name->second).value_or(FileState()).identity() == identity) {
        return name->second;
      }
    }
    return std::nullopt;
  }

  // In place where it can, since the file may have other names, or a directory that its owner cannot write.
  Status put_back(const HeldFile& file) {
    TRY(make_again(parent_of(file.path)));
    const auto state = state_of(file.path);
    auto opened =
        state && state->inode == file.inode ? open_without_links(file.path, O_RDWR) : fail("it is another");
    if (opened) {
      TRY(copy_tail(opened->get(), 0, TRY(place_aside(file.path))));
    } else {
      TRY(state ? set_aside(file.path) : Status());
      if (const auto other = other_name_of(file);
          file.inode != 0 && other && link(other->c_str(), file.path.c_str()) == 0) {
        return {};
      }
      remade_[{file.inode, file.generation}] = file.path;
      opened = TRY(open_without_links(file.path, O_WRONLY | O_CREAT | O_EXCL, 0600));
    }
    TRY(copy_range(copies_, *file.copy_at, opened->get(), 0, file.size));
    if (ftruncate(opened->get(), file.size) != 0) {
      return fail_errno("it cannot be cut back");
    }
    fchmod(opened->get(), file.mode & ACCESSPERMS);
    give_old_time(opened->get(), file);
    return {};
  }

  void tell_of(const RollbackPlan& plan, const std::vector<Rename>& renames) {
    std::set<std::string> paths = plan.made;
    std::ranges::transform(renames, std::inserter(paths, paths.end()), &Rename::old_name);
    for (const auto& files : {plan.grown, plan.changed}) {
      for (const HeldFile* file : files) {
        if (!is_stream(manifest_.job, file->path)) {
          paths.insert(file->path);
        }
      }
    }
    // These come with the job to every node, or are its steps' own, which is no news.
    std::erase_if(paths, [&](const std::string& path) {
      return (order_.virtual_node && is_virtual_nodes_own(path)) ||
             (order_.scratch && path.starts_with(*order_.scratch + "/.step"));
    });
    if (!paths.empty()) {
      notices.push_back(fmt::format("these were put back as they were at the checkpoint: {}{}",
                                    some_names(paths), where_set_aside()));
    }
    std::vector<std::string> occupied;
    std::ranges::copy_if(plan.made_directories, std::back_inserter(occupied),
                         [](const std::string& path) { return state_of(path).has_value(); });
    // Another virtual node may have yet to take its files out.
    if (!occupied.empty() && !order_.virtual_node) {
      notices.push_back(
          "the job made these after the checkpoint, but they stay for the other files in them: " +
          some_names(occupied));
    }
    if (!plan.unexplained.empty()) {
      notices.push_back(
          "these have come or gone since the checkpoint, and stay so, since this kernel cannot show whether "
          "the job did "
          "that: " +
          some_names(plan.unexplained));
    }
    if (!plan.left_alone.empty()) {
      notices.push_back("something else has changed these since the checkpoint, and they stay as they are: " +
                        some_names(plan.left_alone));
    }
  }

  const Manifest& manifest_;
  const Order& order_;
  Directories then_;
  int copies_;
  std::map<std::string, std::string> folders_aside_;  // by the directory that each is in
  std::set<std::string> used_folders_;
  std::multimap<FileIdentity, std::string> names_then_;
  std::map<FileIdentity, std::string> remade_;
};

}  // namespace

Result<std::vector<std::string>> roll_back(const Operation& operation, const ImageStore::Image& image) {
  const Order& order = operation.order;
  const Manifest& manifest = image.manifest;
  const Fd turn = order.virtual_node ? ImageStore(operation, 0).await_turn() : Fd();
  const PeerFiles peers = TRY(PeerFiles::read(operation, manifest));
  Journal journal =
      manifest.first_segment > 0 ? read_journal(ImageStore(operation), manifest.first_segment) : Journal();
  peers.add_writes(journal);
  const Fd copies = open_file(image.directory + std::string(kCopiesFile), O_RDONLY).value_or(Fd());
  const AsOwner acting(order.owner);
  const std::vector<Rename> renames = undo_renames(order, manifest, journal);
  RollbackPlan plan = plan_rollback(order, manifest, journal, copies.get());
  peers.drop_their_obstacles(plan);
  std::vector<std::string> in_the_way;
  std::ranges::transform(plan.obstacles, std::back_inserter(in_the_way), &RollbackPlan::Obstacle::path);
  if (!in_the_way.empty() && !order.force) {
    redo_renames(renames);
    return fail(
        "{} has changed since the checkpoint and cannot be rolled back: {}{}; put it back as it was, or go "
        "on regardless with `bridle restore --force`",
        printable(in_the_way.front()), plan.obstacles.front().why,
        in_the_way.size() > 1 ? "; nor can " + some_names(std::span(in_the_way).subspan(1)) : "");
  }
  Rollback rollback(manifest, order, copies.get());
  TRY(rollback.carry_out(plan, renames));
  if (!in_the_way.empty()) {
    rollback.notices.push_back("by --force, these were not put back, so its result may differ: " +
                               some_names(in_the_way) + rollback.where_set_aside());
  }
  return rollback.notices;
}

}  // namespace bridle::checkpoint
