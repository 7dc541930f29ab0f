#include "common/runtime/log.h"

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <sys/stat.h>
#include <systemd/sd-journal.h>

#include <cstdlib>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle {
namespace {

bool stderr_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status {};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         fmt::format("{}:{}", status.st_dev, status.st_ino) == stream;
}

}  // namespace

Log::Log(bool with_events) : journal_(stderr_is_journal()), with_events_(with_events) {}

void Log::info(std::string_view message) const { write(LOG_INFO, message, {}); }

void Log::warn(std::string_view message) const {
  for (const auto line : split(message, "\n")) {
    write(LOG_WARNING, line, {});
  }
}

void Log::warn_if(const Status& status) const {
  if (!status) {
    warn(status.error().message);
  }
}

void Log::event(const LoggedEvent& logged) const {
  if (!with_events_) {
    return;
  }
  const auto& [job, uid, user, event] = logged;
  std::vector<std::string> fields{"BRIDLE_ACTION=" + word_for(event.action),
                                  "BRIDLE_RULE=" + word_for(event.rule)};
  std::string subject = user.value_or("the host");
  if (user) {
    fields.push_back("BRIDLE_USER=" + *user);
  }
  if (job) {
    fields.push_back("BRIDLE_JOB_ID=" + job->text);
    subject = fmt::format("job {} of {}", job->text, subject);
  }
  if (event.dry_run) {
    fields.emplace_back("BRIDLE_DRY_RUN=1");
  }
  write(event.action == EventKind::kEnd || !job ? LOG_NOTICE : LOG_INFO,
        fmt::format("{}: {}{}: {}", subject, word_for(event.action), event.dry_run ? " (dry run)" : "",
                    event.message),
        std::move(fields));
}

void Log::write(int priority, std::string_view message, std::vector<std::string> fields) const {
  if (!journal_) {
    // There is nowhere to report a log that cannot be written.
    std::ignore =
        write_all(STDERR_FILENO, fmt::format("{}: {}\n", program_invocation_short_name, printable(message)));
    return;
  }
  fields.push_back("MESSAGE=" + printable(message));
  fields.push_back(fmt::format("PRIORITY={}", priority));
  std::vector<iovec> parts;
  parts.reserve(fields.size());
  for (auto& field : fields) {
    parts.push_back({.iov_base = field.data(), .iov_len = field.size()});
  }
  sd_journal_sendv(parts.data(), static_cast<int>(parts.size()));
}

}  // namespace bridle
