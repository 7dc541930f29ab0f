#include "checkpoint/held_files.h"

#include <linux/openat2.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include <map>

#include "checkpoint/digest.h"
#include "checkpoint/image_files.h"
#include "checkpoint/kernel_files.h"
#include "checkpoint/owner.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/unit_text.h"

namespace bridle::checkpoint {
namespace {

// The job is stopped while its files are read, so of a large one only some pieces are.
constexpr int64_t kPieceSize = 64 << 10;
constexpr int64_t kMostPieces = 64;
// A program or library has its build id there, which stands for the rest.
constexpr int64_t kProgramHead = 16 << 10;

// A write through a mapping does not always show in the file's time.
bool is_read_whole(const HeldFile& file) {
  return file.use == Use::kShare || file.size <= kPieceSize * kMostPieces;
}

Result<Fd> open_without_links(const std::string& path, int flags) {
  open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC | (flags == O_PATH ? 0 : O_NONBLOCK)),
               .resolve = RESOLVE_NO_SYMLINKS};
  Fd file(static_cast<int>(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof(how))));
  if (!file) {
    return errno == ELOOP ? fail("a symbolic link has taken its place") : fail_errno("it cannot be opened");
  }
  return file;
}

// Of the first `size` bytes.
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
  const uint64_t flags = to_number(keyed_text(holding.details, "flags:").value_or(""), 8).value_or(0);
  const bool at_end = !holding.reads && keyed_number(holding.details, "pos:") == holding.status.st_size;
  return at_end || (flags & O_APPEND) != 0 ? Use::kExtend : Use::kRewrite;
}

// Whether it has to be cut back.
Result<bool> compare(const HeldFile& file) {
  const Fd found = TRY(open_without_links(file.path, O_PATH));
  struct stat now {};
  if (fstat(found.get(), &now) != 0 || S_ISREG(now.st_mode) == (file.use == Use::kOther)) {
    return fail("it is another kind of file now");
  }
  const bool untouched = now.st_size == file.size && modified_nsec(now) == file.modified_nsec;
  if (file.use == Use::kOther || (untouched && file.use != Use::kShare)) {
    return false;
  }
  if (now.st_size < file.size || (now.st_size > file.size && file.use < Use::kExtend)) {
    return fail("it had {} bytes then, and has {} now", file.size, now.st_size);
  }
  if (!file.digest || digest_of(file) != file.digest) {
    return fail("what it held then has been written over");
  }
  return now.st_size > file.size;
}

Result<std::string> cut_back(const HeldFile& file, int64_t generation) {
  const Fd whole = TRY(open_without_links(file.path, O_RDWR));
  std::string name = fmt::format("{}.after-checkpoint-{}", file.path, generation);
  for (int copy = 2; faccessat(AT_FDCWD, name.c_str(), F_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) == 0; ++copy) {
    name = fmt::format("{}.after-checkpoint-{}.{}", file.path, generation, copy);
  }
  const Fd rest = TRY(open_file(name, O_WRONLY | O_CREAT | O_EXCL, 0600));
  off_t offset = file.size;
  ssize_t count = 0;
  while ((count = sendfile(rest.get(), whole.get(), &offset, size_t{1} << 30)) > 0) {
  }
  if (count < 0 || fsync(rest.get()) != 0 || ftruncate(whole.get(), file.size) != 0) {
    return fail_errno("what it gained cannot be moved to {}", printable(name));
  }
  return fmt::format("{} had grown by {} since the checkpoint, and was cut back; that part is in {}",
                     printable(file.path), format_size({offset - file.size}), printable(name));
}

Failure has_changed(const HeldFile& file, const Error& how) {
  return fail(
      "the job holds {}, which has changed since the checkpoint and cannot be rolled back: {}; put it back "
      "as it was",
      printable(file.path), how.message);
}

}  // namespace

std::vector<HeldFile> record_files(const std::vector<Member>& members, const Credentials& owner) {
  std::map<std::string, HeldFile> by_path;
  for (const Member& member : members) {
    for (const Holding& holding : member.holdings) {
      const bool is_terminal = holding.target.starts_with("/dev/pts/");
      if (!holding.has_path() || is_terminal ||
          (!by_path.contains(holding.target) && is_made_up_by_kernel(holding))) {
        continue;
      }
      HeldFile& file = by_path[holding.target];
      file = {.path = holding.target,
              .use = std::max(file.use, use_of(holding)),
              .size = holding.status.st_size,
              .modified_nsec = modified_nsec(holding.status)};
    }
  }
  const AsOwner acting(owner);
  std::vector<HeldFile> files;
  for (auto& entry : by_path) {
    HeldFile& file = files.emplace_back(std::move(entry.second));
    // Pieces of a large file could not show that it is unchanged, unless it is only added to or run.
    if (file.use == Use::kExtend || file.use == Use::kRun ||
        (file.use >= Use::kRead && is_read_whole(file))) {
      file.digest = digest_of(file);
    }
  }
  return files;
}

Status flush_files(std::span<const HeldFile> files, const Credentials& owner) {
  const AsOwner acting(owner);
  for (const HeldFile& file : files) {
    // A job that runs on may have removed it by now.
    const auto opened =
        file.use >= Use::kExtend ? open_without_links(file.path, O_RDONLY) : fail("only read");
    if (opened && fsync(opened->get()) != 0 && errno != EINVAL) {
      return fail_errno("cannot put the job's file {} on disk", printable(file.path));
    }
  }
  return {};
}

Result<std::vector<std::string>> roll_back(const Manifest& manifest, const Credentials& owner) {
  const AsOwner acting(owner);
  std::vector<const HeldFile*> grown;
  for (const HeldFile& file : manifest.held) {
    const auto has_grown = compare(file);
    if (!has_grown) {
      return has_changed(file, has_grown.error());
    }
    if (*has_grown) {
      grown.push_back(&file);
    }
  }
  std::vector<std::string> notices;
  for (const HeldFile* file : grown) {
    const auto notice = cut_back(*file, manifest.generation);
    if (!notice) {
      return has_changed(*file, notice.error());
    }
    notices.push_back(*notice);
  }
  return notices;
}

}  // namespace bridle::checkpoint
