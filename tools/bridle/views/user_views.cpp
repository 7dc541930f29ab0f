#include <fmt/format.h>

#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "tools/bridle/views/explanation.h"
#include "tools/bridle/views/table.h"
#include "tools/bridle/views/views.h"

namespace bridle::cli {
namespace {

std::string use_sentence(const UserStanding& user) {
  const auto against = [](const auto& limit) {
    return limit ? fmt::format(" (the limit is {})", format_exactly(*limit)) : "";
  };
  return user.cpus ? fmt::format("{}they use {:.2f} CPUs{}, {} of memory{} and {} of I/O a second{}",
                                 user.exempts_jobs ? "outside any job " : "", *user.cpus,
                                 against(user.limits.cpus), cell(user.memory), against(user.limits.memory),
                                 cell(user.io_rate), against(user.limits.io_rate))
                   : "no process of theirs that counts has been measured";
}

}  // namespace

std::string events_table(std::span<const LoggedEvent> events) {
  Table table;
  table.add({"TIME", "JOB", "USER", "ACTION", "RULE", "WHY"});
  for (const auto& [job, uid, user, event] : events) {
    table.add({format_local_time(event.time), job ? job->text : "-", user.value_or("-"), action_text(event),
               word_for(event.rule), event.message});
  }
  return table.text();
}

std::vector<std::string> explain(const UserStanding& user) {
  if (!user.watched) {
    return {printable(user.user + " is under no login policy")};
  }
  std::vector<std::string> lines{
      user.level == 0 ? user.user + " has no penalty"
                      : fmt::format("{} is at step {} of {} ({}){}", user.user, user.level, user.steps.size(),
                                    user.steps.at(user.level - 1),
                                    user.dry_run ? ", in a dry run that changes nothing" : "")};
  const auto cause = std::find_if(user.events.rbegin(), user.events.rend(), [](const LoggedEvent& logged) {
    const auto& action = logged.event.action;
    return action == EventKind::kWarn || action == EventKind::kThrottle || action == EventKind::kKill;
  });
  if (cause != user.events.rend()) {
    lines.push_back(fmt::format("at {}, {}", format_local_time(cause->event.time), cause->event.message));
  }
  if (user.throttled_cpus) {
    lines.push_back(
        fmt::format("all their processes are throttled to {} CPUs", format_cpus(*user.throttled_cpus)));
  }
  if (user.lifts_in) {
    lines.push_back(
        fmt::format("the penalty is over after another {} of light use", format_duration(*user.lifts_in)));
  }
  if (user.offences > 0) {
    lines.push_back(
        fmt::format("they have had {} before, so the next starts higher",
                    user.offences == 1 ? "a penalty" : fmt::format("{} penalties", user.offences)));
  }
  lines.push_back(use_sentence(user));
  if (user.advice && user.level > 0) {
    lines.push_back(*user.advice);
  }
  std::transform(lines.begin(), lines.end(), lines.begin(), printable);
  return lines;
}

}  // namespace bridle::cli
