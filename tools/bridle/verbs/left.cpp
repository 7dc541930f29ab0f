#include <cstdlib>

#include "tools/bridle/command.h"
#include "tools/bridle/views/views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

// A number, so that a script can compare it without a special case.
constexpr int64_t kNoLimit = std::numeric_limits<int32_t>::max();

Result<int> left(const Invocation& invocation) {
  StatusRequest request;
  if (!invocation.operands.empty()) {
    request.id = JobId{invocation.operands.front()};
  }
  // A process in a job has an agent already, so none is started for one that may be in no job.
  Client client;
  const bool in_doubt = !request.id && std::getenv("BRIDLE_SOCKET") == nullptr;
  const auto status = (in_doubt ? client.ask_once(request, kPatience) : client.ask(request))
                          .and_then(Client::answer_in<StatusReply>);
  if (!status) {
    return request.id ? Failure(status.error())
                      : fail("{}; run it inside a job, or give a job's id", status.error().message);
  }
  const int64_t seconds =
      status->time_left ? std::chrono::floor<std::chrono::seconds>(*status->time_left).count() : kNoLimit;
  return print(invocation.has("json") ? status_json(*status)
                                      : fmt::format("{}\n", std::min(seconds, kNoLimit)));
}

}  // namespace

Command left_command() {
  return {.name = "left",
          .operands = "[ID]",
          .summary = "Print the whole seconds that this job, or another, has left",
          .details =
              "That is the least of its wall time, its CPU time and the time to a stop; 2147483647 if it has "
              "no limit.",
          .max_operands = 1,
          .options = {kJsonOption},
          .action = left};
}

}  // namespace bridle::cli
