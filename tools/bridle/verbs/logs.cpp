#include <fmt/ranges.h>
#include <sys/stat.h>

#include <array>
#include <utility>

#include "common/text/file_patterns.h"
#include "common/text/record_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/listing.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

constexpr Duration kFollowInterval = std::chrono::milliseconds(100);

// Copies what a file has gained to one of our own streams.
struct Tail {
  std::optional<std::string> path;
  int stream = STDOUT_FILENO;
  off_t offset = 0;

  // It opens the file each time, since only that makes NFS look for news.
  Status copy_news() {
    if (!path) {
      return {};
    }
    const Fd file = TRY(open_file(*path, O_RDONLY | O_NONBLOCK));
    struct stat status {};
    if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
      return fail("its output goes to {}, which is not a file that can be read again", quote(*path));
    }
    // A restore may have taken the file back.
    offset = std::min(offset, status.st_size);
    std::string bytes(size_t{64} << 10, '\0');
    for (ssize_t count = 0;
         offset < status.st_size && (count = pread(file.get(), bytes.data(), bytes.size(), offset)) > 0;
         offset += count) {
      TRY(write_all(stream, {bytes.data(), static_cast<size_t>(count)}));
    }
    return {};
  }
};

Status check_has_output(const JobRecord& record) {
  if (record.redacted) {
    return fail("job {} belongs to {}: only the job's owner or an operator may see its output",
                record.id.text, record.user);
  }
  return record.output
             ? Status()
             : fail("{} writes to its caller's terminal or pipe, and to no file", job_title(record));
}

// With `until`, it follows the file until that job or array has ended.
Status print_output(Client& client, JobRecord record, const std::optional<JobId>& until) {
  TRY(check_has_output(record));
  // Until it starts, a file of that name is an older job's.
  while (until && !record.started_at && !record.is_at_rest()) {
    record = TRY(client.ask_for<JobReply>(WaitRequest{record.id, record.state}, {.patience = std::nullopt}))
                 .record;
  }
  if (!record.started_at) {
    say(fmt::format("{0} has not started, so it has no output; `bridle why {1}` says more", job_title(record),
                    record.id.text));
    return {};
  }
  if (record.nodes.size() > 1 && record.output->find(record.nodes.front()) != std::string::npos) {
    say(fmt::format("this is the file of {}; with %N, each of the job's nodes has its own",
                    record.nodes.front()));
  }
  std::array tails{Tail{record.output},
                   Tail{record.error == record.output ? std::nullopt : record.error, STDERR_FILENO}};
  const auto copy_news = [&] { return tails[0].copy_news().and_then([&] { return tails[1].copy_news(); }); };
  const auto waiter = [&](int fd, std::optional<Duration> timeout) -> Result<bool> {
    while (fd >= 0 && !TRY(wait_readable(fd, kFollowInterval))) {
      // A file server may not show a new file at once.
      if (const Status copied = copy_news(); !copied && copied.error().code != ENOENT) {
        return fail("{}", copied.error().message);
      }
    }
    return wait_readable(fd, timeout);
  };
  if (until) {
    TRY(Client(waiter).ask_for<JobReply>(WaitRequest{*until}, {.patience = std::nullopt}));
  }
  return copy_news().map_error([&](Error error) {
    error.message += error.code == ENOENT && record.queueing
                         ? fmt::format("; the job wrote it on {}", fmt::join(record.nodes, ", "))
                         : "";
    return error;
  });
}

// Task after task. They may share one file.
Status print_tasks(Client& client, const JobRecord& array, bool follows) {
  const bool is_shared = !has_pattern(*array.output, "ja");
  std::optional<std::string> last;
  const auto print_task = [&](JobRecord&& task) {
    const auto until = follows ? std::optional(is_shared ? array.id : task.id) : std::nullopt;
    return std::exchange(last, task.output) == task.output ? Status()
                                                           : print_output(client, std::move(task), until);
  };
  if (!follows) {
    return visit_tasks(array, true, [&](JobRecord&& task) {
      return task.started_at ? print_task(std::move(task)) : Status();
    });
  }
  const IndexSet& indexes = array.array->tasks;
  for (auto index = indexes.next(); index; index = indexes.next(*index + 1)) {
    TRY(print_task(TRY(fetch_job(task_id(array_of(array.id), *index).text))));
  }
  return {};
}

Result<int> logs(const Invocation& invocation) {
  Client client;
  const JobRecord record = TRY(fetch_job(invocation.operands.front()));
  TRY(check_has_output(record));
  const bool follows = invocation.has("follow");
  TRY(record.array ? print_tasks(client, record, follows)
                   : print_output(client, record, follows ? std::optional(record.id) : std::nullopt));
  return 0;
}

}  // namespace

Command logs_command() {
  return {.name = "logs",
          .operands = "ID",
          .summary = "Print a job's output",
          .details = "For an array or a range, it prints that of each task in turn.",
          .min_operands = 1,
          .max_operands = 1,
          .options = {{"follow", "", "Wait for the job to start, and go on until it ends", "f"}},
          .action = logs};
}

}  // namespace bridle::cli
