#include "agent/notify/notice_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "common/text/unit_text.h"
#include "common/util/text.h"

namespace bridle::agent {
namespace {

std::string headline(const Notice& notice) {
  const std::map<Open<EventKind>, std::pair<std::string_view, std::string_view>> by_action{
      {EventKind::kThrottle, {"was throttled", "your processes were throttled"}},
      {EventKind::kUnthrottle, {"is no longer throttled", "your processes are no longer throttled"}},
      {EventKind::kSuspend, {"was suspended", ""}},
      {EventKind::kVacate, {"was checkpointed and stopped", ""}},
      {EventKind::kResume, {"goes on", ""}},
      {EventKind::kEnd, {"was ended", ""}},
      {EventKind::kKill, {"", "some of your processes were killed"}},
      {EventKind::kEase, {"", "your use has fallen"}}};
  const LoggedEvent& logged = notice.about;
  if (logged.event.rule == Rule::kMail) {
    return printable(fmt::format("Bridle: job {} has {}", logged.job.value_or(JobId()).text,
                                 logged.event.action == EventKind::kStart    ? "started"
                                 : logged.event.action == EventKind::kFinish ? "succeeded"
                                                                             : "failed"));
  }
  const auto found = by_action.find(logged.event.action);
  const auto [of_job, of_user] =
      found != by_action.end() ? found->second
                               : decltype(found->second){"has a warning", "a warning about your processes"};
  return printable(
      fmt::format("Bridle on {}: {}", notice.host,
                  logged.job ? fmt::format("job {} {}", logged.job->text, of_job) : std::string(of_user)));
}

std::vector<std::string> body_lines(const Notice& notice) {
  const Event& event = notice.about.event;
  std::vector<std::string> lines{fmt::format("At {}, {}", format_local_time(event.time), event.message)};
  for (const auto& sentence : {event.lifts, event.advice, notice.site_advice}) {
    if (sentence) {
      lines.push_back(*sentence);
    }
  }
  if (notice.skipped > 0) {
    lines.push_back(fmt::format("{} earlier notices like this one were not sent", notice.skipped));
  }
  lines.push_back(fmt::format("`bridle why {}` says more", notice.about.job
                                                               ? notice.about.job->text
                                                               : "--user " + notice.about.user.value_or("")));
  for (std::string& line : lines) {
    line = printable(line);
    line.front() = static_cast<char>(toupper(static_cast<unsigned char>(line.front())));
    line += line.ends_with('.') ? "" : ".";
  }
  return lines;
}

}  // namespace

// With carriage returns, since an editor may have the terminal in raw mode.
std::string terminal_text(const Notice& notice) {
  return fmt::format("\r\n{}\r\n{}\r\n", headline(notice), fmt::join(body_lines(notice), "\r\n"));
}

std::string mail_text(const Notice& notice) {
  return fmt::format(
      "To: {}\nSubject: {}\nAuto-Submitted: auto-generated\nMIME-Version: 1.0\n"
      "Content-Type: text/plain; charset=UTF-8\nContent-Transfer-Encoding: 8bit\n\n{}\n",
      printable(notice.about.user.value_or("")), headline(notice), fmt::join(body_lines(notice), "\n\n"));
}

}  // namespace bridle::agent
