#include <fmt/ranges.h>
#include <unistd.h>

#include "common/text/record_text.h"
#include "tools/bridle/caught_signals.h"
#include "tools/bridle/job_request.h"
#include "tools/bridle/steps/remote_step.h"
#include "tools/bridle/submission.h"
#include "tools/bridle/waiting_for_jobs.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

constexpr Duration kUnremarkedWait = std::chrono::seconds(1);

void say_why_it_waits(const JobId& id) {
  const auto shown =
      Client().ask_once(ShowRequest{id}, kUnremarkedWait).and_then(Client::answer_in<JobReply>);
  const auto conditions =
      shown ? shown->record.queueing.value_or(Queueing()).conditions : std::vector<std::string>();
  say(fmt::format("job {} waits{}; Ctrl-C cancels it", id.text,
                  conditions.empty() ? "" : ": " + conditions.front()));
}

Result<JobRecord> await_start(const JobId& id) {
  bool has_remarked = false;
  Client client([&](int fd, std::optional<Duration> timeout) -> Result<bool> {
    if (fd >= 0 && !has_remarked && !TRY(wait_unless_interrupted(fd, kUnremarkedWait))) {
      has_remarked = true;
      say_why_it_waits(id);
    }
    return wait_unless_interrupted(fd, timeout);
  });
  JobRecord record;
  do {
    record = TRY(client.ask_for<JobReply>(WaitRequest{id, record.state}, {.patience = std::nullopt})).record;
  } while (record.state == JobState::kQueued || record.state == JobState::kHeld);
  return record;
}

Result<int> shell(const Invocation& given) {
  Invocation invocation = given;
  if (const char* own = std::getenv("SHELL"); invocation.operands.empty()) {
    invocation.operands = {own != nullptr && *own != '\0' ? own : "/bin/sh"};
  }
  SubmitRequest request = TRY(submit_request(invocation));
  request.interactive = true;
  request.options.sharing.on_node_failure = OnNodeFailure::kEnd;
  request.stream = StreamAddress{TRY(random_token())};
  catch_signals({SIGHUP, SIGINT, SIGTERM});
  const Accepted accepted = TRY(Client().ask_for<Accepted>(request));
  for (const std::string& notice : accepted.notices) {
    say(notice);
  }
  const auto started = await_start(accepted.id);
  if (const auto signal = take_caught_signal()) {
    cancel_and_die(accepted.id, *signal);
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

// It needs its terminal, so nothing that would run it again, and a warning would not get past bridle-step.
bool suits_a_shell(const JobOption& option) {
  return !option.name.starts_with("checkpoint") && option.name != "resume" && option.name != "on-limit" &&
         option.name != "on-node-failure" && option.name != "warn";
}

}  // namespace

Command shell_command() {
  return {.name = "shell",
          .operands = "[-- CMD...]",
          .summary = "Queue a job, and give it this terminal when it starts",
          .details =
              "It runs your $SHELL unless you give a command, and the job ends when that does. Enter ~ . "
              "leaves\na shell that does not answer.",
          .max_operands = kAnyNumber,
          .operands_are_a_command = true,
          .options = with_placement_options({}),
          .takes_job_option = suits_a_shell,
          .action = shell,
          .failure_status = kExitRefused};
}

}  // namespace bridle::cli
