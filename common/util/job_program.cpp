#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "common/util/files.h"
#include "common/util/job_files.h"
#include "common/util/text.h"

// The half of job_files.h that finds and starts the job's program.
namespace bridle {
namespace {

constexpr std::string_view kDefaultSearchPath = "/bin:/usr/bin";

// Zero if `program` can be executed, or else the errno that says why not.
int obstacle(const std::string& program, const std::string& directory) {
  const std::string path = std::filesystem::path(directory) / program;
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) {
    return errno;
  }
  if (!S_ISREG(status.st_mode)) {
    return S_ISDIR(status.st_mode) ? EISDIR : EACCES;
  }
  return faccessat(AT_FDCWD, path.c_str(), X_OK, AT_EACCESS) == 0 ? 0 : errno;
}

Failure cannot_run(const std::string& program, int code, std::string_view remedy) {
  Failure failure = fail_with_code(code, fmt::format("cannot run '{}'", printable(program)));
  failure.value().message += fmt::format("; {}", remedy);
  return failure;
}

Failure not_executable(const std::string& program, int code) {
  return cannot_run(program, code,
                    code == EACCES ? "make it executable (chmod +x), or name its interpreter first"
                                   : "check the path of the program");
}

Failure not_found(const std::string& command, const std::string& directory) {
  std::string remedy = "check its spelling and PATH, or give its full path";
  if (obstacle(command, directory) == 0) {
    remedy = fmt::format("for the one in this directory, write ./{}", printable(command));
  } else if (command.find_first_of(" |;&<>") != std::string::npos) {
    remedy = "give each word separately, or run a shell line with: sh -c 'LINE'";
  } else if (command.find('=') != std::string::npos) {
    remedy = "to set a variable, use --env NAME=VALUE";
  }
  return Failure(Error{fmt::format("'{}': command not found; {}", printable(command), remedy), ENOENT});
}

std::vector<char*> c_strings(std::span<const std::string> strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) {
    pointers.push_back(const_cast<char*>(text.c_str()));
  }
  pointers.push_back(nullptr);
  return pointers;
}

// The kernel says ENOENT of a program that exists when it is the program's interpreter that does not.
std::string missing_interpreter(int program) {
  std::array<char, 256> buffer{};
  const ssize_t count = read(program, buffer.data(), buffer.size());
  std::string_view line(buffer.data(), std::max<ssize_t>(count, 0));
  line = line.substr(0, line.find('\n'));
  if (!line.starts_with("#!")) {
    return "its dynamic loader is missing; it may have been built for another system";
  }
  if (line.ends_with('\r')) {
    return "it has Windows (CRLF) line ends; convert it with dos2unix";
  }
  const auto words = split(line.substr(2));
  return fmt::format("its interpreter '{}' does not exist; install that, or correct the #! line",
                     printable(words.empty() ? "" : words.front()));
}

}  // namespace

Result<std::string> find_program(const std::string& command, const std::string& directory,
                                 std::span<const std::string> environment) {
  if (command.empty()) {
    return not_found(command, directory);
  }
  if (command.find('/') != std::string::npos) {
    const int code = obstacle(command, directory);
    return code == 0 ? Result<std::string>(command) : not_executable(command, code);
  }
  const std::string_view path = value_in(environment, "PATH").value_or(kDefaultSearchPath);
  std::optional<std::string> denied;
  for (size_t start = 0; start <= path.size();) {
    const std::string_view entry = path.substr(start, path.find(':', start) - start);
    start += entry.size() + 1;
    std::string candidate = fmt::format("{}/{}", entry.empty() ? "." : entry, command);
    const int code = obstacle(candidate, directory);
    if (code == 0) {
      return candidate;
    }
    // A directory of PATH that cannot be searched says nothing about this command.
    std::error_code ignored;
    if (code == EACCES && !denied &&
        std::filesystem::exists(std::filesystem::path(directory) / candidate, ignored)) {
      denied = candidate;
    }
  }
  return denied ? not_executable(*denied, EACCES) : not_found(command, directory);
}

Error exec_open_program(int program, std::span<const std::string> command,
                        std::span<const std::string> environment) {
  fexecve(program, c_strings(command).data(), c_strings(environment).data());
  return fail_errno("cannot run '{}'", printable(command.front())).value();
}

Error exec_program(const std::string& program, std::span<const std::string> command,
                   std::span<const std::string> environment) {
  execvpe(program.c_str(), c_strings(command).data(), c_strings(environment).data());
  const int code = errno;
  if (const auto file = open_file(program, O_RDONLY); file && code == ENOENT) {
    return {fmt::format("cannot run '{}': {}", printable(program), missing_interpreter(file->get())),
            ENOEXEC};
  }
  if (code == E2BIG) {
    return cannot_run(program, code, "shorten its arguments or its environment").value();
  }
  if (code == ENOMEM) {
    return cannot_run(program, code, "raise --mem or --rlimit").value();
  }
  return fail_with_code(code, fmt::format("cannot run '{}'", printable(program))).value();
}

}  // namespace bridle
