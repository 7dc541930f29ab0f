#include "common/text/record_text.h"
#include "common/text/unit_text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/views/views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<std::optional<Time>> stop_time(const Invocation& invocation, Time now) {
  const auto delay = invocation.value("in");
  const auto at = invocation.value("at");
  if (delay && at) {
    return fail("--in and --at both give the stop time; use one of them");
  }
  if (!delay && !at) {
    return std::nullopt;
  }
  const auto time = at ? parse_time(*at, now, Tense::kFuture)
                       : parse_duration(*delay).and_then([&](Duration wait) -> Result<Time> {
                           return wait == Duration::max() ? fail("leave it out to set no stop time")
                                                          : Result<Time>(now + wait);
                         });
  if (!time) {
    return fail("--{}: {}", at ? "at" : "in", time.error().message);
  }
  if (*time < now) {
    return fail("--at: {} has passed; to stop the jobs now, use --in 0", format_local_time(*time));
  }
  return *time;
}

Result<int> declare_dead(const Invocation& invocation) {
  const auto node = invocation.value("node");
  if (!node || invocation.has("in") || invocation.has("at") || invocation.has("keep-bank")) {
    return misuse(
        "--dead is for a silent node, as in 'bridle drain --node NODE --dead', and takes no time or bank");
  }
  const JobList affected = TRY(Client().ask_for<JobList>(DrainRequest{.node = node, .dead = true}));
  say(fmt::format("{} is given up; if it comes back, it ends what it still runs before it gets new jobs",
                  *node));
  if (invocation.has("json")) {
    return print(jobs_json(affected.records));
  }
  for (const JobRecord& record : affected.records) {
    say(fmt::format("{} of {} is now {}", job_title(record), record.user, word_for(record.state)));
  }
  return 0;
}

Result<int> drain(const Invocation& invocation) {
  if (invocation.has("dead")) {
    return declare_dead(invocation);
  }
  const auto time = stop_time(invocation, time_now());
  if (!time) {
    return misuse(time.error().message);
  }
  const auto kept = invocation.value("keep-bank");
  // A misspelt bank would spare no one.
  if (const auto known = kept ? Client().ask_for<ShareReport>(ShareRequest{kept}) : ShareReport(); !known) {
    return fail("--keep-bank: {}", known.error().message);
  }
  const JobList affected = TRY(Client().ask_for<JobList>(
      DrainRequest{.time = *time, .node = invocation.value("node"), .keep_bank = kept}));
  say(fmt::format(
      "no job{} starts until 'bridle undrain'{}", kept ? " outside bank " + *kept : "",
      *time ? fmt::format(", and {} jobs stop at {}", kept ? "other" : "running", format_local_time(**time))
            : "; running jobs go on"));
  if (invocation.has("json")) {
    return print(jobs_json(affected.records));
  }
  for (const JobRecord& record : *time ? affected.records : std::vector<JobRecord>()) {
    say(fmt::format("{} of {}: {}", job_title(record), record.user,
                    stop_text({**time, StopCause::kDrain}, record.sharing.preempt_mode(StopCause::kDrain))));
  }
  return 0;
}

Result<int> undrain(const Invocation& invocation) {
  TRY(Client().ask_for<JobList>(DrainRequest{.lift = true, .node = invocation.value("node")}));
  return 0;
}

}  // namespace

Command drain_command() {
  return {.name = "drain",
          .summary = "Stop new jobs on this node, and announce a stop time for those that run",
          .details =
              "At the stop time each job meets its --on-preempt, and by default is ended. A later drain "
              "replaces this one.",
          .options = {{"in", "DUR", "The stop time is this long from now"},
                      {"at", "TIME", "The stop time, such as 17:00"},
                      {"keep-bank", "BANK", "Spare the jobs of this bank, and of those beneath it"},
                      {"node", "NODE", "Another node of the cluster"},
                      {"dead", "", "That node is silent and gone: its jobs meet their --on-node-failure"},
                      {"json", "", "Print the records of the jobs that it affects"}},
          .action = drain};
}

Command undrain_command() {
  return {.name = "undrain",
          .summary = "End a drain: jobs start again, and those that it suspended go on",
          .options = {{"node", "NODE", "Another node of the cluster"}},
          .action = undrain};
}

}  // namespace bridle::cli
