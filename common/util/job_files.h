#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/util/environment.h"
#include "common/util/fields.h"
#include "common/util/handles.h"
#include "common/util/result.h"

// The steps of a launch that run as the job's owner, in `bridle run` or in the agent's helper.
namespace bridle {

// The files that a job's options name. Paths are absolute.
struct JobPaths {
  std::optional<std::string> input;
  std::optional<std::string> output;
  std::optional<std::string> error;  // absent: follows the output
  std::optional<std::string> report;
  // These keep what their files hold.
  bool appends_output = false;
  bool appends_error = false;
  bool makes_directories = false;  // that its output and error lack
  BRIDLE_FIELDS(input, output, error, report, appends_output, appends_error, makes_directories);
};

// Opens a job's files without harming them, so that a job that is refused leaves nothing behind: unless
// `keep` was called, the destructor removes the files that `open` had to create.
class JobFiles {
 public:
  // Its error names the option, the file, the cause and the remedy.
  static Result<JobFiles> open(const JobPaths& paths);
  JobFiles(JobFiles&& other) noexcept;
  JobFiles& operator=(JobFiles&&) = delete;
  ~JobFiles();

  // The job will run: empties the regular files among output, error and report, the first time.
  Status keep();
  // The same for a job that has run before, whose files are left as they are.
  void keep_contents() { created_.clear(); }
  // Makes them the calling process's standard streams. Writes append, so that Bridle's own last lines follow
  // the job's. Descriptors 0 to 2 must have been in use when the files were opened.
  [[nodiscard]] Status redirect() const;
  // Each is -1 where the job has no such file.
  [[nodiscard]] int error_fd() const;
  [[nodiscard]] int report_fd() const;

 private:
  JobFiles() = default;
  Result<Fd> open_for_writing(std::string_view option, const std::optional<std::string>& path, bool appends);

  Fd input_;
  Fd output_;
  Fd error_;
  Fd report_;
  std::vector<std::string> created_;
  std::vector<int> to_empty_;
};

// Finds a command as execvp would in `directory` with the PATH of `environment`. The error's code is ENOENT
// where there is no such command, and its message gives the remedy. A relative result starts at `directory`.
Result<std::string> find_program(const std::string& command, const std::string& directory,
                                 std::span<const std::string> environment);

// Replaces the calling process, as execvp does. If it returns, the error gives the cause in the user's terms:
// a missing interpreter, say, or a script with CRLF line ends.
Error exec_program(const std::string& program, std::span<const std::string> command,
                   std::span<const std::string> environment);

// The same for a program that is open.
Error exec_open_program(int program, std::span<const std::string> command,
                        std::span<const std::string> environment);

constexpr int kExitRefused = 125;
constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;

// For an error of `find_program` or `exec_program`.
inline int launch_exit_status(const Error& error) {
  return error.code == ENOENT ? kExitNotFound : kExitCannotRun;
}

}  // namespace bridle
