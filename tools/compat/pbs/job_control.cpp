// qdel, qhold and qrls.
#include <algorithm>
#include <array>

#include "tools/compat/pbs/pbs_text.h"
#include "tools/compat/pbs/programs.h"
#include "tools/compat/programs/jobs.h"

namespace bridle::compat::pbs {
namespace {

Result<int> act_on_named(const Given& given, const JobAction& action) {
  std::vector<JobId> ids = TRY(parse_job_ids(given.operands));
  if (ids.empty()) {
    return misused("it needs the id of a job");
  }
  const std::vector<JobBrief> known = TRY(find_jobs({.ids = ids}));
  int status = 0;
  std::erase_if(ids, [&](const JobId& id) {
    const auto job = std::ranges::find(known, array_of(id), &JobBrief::id);
    if (job != known.end() && job->state != JobState::kEnded) {
      return false;
    }
    remark(
        fmt::format("{} {}", job == known.end() ? "Unknown Job Id" : "Job has finished", id_text(id, false)));
    status = job == known.end() ? kUnknownJob : kHasFinished;
    return true;
  });
  return std::max(status, TRY(act_on(ids, action)));
}

constexpr auto kQdelOptions = std::to_array<OptionRow>({
    {"-W", "force|SECONDS", "With no grace, or with no more than that"},
    accepted("-x", "", "the record stays"),
});

constexpr auto kHoldOptions = std::to_array<OptionRow>({
    accepted("-h", "TYPES", "a hold is of the rank of whoever sets it"),
});

Result<int> qdel(const Given& given) {
  const std::string wait = given.value("-W").value_or("");
  const auto seconds = parse_whole(wait == "force" ? "0" : wait, 0);
  if (!wait.empty() && !seconds) {
    return misused("-W takes force, or a number of seconds");
  }
  return act_on_named(
      given, KillRequest{.grace = seconds ? std::optional(std::chrono::seconds(*seconds)) : std::nullopt});
}

}  // namespace

Program qdel_program() {
  return {.name = "qdel",
          .operands = "ID...",
          .summary = "Cancel jobs",
          .options = {kQdelOptions},
          .action = qdel,
          .misuse_status = 2};
}

Program qhold_program() {
  return {.name = "qhold",
          .operands = "ID...",
          .summary = "Keep waiting jobs from starting",
          .options = {kHoldOptions},
          .action = [](const Given& given) { return act_on_named(given, HoldRequest{}); },
          .misuse_status = 2};
}

Program qrls_program() {
  return {.name = "qrls",
          .operands = "ID...",
          .summary = "Let held jobs start",
          .options = {kHoldOptions},
          .action = [](const Given& given) { return act_on_named(given, HoldRequest{.release = true}); },
          .misuse_status = 2};
}

}  // namespace bridle::compat::pbs
