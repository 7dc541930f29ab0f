#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "tests/support/process.h"

namespace bridle::test {

// The folder that holds bin/, tests/bin/ and the package.
std::filesystem::path build_directory();

// A temporary folder on a real disk that every user can reach, wherever the checkout is.
//   bin/   copies of Bridle's programs and `payload`, first on PATH
//   work/  where commands start, and their HOME; anyone may write to it
class Sandbox {
 public:
  Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  // Also ends the processes, and removes the mounts, that are still in it.
  ~Sandbox();

  [[nodiscard]] const std::filesystem::path& root() const { return root_; }
  // These take a name in work/, or an absolute path.
  [[nodiscard]] std::string path(std::string_view name = ".") const;
  [[nodiscard]] bool exists(std::string_view name) const;
  [[nodiscard]] std::string read(std::string_view name) const;
  void write(std::string_view name, std::string_view text, mode_t mode = 0644) const;
  // Waits for `payload mark NAME` or `echo $$ >NAME`.
  pid_t await_pid(std::string_view name) const;

  void set_env(const std::string& name, const std::string& value) { env_[name] = value; }
  // `options` with this sandbox's directory and environment wherever it names none.
  [[nodiscard]] RunOptions complete(RunOptions options) const;
  Outcome run(const Args& command, const RunOptions& options = {}) const;
  Outcome shell(const std::string& script, const RunOptions& options = {}) const;
  [[nodiscard]] Process background(const Args& command, const RunOptions& options = {}) const;

 private:
  std::filesystem::path root_;
  Environment env_;
};

}  // namespace bridle::test
