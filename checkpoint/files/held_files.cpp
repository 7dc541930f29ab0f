#include "checkpoint/files/held_files.h"

#include <algorithm>
#include <filesystem>

#include "checkpoint/files/deleted_on_nfs.h"
#include "checkpoint/files/directories.h"
#include "checkpoint/images/digest.h"
#include "checkpoint/images/image_files.h"
#include "checkpoint/survey/kernel_files.h"
#include "checkpoint/survey/name_service.h"
#include "checkpoint/survey/sockets.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::checkpoint {
namespace {

// The job is stopped while its files are read, so of a large one only some pieces are.
constexpr int64_t kPieceSize = 64 << 10;
constexpr int64_t kMostPieces = 64;
// A program or library has its build id there, which stands for the rest.
constexpr int64_t kProgramHead = 16 << 10;
// A longer file that is open for appending is taken for a log, which a length can put back.
constexpr Bytes kLongestCopiedLog = mebibytes(16);
constexpr int64_t kReflinkAlignment = 4096;
constexpr size_t kMostBystanders = 256;
constexpr Bytes kRoomForBystanders = mebibytes(16);

using FilesByPath = std::map<std::string, HeldFile>;

// A write through a mapping does not always show in the file's time.
bool is_read_whole(const HeldFile& file) {
  return file.use == Use::kShare || file.size <= kPieceSize * kMostPieces;
}

bool is_appending(const Holding& holding) {
  return (to_number(keyed_text(holding.details, "flags:").value_or(""), 8).value_or(0) & O_APPEND) != 0;
}

Use use_of(const Holding& holding) {
  if (!S_ISREG(holding.status.st_mode)) {
    return Use::kOther;
  }
  if (holding.kind != Holding::Kind::kDescriptor) {
    return holding.shared && holding.writes ? Use::kShare : Use::kRun;
  }
  if (!holding.writes) {
    return Use::kRead;
  }
  const bool at_end = !holding.reads && keyed_number(holding.details, "pos:") == holding.status.st_size;
  return at_end || is_appending(holding) ? Use::kExtend : Use::kRewrite;
}

FilesByPath files_held(const std::vector<Member>& members) {
  FilesByPath files;
  // A restore binds it again.
  for (const Socket& socket : sockets_of(members)) {
    if (socket.address.starts_with('/')) {
      std::error_code ignored;
      const std::string directory = std::filesystem::weakly_canonical(parent_of(socket.address), ignored);
      files[directory] = {.path = directory, .mode = S_IFDIR};
    }
  }
  for (const Member& member : members) {
    for (const Holding& holding : member.holdings) {
      const bool is_terminal = holding.target.starts_with("/dev/pts/");
      if (!holding.has_path() || is_terminal || is_name_service_cache(holding.target) ||
          (!files.contains(holding.target) && is_made_up_by_kernel(holding))) {
        continue;
      }
      HeldFile& file = files[holding.target];
      const Use use = std::max(file.use, use_of(holding));
      file = {.path = holding.target,
              .use = use,
              .size = holding.status.st_size,
              .modified_nsec = modified_nsec(holding.status),
              .mode = holding.status.st_mode,
              .is_written = use >= Use::kExtend,
              .appends = use == Use::kExtend && (file.appends || is_appending(holding)),
              .is_deleted = is_deleted_on_nfs(holding)};
    }
  }
  return files;
}

std::set<std::string> directories_around(const FilesByPath& held,
                                         const std::map<std::string, FileState>& written) {
  std::set<std::string> paths;
  for (const auto& [path, file] : held) {
    if (file.is_written || (S_ISDIR(file.mode) && path != "/")) {
      paths.insert(file.is_written ? parent_of(path) : path);
    }
  }
  for (const auto& entry : written) {
    paths.insert(parent_of(entry.first));
  }
  return paths;
}

HeldFile closed_file(const std::string& path, const FileState& state) {
  return {.path = path,
          .use = Use::kRewrite,
          .size = state.size,
          .modified_nsec = state.modified_nsec,
          .mode = state.mode,
          .is_closed = true};
}

void add_written(const std::string& path, FilesByPath& files) {
  if (const auto state = state_of(path); state && state->is_file()) {
    files.try_emplace(path, closed_file(path, *state)).first->second.is_written = true;
  }
}

// The job may yet change or delete them, as when it adds to the results of earlier runs. The smallest first.
void add_bystanders(const Order& order, const Directories& directories, FilesByPath& files) {
  const auto own = directories.all().find(own_directory(order));
  if (own == directories.all().end() || own->second.entries.size() > 4 * kMostBystanders) {
    return;
  }
  std::vector<HeldFile> found;
  for (const DirectoryEntry& entry : own->second.entries) {
    const std::string path = path_in(own->first, entry.name);
    const auto state = S_ISREG(entry.kind) && !entry.name.starts_with('.') && !files.contains(path)
                           ? state_of(path)
                           : std::nullopt;
    if (state && state->uid == order.owner.uid) {
      found.push_back(closed_file(path, *state));
    }
  }
  std::ranges::sort(found, {}, &HeldFile::size);
  int64_t total = 0;
  for (const HeldFile& file : std::span(found).first(std::min(found.size(), kMostBystanders))) {
    if ((total += file.size) <= kRoomForBystanders.count) {
      files[file.path] = file;
    }
  }
}

// A cluster's job has them among its processes, for its steps.
bool is_bridles_program(const Order& order, const HeldFile& file) {
  constexpr auto kNames = std::to_array<std::string_view>({"bridle", "bridle-compat", "bridle-step"});
  return order.scratch && file.use == Use::kRun && std::ranges::count(kNames, name_in(file.path)) > 0;
}

// The lower goes first when not all fit. Nothing for one that needs no copy.
std::optional<int> urgency_of_copy(const Order& order, const HeldFile& file) {
  if (file.use == Use::kOther) {
    return std::nullopt;
  }
  if (file.is_deleted || file.is_bystander() || is_bridles_program(order, file)) {
    return file.is_bystander() ? 4 : -1;
  }
  if (is_stream(order.job, file.path) || (file.appends && file.size > kLongestCopiedLog.count) ||
      !file.is_written) {
    const bool travels =
        is_node_local(order, file.path) && state_of(file.path).value_or(FileState()).uid == order.owner.uid;
    return travels ? std::optional(3) : std::nullopt;
  }
  return file.is_closed ? 2 : file.use == Use::kExtend ? 1 : 0;
}

// Returns those that are left without a copy, and that a length may not put back.
Result<std::vector<const HeldFile*>> copy_files(const Order& order, FilesByPath& files, int copies) {
  std::vector<std::tuple<int, int64_t, HeldFile*>> wanted;
  for (auto& [path, file] : files) {
    if (const auto urgency = urgency_of_copy(order, file)) {
      wanted.emplace_back(*urgency, file.size, &file);
    }
  }
  std::ranges::sort(wanted);
  std::vector<const HeldFile*> left;
  int64_t end = 0;
  for (const auto& [urgency, size, file] : wanted) {
    const auto opened =
        end + size <= order.files_limit.count ? open_without_links(file->path, O_RDONLY) : fail("too large");
    if (!opened && file->is_deleted) {
      return fail(
          "it holds deleted files in {}, and an image keeps at most {} of files (files in [checkpoint])",
          printable(parent_of(file->path)), format_size(order.files_limit));
    }
    if (!opened) {
      left.insert(left.end(), urgency < 3 ? 1 : 0, file);
      continue;
    }
    end += size < kPieceSize ? 0 : -end & (kReflinkAlignment - 1);
    const Status copied = copy_range(opened->get(), 0, copies, end, size);
    if (!copied && file->is_bystander()) {
      continue;
    }
    if (!copied) {
      return Failure(Error{fmt::format("its file {}: {}", printable(file->path), copied.error().message),
                           copied.error().code});
    }
    file->copy_at = std::exchange(end, end + size);
  }
  return left;
}

std::optional<std::string> warning_about(const Order& order, const std::vector<const HeldFile*>& uncopied,
                                         bool has_gap) {
  if (uncopied.empty()) {
    return has_gap ? std::optional<std::string>(
                         "not all the files that it writes could be followed, so a restore may leave some as "
                         "they are")
                   : std::nullopt;
  }
  const HeldFile& largest = **std::ranges::max_element(uncopied, {}, &HeldFile::size);
  return fmt::format(
      "an image keeps at most {} of its files (files in [checkpoint]), so {} have no copy, the largest being "
      "{} ({}); if it then overwrites or deletes one, a restore is refused",
      format_size(order.files_limit), uncopied.size(), printable(largest.path), format_size({largest.size}));
}

}  // namespace

bool is_stream(const JobSoFar& job, const std::string& path) {
  const auto is_it = [&](const std::optional<std::string>& stream) {
    std::error_code ignored;
    return stream && name_in(path) == name_in(*stream) &&
           std::filesystem::weakly_canonical(*stream, ignored) == path;
  };
  return is_it(job.paths.output) || is_it(job.paths.error);
}

std::optional<std::string> digest_of(const HeldFile& file) {
  const auto opened = open_without_links(file.path, O_RDONLY);
  if (!opened) {
    return std::nullopt;
  }
  const int64_t size = file.use == Use::kRun ? std::min(file.size, kProgramHead) : file.size;
  const bool is_unbroken = file.use == Use::kRun || is_read_whole(file);
  const int64_t pieces = is_unbroken ? (size + kPieceSize - 1) / kPieceSize : kMostPieces;
  Digest digest;
  std::string piece(kPieceSize, '\0');
  for (int64_t index = 0; index < pieces; ++index) {
    const int64_t offset = is_unbroken ? index * kPieceSize : (size - kPieceSize) / (pieces - 1) * index;
    const ssize_t count = pread(opened->get(), piece.data(), std::min(kPieceSize, size - offset), offset);
    digest.add(std::string_view(piece).substr(0, std::max<ssize_t>(count, 0)));
  }
  return digest.finish();
}

Result<std::optional<std::string>> record_files(const Order& order, const std::vector<Member>& members,
                                                const Journal& journal, const Manifest& previous,
                                                const std::string& images, Manifest& manifest) {
  FilesByPath files = files_held(members);
  const Fd copies = TRY(open_file(images + std::string(kCopiesFile), O_WRONLY | O_CREAT | O_EXCL, 0600));
  std::map<std::string, FileState> written = journal.written;
  for (const HeldFile& file : previous.held) {
    if (file.is_written) {
      written.try_emplace(file.path, FileState{.inode = file.inode, .generation = file.generation});
    }
  }
  const AsOwner acting(order.owner);
  manifest.files_time = time_now();
  const Directories directories = Directories::list(order, directories_around(files, written));
  manifest.directories.clear();
  for (const auto& [path, listing] : directories.all()) {
    manifest.directories.push_back(listing);
  }
  for (const auto& [path, state] : written) {
    add_written(path, files);
    for (const std::string& renamed : directories.names_of(state)) {
      add_written(renamed, files);
    }
  }
  add_bystanders(order, directories, files);
  const auto uncopied = TRY(copy_files(order, files, copies.get()));
  auto warning = warning_about(order, uncopied, journal.has_gap);
  std::erase_if(files,
                [](const auto& entry) { return entry.second.is_bystander() && !entry.second.copy_at; });
  manifest.held.clear();
  for (auto& entry : files) {
    HeldFile& file = manifest.held.emplace_back(std::move(entry.second));
    const FileState state =
        file.is_written || file.is_closed ? state_of(file.path).value_or(FileState()) : FileState();
    file.inode = state.inode;
    file.generation = state.generation;
    file.is_bridles = file.copy_at && is_bridles_program(order, file);
    // Pieces of a large file could not show that it is unchanged, unless it is only added to or run.
    if ((!file.copy_at || file.is_bridles) &&
        (file.use == Use::kExtend || file.use == Use::kRun || file.is_closed ||
         (file.use >= Use::kRead && is_read_whole(file)))) {
      file.digest = digest_of(file);
    }
  }
  return warning;
}

Status flush_files(std::span<const HeldFile> files, const Credentials& owner) {
  const AsOwner acting(owner);
  for (const HeldFile& file : files) {
    // A job that runs on may have removed it by now.
    const bool needs_it = file.is_written && (!file.copy_at || !file.is_closed);
    const auto opened = needs_it ? open_without_links(file.path, O_RDONLY) : fail("it is safe");
    if (opened && fsync(opened->get()) != 0 && errno != EINVAL) {
      return fail_errno("cannot put the job's file {} on disk", printable(file.path));
    }
  }
  return {};
}

}  // namespace bridle::checkpoint
