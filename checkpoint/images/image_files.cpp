#include "checkpoint/images/image_files.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <filesystem>

#include "checkpoint/images/digest.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kCopyPiece = 1 << 20;

}  // namespace

int64_t modified_nsec(const struct stat& status) {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

Status sync_path(const std::string& path) {
  const Fd file = TRY(open_file(path, O_RDONLY));
  return fsync(file.get()) == 0 || errno == EINVAL ? Status() : fail_errno("cannot put {} on disk", path);
}

Status make_directory(const std::string& path) {
  if (mkdir(path.c_str(), 0700) == 0) {
    return sync_path(fs::path(path).parent_path());
  }
  return errno == EEXIST ? Status() : fail_errno("cannot make {}", printable(path));
}

ImageFile describe_file(const std::string& directory, const std::string& name) {
  struct stat status {};
  stat(fmt::format("{}/{}", directory, name).c_str(), &status);
  return {name, status.st_size, modified_nsec(status)};
}

std::vector<ImageFile> list_files(const std::string& images) {
  std::vector<ImageFile> files;
  for (const auto& entry : fs::recursive_directory_iterator(images)) {
    if (entry.is_regular_file()) {
      files.push_back(describe_file(images, entry.path().lexically_relative(images)));
    }
  }
  return files;
}

std::optional<Bytes> free_space(const std::string& directory) {
  struct statvfs disk {};
  if (statvfs(directory.c_str(), &disk) != 0 || disk.f_blocks == 0) {
    return std::nullopt;
  }
  return Bytes{static_cast<int64_t>(disk.f_bavail * disk.f_frsize)};
}

Status check_free(const std::string& directory, Bytes size) {
  if (const auto free = free_space(directory); free && *free < size + kSpareRoom) {
    return Failure(Error{
        fmt::format(
            "there is no space for its image: that needs about {} in {}, which has {} free; make room there",
            format_size(size + kSpareRoom), printable(directory), format_size(*free)),
        ENOSPC});
  }
  return {};
}

Result<std::string> copy_bytes(int from, int to, int64_t size, const std::function<void(int64_t)>& copied) {
  Digest digest;
  std::string buffer(std::min(size, kCopyPiece), '\0');
  for (int64_t left = size; left > 0;) {
    const ssize_t count = read(from, buffer.data(), std::min(left, kCopyPiece));
    if (count <= 0) {
      return count < 0 ? fail_errno("cannot read it") : fail("it is cut short");
    }
    const std::string_view piece(buffer.data(), count);
    digest.add(piece);
    TRY(to < 0 ? Status() : write_all(to, piece));
    left -= count;
    copied(count);
  }
  return digest.finish();
}

Result<Fd> open_regular(const std::string& path, int64_t& size) {
  Fd file = TRY(open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return fail("{} is not a file", printable(path));
  }
  size = status.st_size;
  return file;
}

}  // namespace bridle::checkpoint
