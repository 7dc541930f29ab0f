#include "enforce/policy/admit_sharing.h"

#include <algorithm>

#include "common/text/sharing_text.h"
#include "common/text/unit_text.h"
#include "common/util/overlay.h"

namespace bridle {
namespace {

// The signal would reach the command before it had set a handler, and so would end it.
Status check_not_due_at_once(const Warning& warning, const Limits& limits) {
  for (const auto& [option, limit] :
       {std::pair("wall-time", limits.wall_time), std::pair("cpu-time", limits.cpu_time)}) {
    if (limit && warning.lead >= *limit) {
      return fail(
          "--warn {} would come as the job starts, since its --{} is {}; warn later, or allow more time",
          format_warning(warning), option, format_duration(*limit));
    }
  }
  return {};
}

Result<std::vector<Warning>> admit_warnings(const Sharing& asked, const Sharing& defaults,
                                            const Limits& limits) {
  for (const Warning& warning : asked.warnings) {
    TRY(check_not_due_at_once(warning, limits));
  }
  std::vector<Warning> warnings = asked.warnings.empty() ? defaults.warnings : asked.warnings;
  std::erase_if(warnings, [&](const Warning& warning) { return !check_not_due_at_once(warning, limits); });
  return warnings;
}

// Any option that needs a checkpoint asks for one.
Result<Saving> admit_saving(const Sharing& asked, const Settings& settings, const SharingContext& context) {
  if (!asks_for_checkpoints(asked)) {
    return Saving();
  }
  if (!context.can_run_again) {
    return fail(
        "a process that is running already cannot be made checkpointable; start it with `bridle run`");
  }
  Saving saving = asked.saving;
  const Saving& defaults = settings.defaults.sharing.saving;
  saving.by = saving.by.value_or(SavedBy::kCriu);
  saving.directory = saving.directory ? saving.directory : settings.checkpoint.directory;
  saving.on_limit = saving.on_limit ? saving.on_limit : defaults.on_limit;
  saving.every = saving.every ? saving.every : defaults.every;
  saving.every = saving.every == Duration::max() ? std::nullopt : saving.every;
  if (saving.by == SavedBy::kCriu && context.limits.gpus > 0) {
    return fail("CRIU cannot save what is in a GPU; let the job save itself, with --checkpoint signal");
  }
  return saving;
}

}  // namespace

Status lift_to_restore(JobRecord& record, bool by_operator) {
  if (!by_operator && std::ranges::count(record.lasting_suspensions, SuspendReason::kOperator) > 0) {
    return fail("an operator suspended job {}, so only an operator may restore it", record.id.text);
  }
  record.lasting_suspensions.clear();
  return {};
}

Result<Sharing> admit_sharing(const Sharing& asked, const Settings& settings, const Identity& caller,
                              const SharingContext& context) {
  const Sharing& defaults = settings.defaults.sharing;
  Sharing sharing = overlay(context.parent ? Sharing() : defaults, asked);
  sharing.warnings = TRY(admit_warnings(asked, defaults, context.limits));
  sharing.saving = TRY(admit_saving(asked, settings, context));
  if (context.parent) {
    if (asked.is_gang() || asked.on_preempt || asked.on_node_failure ||
        asked.job_class.value_or(context.parent->rank()) != context.parent->rank()) {
      return fail(
          "a nested job takes turns and makes way with the job that it runs inside; give --gang, --class, "
          "--on-preempt and --on-node-failure to that one");
    }
    sharing.job_class = context.parent->rank();
    sharing.gang.reset();
    return sharing;
  }
  if (asked.job_class == JobClass::kExpedite) {
    TRY(authorise(settings.access, caller, Act::kExpedite));
  }
  if (const bool on_preempt = asked.on_preempt == OnPreempt::kRequeue;
      (on_preempt || asked.on_node_failure == OnNodeFailure::kRequeue) && !context.can_run_again) {
    return fail("--{} requeue needs a job that the agent can start again, as `bridle run --detach` makes",
                on_preempt ? "on-preempt" : "on-node-failure");
  }
  const bool default_suits = (defaults.on_preempt != OnPreempt::kRequeue || context.can_run_again) &&
                             (defaults.on_preempt != OnPreempt::kCheckpoint || sharing.saving.by);
  sharing.on_preempt = default_suits ? sharing.on_preempt : asked.on_preempt;
  sharing.on_node_failure = context.can_run_again ? sharing.on_node_failure : asked.on_node_failure;
  return sharing;
}

}  // namespace bridle
