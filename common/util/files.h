#pragma once

#include <fcntl.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/util/handles.h"
#include "common/util/result.h"

namespace bridle {

// Descriptors are always opened close-on-exec. A relative path starts at `directory`.
Result<Fd> open_file(const std::string& path, int flags, mode_t mode = 0, int directory = AT_FDCWD);
Result<std::string> read_all(int fd);
Result<std::string> read_file(const std::string& path, int directory = AT_FDCWD);
Status write_all(int fd, std::string_view data);
// Gives a private file that text, unless it has it already. A crash leaves the old text or the new.
Status replace_file(const std::string& path, std::string_view text);

// Writes to a file that exists, as the kernel's control files do.
Status write_control(const std::string& path, std::string_view data, int directory = AT_FDCWD);
// The names of the directories in `path`.
Result<std::vector<std::string>> list_directories(const std::string& path, int directory = AT_FDCWD);

// The non-empty pieces between any of `separators`.
std::vector<std::string_view> split(std::string_view text, std::string_view separators = " \t\n");
std::string_view trim(std::string_view text);

// All of `text` as a number, or nothing.
template <typename Number = uint64_t>
std::optional<Number> to_number(std::string_view text, int base = 10) {
  Number number{};
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (parsed.ec != std::errc{} || parsed.ptr != text.data() + text.size()) {
    return std::nullopt;
  }
  return number;
}

// The rest of the line that starts with the word `key`, as in memory.stat ("anon") or a status file ("Uid:").
std::optional<std::string_view> keyed_text(std::string_view text, std::string_view key);
// The first word of that, as a number.
std::optional<uint64_t> keyed_number(std::string_view text, std::string_view key);

}  // namespace bridle
