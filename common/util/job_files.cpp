#include "common/util/job_files.h"

#include <sys/stat.h>

#include <array>
#include <filesystem>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle {
namespace {

std::string_view remedy_for(int code, bool writing) {
  switch (code) {
    case ENOENT:
      return writing ? "make its directory first, or name another file" : "check the name";
    case EISDIR:
      return "name a file, not a directory";
    case EACCES:
    case EPERM:
    case EROFS:
      return writing ? "name a file that you may write" : "name a file that you may read";
    case ENOSPC:
    case EDQUOT:
      return "free some space, or name a file elsewhere";
    default:
      return "name another file";
  }
}

Failure cannot_open(std::string_view option, const std::string& path, int code) {
  Failure failure = fail_with_code(code, fmt::format("{}: cannot open '{}'", option, printable(path)));
  failure.value().message += fmt::format("; {}", remedy_for(code, option != "--input"));
  return failure;
}

mode_t type_of(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

bool same_regular_file(int first, int second) {
  struct stat one {};
  struct stat other {};
  return fstat(first, &one) == 0 && fstat(second, &other) == 0 && S_ISREG(one.st_mode) &&
         one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

Status check_distinct(std::string_view option, const Fd& file, std::string_view other_option,
                      const Fd& other) {
  if (same_regular_file(file.get(), other.get())) {
    return fail("{} and {} name the same file, so one would overwrite the other; give each its own", option,
                other_option);
  }
  return {};
}

Result<Fd> open_for_reading(const std::optional<std::string>& path) {
  if (!path) {
    return Fd();
  }
  auto file = open_file(*path, O_RDONLY);
  if (!file) {
    return cannot_open("--input", *path, file.error().code);
  }
  if (type_of(file->get()) == S_IFDIR) {
    return cannot_open("--input", *path, EISDIR);
  }
  return file;
}

}  // namespace

Result<Fd> JobFiles::open_for_writing(std::string_view option, const std::optional<std::string>& path,
                                      bool appends) {
  if (!path) {
    return Fd();
  }
  // O_EXCL would say for certain whether the file is new, but it refuses a link to a file yet to be made.
  std::error_code ignored;
  const bool existed = std::filesystem::exists(*path, ignored);
  auto file = open_file(*path, O_WRONLY | O_CREAT | O_APPEND, 0666);
  if (!file) {
    return cannot_open(option, *path, file.error().code);
  }
  if (!existed) {
    const bool is_link = std::filesystem::is_symlink(*path, ignored);
    created_.push_back(is_link ? std::filesystem::canonical(*path, ignored).string() : *path);
  }
  // `--report /dev/stdout >>log` must not empty the log.
  const int fd = file->get();
  if (!appends && type_of(fd) == S_IFREG && !same_regular_file(fd, STDOUT_FILENO) &&
      !same_regular_file(fd, STDERR_FILENO)) {
    to_empty_.push_back(fd);
  }
  return file;
}

Result<JobFiles> JobFiles::open(const JobPaths& paths) {
  JobFiles files;
  for (const auto& path : {paths.output, paths.error}) {
    // If this fails, so does the opening, which says why.
    if (std::error_code ignored; path && paths.makes_directories) {
      std::filesystem::create_directories(std::filesystem::path(*path).parent_path(), ignored);
    }
  }
  files.input_ = TRY(open_for_reading(paths.input));
  files.output_ = TRY(files.open_for_writing("--output", paths.output, paths.appends_output));
  files.error_ = TRY(files.open_for_writing("--error", paths.error, paths.appends_error));
  files.report_ = TRY(files.open_for_writing("--report", paths.report, false));
  TRY(check_distinct("--input", files.input_, "--output", files.output_));
  TRY(check_distinct("--input", files.input_, "--error", files.error_));
  TRY(check_distinct("--input", files.input_, "--report", files.report_));
  TRY(check_distinct("--output", files.output_, "--report", files.report_));
  TRY(check_distinct("--error", files.error_, "--report", files.report_));
  return files;
}

JobFiles::JobFiles(JobFiles&& other) noexcept = default;

JobFiles::~JobFiles() {
  for (const std::string& path : created_) {
    // A file with something in it has been taken up by another job meanwhile.
    struct stat status {};
    if (lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0) {
      unlink(path.c_str());
    }
  }
}

Status JobFiles::keep() {
  created_.clear();
  for (const int fd : std::exchange(to_empty_, {})) {
    if (ftruncate(fd, 0) != 0) {
      return fail_errno("cannot empty the job's --output, --error or --report file");
    }
  }
  return {};
}

Status JobFiles::redirect() const {
  const std::array<int, 3> sources{input_.get(), output_.get(), error_fd()};
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (sources.at(stream) >= 0 && dup2(sources.at(stream), stream) < 0) {
      return fail_errno("cannot redirect the job's descriptor {}", stream);
    }
  }
  return {};
}

int JobFiles::error_fd() const { return error_ ? error_.get() : output_.get(); }

int JobFiles::report_fd() const { return report_.get(); }

}  // namespace bridle
