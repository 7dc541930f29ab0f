#include "common/util/programs.h"

#include <unistd.h>

#include <filesystem>

namespace bridle {

std::string program_directory() {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
}

Result<std::string> installed_program(const char* name) {
  const std::filesystem::path directory = program_directory();
  for (const char* place : {".", "../libexec/bridle", "../bin"}) {
    if (const std::string path = (directory / place / name).lexically_normal();
        access(path.c_str(), X_OK) == 0) {
      return path;
    }
  }
  return fail("{} is neither in {} nor in ../libexec/bridle from there; install Bridle again", name,
              directory.string());
}

}  // namespace bridle
