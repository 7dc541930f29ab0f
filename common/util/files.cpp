#include "common/util/files.h"

#include <dirent.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace bridle {

Result<Fd> open_file(const std::string& path, int flags, mode_t mode, int directory) {
  Fd fd(openat(directory, path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode));
  if (!fd) {
    return fail_errno("cannot open {}", path);
  }
  return fd;
}

Result<std::string> read_all(int fd) {
  std::string text;
  std::array<char, 4096> buffer;
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()));
    if (count < 0) {
      return fail_errno("cannot read");
    }
    if (count == 0) {
      return text;
    }
    text.append(buffer.data(), count);
  }
}

Result<std::string> read_file(const std::string& path, int directory) {
  const Fd fd = TRY(open_file(path, O_RDONLY, 0, directory));
  auto text = read_all(fd.get());
  if (!text) {
    return fail_with_code(text.error().code, "cannot read " + path);
  }
  return text;
}

Status write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, data.data(), data.size()));
    if (count < 0) {
      return fail_errno("cannot write");
    }
    data.remove_prefix(count);
  }
  return {};
}

Status replace_file(const std::string& path, std::string_view text) {
  if (read_file(path) == text) {
    return {};
  }
  const std::string draft = path + ".new";
  const Fd file = TRY(open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600));
  if (!write_all(file.get(), text) || fsync(file.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0) {
    const Failure failure = fail_errno("cannot write {}", path);
    unlink(draft.c_str());
    return failure;
  }
  return {};
}

Status write_control(const std::string& path, std::string_view data, int directory) {
  const Fd fd = TRY(open_file(path, O_WRONLY, 0, directory));
  if (auto written = write_all(fd.get(), data); !written) {
    return fail_with_code(written.error().code, fmt::format("cannot write '{}' to {}", data, path));
  }
  return {};
}

Result<std::vector<std::string>> list_directories(const std::string& path, int directory) {
  Fd fd = TRY(open_file(path, O_RDONLY | O_DIRECTORY, 0, directory));
  const Handle<DIR, closedir> listing(fdopendir(fd.get()));
  if (!listing) {
    return fail_errno("cannot list {}", path);
  }
  fd.release();
  std::vector<std::string> names;
  while (const dirent* entry = readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    if (entry->d_type == DT_DIR && name != "." && name != "..") {
      names.emplace_back(name);
    }
  }
  return names;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  size_t start = text.find_first_not_of(separators);
  while (start != std::string_view::npos) {
    const size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t start = text.find_first_not_of(kSpace);
  if (start == std::string_view::npos) {
    return {};
  }
  return text.substr(start, text.find_last_not_of(kSpace) - start + 1);
}

std::optional<std::string_view> keyed_text(std::string_view text, std::string_view key) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (line.starts_with(key) && line.substr(0, line.find_first_of(" \t")) == key) {
      return trim(line.substr(key.size()));
    }
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return std::nullopt;
}

std::optional<uint64_t> keyed_number(std::string_view text, std::string_view key) {
  const auto rest = keyed_text(text, key);
  return rest ? to_number(rest->substr(0, rest->find_first_of(" \t"))) : std::nullopt;
}

}  // namespace bridle
