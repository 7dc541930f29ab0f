#include "common/base/unit_text.h"
#include "tools/bridle/client.h"
#include "tools/bridle/command.h"
#include "tools/bridle/output.h"

namespace bridle::cli {
namespace {

Result<int> signal_jobs(const Invocation& invocation) {
  const auto signal = parse_signal(invocation.operands.front());
  if (!signal) {
    return misuse(signal.error().message);
  }
  Client client;
  int status = 0;
  for (const std::string& id : std::span(invocation.operands).subspan(1)) {
    if (const auto done = Client::answer_in<Done>(TRY(client.ask(SignalRequest{{id}, *signal}))); !done) {
      say(done.error().message);
      status = 1;
    }
  }
  return status;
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
