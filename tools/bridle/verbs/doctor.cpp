#include "tools/bridle/command.h"
#include "tools/bridle/views/views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Diagnosis diagnose() {
  Client client;
  auto diagnosis = query<Diagnosis>(client, DoctorRequest{});
  if (diagnosis) {
    return std::move(*diagnosis);
  }
  // The client's errors read "cause; remedy".
  const std::string& message = diagnosis.error().message;
  const size_t cause_end = message.find("; ");
  Check agent{.name = "agent", .essential = true, .detail = message.substr(0, cause_end)};
  if (cause_end != std::string::npos) {
    agent.remedy = message.substr(cause_end + 2);
  }
  return {.checks = {agent}};
}

Result<int> doctor(const Invocation& invocation) {
  const Diagnosis diagnosis = diagnose();
  TRY(print(invocation.has("json") ? diagnosis_json(diagnosis) : diagnosis_text(diagnosis)));
  return can_run_jobs(diagnosis) ? 0 : 1;
}

}  // namespace

Command doctor_command() {
  return {.name = "doctor",
          .summary = "Try what this host can enforce, and give the remedy for what it cannot",
          .details = "Exits 1 if something failed that no job can run without.",
          .options = {kJsonOption},
          .action = doctor};
}

}  // namespace bridle::cli
