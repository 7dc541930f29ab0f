#include "common/text/unit_text.h"
#include "tools/bridle/command.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<int> signal_jobs(const Invocation& invocation) {
  const auto signal = parse_signal(invocation.operands.front());
  if (!signal) {
    return misuse(signal.error().message);
  }
  return status_of(
      TRY(act_on_jobs(std::span(invocation.operands).subspan(1), SignalRequest{.signal = *signal})));
}

}  // namespace

Command signal_command() {
  return {.name = "signal",
          .operands = "SIG ID...",
          .summary = "Send a signal to every process of some jobs",
          .details = "SIG is a name or a number, with no dash: USR1, sigterm, 15.",
          .min_operands = 2,
          .max_operands = kAnyNumber,
          .action = signal_jobs};
}

}  // namespace bridle::cli
