#include "tools/bridle/waiting_for_jobs.h"

#include "common/text/record_text.h"
#include "tools/bridle/caught_signals.h"
#include "tools/client/output.h"

namespace bridle::cli {

Result<JobRecord> await_end(Client& client, const JobId& id) {
  JobRecord record = TRY(client.ask_for<JobReply>(WaitRequest{id}, {.patience = std::nullopt})).record;
  for (const std::string& line : end_explanation(record)) {
    say(line);
  }
  if (record.reason == EndReason::kExited && !record.exit_code) {
    say(job_title(record) + " has ended, but its exit status is not known");
  }
  return record;
}

void cancel_and_die(const JobId& id, int signal) {
  std::signal(signal, SIG_DFL);
  const auto killed = act_on_jobs({&id.text, 1}, KillRequest{});
  say(killed && status_of(*killed) == 0
          ? fmt::format("job {} was cancelled", id.text)
          : fmt::format("job {0} may not have ended; run `bridle kill {0}`", id.text));
  die_of(signal);
}

Result<JobRecord> wait_or_cancel(const JobId& id) {
  Client client(wait_unless_interrupted);
  auto record = await_end(client, id);
  if (const auto signal = record ? std::nullopt : take_caught_signal()) {
    cancel_and_die(id, signal->number);
  }
  return record;
}

Result<JobRecord> await_start(const JobId& id, const std::function<void()>& on_delay) {
  bool has_remarked = false;
  Client client([&](int fd, std::optional<Duration> timeout) -> Result<bool> {
    if (fd >= 0 && !has_remarked && !TRY(wait_unless_interrupted(fd, std::chrono::seconds(1)))) {
      has_remarked = true;
      on_delay();
    }
    return wait_unless_interrupted(fd, timeout);
  });
  JobRecord record;
  do {
    record = TRY(client.ask_for<JobReply>(WaitRequest{id, record.state}, {.patience = std::nullopt})).record;
  } while (record.state == JobState::kQueued || record.state == JobState::kHeld);
  return record;
}

std::optional<std::string> why_it_waits(const JobId& id) {
  const auto shown =
      Client().ask_once(ShowRequest{id}, std::chrono::seconds(1)).and_then(Client::answer_in<JobReply>);
  const auto conditions =
      shown ? shown->record.queueing.value_or(Queueing()).conditions : std::vector<std::string>();
  return conditions.empty() ? std::nullopt : std::optional(conditions.front());
}

}  // namespace bridle::cli
