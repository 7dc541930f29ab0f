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

}  // namespace bridle::cli
