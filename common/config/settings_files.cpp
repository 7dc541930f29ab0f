#include "common/config/settings_files.h"

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle {
namespace {

namespace fs = std::filesystem;

constexpr off_t kLargestFile = 1 << 20;
constexpr const char* kLastGoodName = "/last-good-settings";

Status check_trusted(const std::string& path, const struct stat& status) {
  return geteuid() == 0 ? check_only_root_can_write(path, status) : Status();
}

// Editors and package managers leave files such as .#a.toml, a.toml~ and a.toml.dpkg-old.
bool is_drop_in(const fs::path& path) {
  return same_word(path.extension().native(), ".toml") && path.filename().native().find_first_of(".#~") != 0;
}

Result<std::vector<std::string>> find_drop_ins(const std::string& folder) {
  std::vector<std::string> paths;
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) {
      return paths;
    }
    return fail_errno("{}: cannot look for drop-ins", printable(folder));
  }
  TRY(check_trusted(folder, status));
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (is_drop_in(entry->path())) {
      paths.push_back(entry->path());
    }
  }
  if (error) {
    return fail_with_code(error.value(), printable(folder) + ": cannot list the drop-ins");
  }
  std::ranges::sort(paths);
  return paths;
}

Result<std::string> read_settings_file(const std::string& path) {
  const std::string name = printable(path);
  // Opening a FIFO would otherwise wait for a writer.
  const auto file = open_file(path, O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (!file || fstat(file->get(), &status) != 0) {
    return fail_with_code(file ? errno : file.error().code, name + ": cannot read the settings");
  }
  if (!S_ISREG(status.st_mode)) {
    return fail("{}: it is {}; settings must be in a regular file", name,
                S_ISDIR(status.st_mode) ? "a directory" : "a pipe or a device");
  }
  if (status.st_size > kLargestFile) {
    return fail("{}: it has {} bytes, and a settings file may have at most 1 MiB", name, status.st_size);
  }
  TRY(check_trusted(path, status));
  auto text = read_all(file->get());
  return text ? text : fail_with_code(text.error().code, name + ": cannot read the settings");
}

}  // namespace

Status check_only_root_can_write(const std::string& path, const struct stat& status) {
  const std::string word = shell_words(std::span(&path, 1));
  if (status.st_uid != 0) {
    return fail("{}: it belongs to uid {}, who could gain root's powers through it; run: chown root {}",
                printable(path), status.st_uid, word);
  }
  // The group's bits also show what an access list grants.
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return fail("{}: users other than root may write it, and so gain root's powers; run: chmod go-w {}",
                printable(path), word);
  }
  return {};
}

SettingsTexts read_settings_files(const SettingsSource& source) {
  SettingsTexts files;
  // A broken link is a mistake to report, not a wish for no settings.
  struct stat status {};
  if (source.required || lstat(source.file.c_str(), &status) == 0 || errno != ENOENT) {
    files.push_back({source.file, read_settings_file(source.file)});
  }
  const std::string folder = fs::path(source.file).replace_extension(".d");
  const auto drop_ins = find_drop_ins(folder);
  if (!drop_ins) {
    files.push_back({folder, Failure(drop_ins.error())});
    return files;
  }
  for (const std::string& path : *drop_ins) {
    files.push_back({path, read_settings_file(path)});
  }
  return files;
}

// Each path and each text ends in a NUL, which neither can hold.
Status keep_last_good(const SettingsTexts& files, const std::string& state_directory) {
  std::string copy;
  for (const SettingsText& file : files) {
    copy += file.path + '\0' + TRY(file.text) + '\0';
  }
  return replace_file(state_directory + kLastGoodName, copy);
}

std::optional<SettingsTexts> read_last_good(const std::string& state_directory) {
  const auto copy = read_file(state_directory + kLastGoodName);
  if (!copy) {
    return std::nullopt;
  }
  SettingsTexts files;
  std::istringstream parts(*copy);
  for (std::string path, text; std::getline(parts, path, '\0') && std::getline(parts, text, '\0');) {
    files.push_back({path, text});
  }
  return files;
}

}  // namespace bridle
