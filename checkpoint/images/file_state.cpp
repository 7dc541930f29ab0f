#include "checkpoint/images/file_state.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <filesystem>

namespace bridle::checkpoint {

std::optional<FileState> state_of(const std::string& path, int descriptor) {
  struct statx status {};
  if (statx(descriptor, path.c_str(), AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT,
            STATX_BASIC_STATS | STATX_BTIME, &status) != 0) {
    return std::nullopt;
  }
  const auto nanoseconds = [](const statx_timestamp& time) -> int64_t {
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  };
  FileState state{.inode = static_cast<int64_t>(status.stx_ino),
                  .born_nsec = (status.stx_mask & STATX_BTIME) != 0 ? nanoseconds(status.stx_btime) : 0,
                  .modified_nsec = nanoseconds(status.stx_mtime),
                  .size = static_cast<int64_t>(status.stx_size),
                  .mode = status.stx_mode,
                  .uid = status.stx_uid,
                  .links = status.stx_nlink};
  // NFS tells no time of birth, but its handles differ.
  state.generation = state.born_nsec;
  for (const unsigned char byte : state.born_nsec == 0 ? handle_of(path, descriptor) : "") {
    state.generation = (state.generation * 257 + byte) % ((int64_t{1} << 53) - 111);
  }
  return state;
}

std::string handle_of(const std::string& path, int descriptor) {
  alignas(file_handle) std::array<char, sizeof(file_handle) + MAX_HANDLE_SZ> space{};
  auto* handle = reinterpret_cast<file_handle*>(space.data());
  handle->handle_bytes = MAX_HANDLE_SZ;
  int mount = 0;
  return name_to_handle_at(descriptor, path.c_str(), handle, &mount, AT_EMPTY_PATH) == 0
             ? std::string(space.data(), sizeof(file_handle) + handle->handle_bytes)
             : "";
}

Result<Fd> open_without_links(const std::string& path, int flags, mode_t mode) {
  open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC | (flags == O_PATH ? 0 : O_NONBLOCK)),
               .mode = mode,
               .resolve = RESOLVE_NO_SYMLINKS};
  Fd file(static_cast<int>(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof(how))));
  if (!file) {
    return errno == ELOOP ? fail_with_code(ELOOP, "a symbolic link has taken its place")
                          : fail_errno("it cannot be opened");
  }
  return file;
}

Status copy_range(int from, int64_t from_offset, int to, int64_t to_offset, int64_t size) {
  const int64_t end = from_offset + size;
  while (from_offset < end && copy_file_range(from, &from_offset, to, &to_offset, end - from_offset, 0) > 0) {
  }
  // That does not work between file systems.
  lseek(to, to_offset, SEEK_SET);
  while (from_offset < end) {
    if (const ssize_t count = sendfile(to, from, &from_offset, end - from_offset); count <= 0) {
      return count < 0 ? fail_errno("it cannot be copied")
                       : fail("it was cut short while it was being copied");
    }
  }
  return {};
}

std::string parent_of(const std::string& path) { return std::filesystem::path(path).parent_path(); }

std::string name_in(const std::string& path) { return std::filesystem::path(path).filename(); }

std::string path_in(const std::string& directory, std::string_view name) {
  return fmt::format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", name);
}

}  // namespace bridle::checkpoint
