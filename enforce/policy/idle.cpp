#include "enforce/policy/idle.h"

#include <fmt/format.h>

#include "common/text/unit_text.h"

namespace bridle {

std::optional<Verdict> judge_idleness(const IdleSettings& settings, const JobId& job, Cpus slots,
                                      JobClocks now, IdleSpell& spell) {
  const Duration used = now.cpu - spell.began.cpu;
  const Duration lasted = now.wall - spell.began.wall;
  const auto allowance =
      std::chrono::round<Duration>(settings.after * settings.cpu_per_slot * in_cpus(slots));
  if (used > allowance || lasted < Duration(0)) {
    spell = {.began = now};
    return std::nullopt;
  }
  const bool due = lasted >= settings.after;
  const bool warning_due =
      settings.action != Remedy::kWarn && !spell.warned && lasted >= settings.after * 3 / 4;
  if (spell.judged || (!due && !warning_due)) {
    return std::nullopt;
  }
  (due ? spell.judged : spell.warned) = true;
  Verdict verdict{
      .job = job,
      .rule = Rule::kIdle,
      .message = fmt::format(
          "it used {} of CPU time in {}, and with --slots {} a job is idle unless it uses {} in {}",
          format_duration(used), format_duration(lasted), format_cpus(slots), format_duration(allowance),
          format_duration(settings.after)),
      .advice = due ? "end a job when its work is done, so that others can have its slots"
                    : fmt::format("if it stays idle for another {}, it will be {}",
                                  format_duration(settings.after - lasted),
                                  settings.action == Remedy::kKill ? "ended" : "suspended"),
      .evidence = {fact("used_seconds", used), fact("idle_seconds", lasted),
                   fact("limit_used_seconds", allowance), fact("limit_idle_seconds", settings.after)},
      .reason = EndReason::kIdle,
      .suspend_reason = SuspendReason::kIdle};
  return with_remedy(std::move(verdict), due ? settings.action : Remedy::kWarn, settings.dry_run,
                     fmt::format("it goes on after `bridle resume {}`", job.text));
}

}  // namespace bridle
