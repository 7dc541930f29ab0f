#include "tools/bridle/steps/shell_job.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include "common/text/record_text.h"
#include "tools/bridle/caught_signals.h"
#include "tools/bridle/steps/remote_step.h"
#include "tools/bridle/waiting_for_jobs.h"
#include "tools/client/output.h"
#include "tools/client/own_process.h"

namespace bridle::cli {

Status make_shell_job(SubmitRequest& request) {
  request.interactive = true;
  request.options.sharing.on_node_failure = OnNodeFailure::kEnd;
  request.stream = StreamAddress{TRY(random_token())};
  catch_signals({SIGHUP, SIGINT, SIGTERM});
  return {};
}

Result<int> attend_shell_job(const JobId& id, const SubmitRequest& request) {
  const auto started = await_start(id, [&] {
    const auto reason = why_it_waits(id);
    say(fmt::format("job {} waits{}; Ctrl-C cancels it", id.text, reason ? ": " + *reason : ""));
  });
  if (const auto signal = take_caught_signal()) {
    cancel_and_die(id, signal->number);
  }
  const JobRecord record = TRY(started);
  if (!record.is_at_rest()) {
    const bool has_terminal = isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
    if (has_terminal) {
      say(fmt::format("{} runs on {}", job_title(record), fmt::join(record.nodes, ", ")));
    }
    const auto outcome =
        attend({record.id, request.stream->token, {{record.nodes.front()}}, has_terminal, false, true});
    if (!outcome) {
      std::ignore = act_on_jobs({&record.id.text, 1}, KillRequest{});
      return Failure(outcome.error());
    }
    if (outcome->signal) {
      cancel_and_die(record.id, *outcome->signal);
    }
  }
  Client client;
  return exit_status(TRY(await_end(client, record.id)));
}

}  // namespace bridle::cli
