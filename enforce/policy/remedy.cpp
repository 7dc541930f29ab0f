#include "enforce/policy/remedy.h"

#include <fmt/format.h>

#include <cmath>

namespace bridle {

Verdict with_remedy(Verdict finding, Remedy remedy, bool dry_run, std::string_view lifts) {
  constexpr std::array kActions = {Action::kWarn, Action::kThrottle, Action::kSuspend, Action::kVacate,
                                   Action::kEnd};
  finding.action = kActions.at(static_cast<size_t>(remedy));
  finding.fallback = Action::kSuspend;
  finding.comes_back = true;
  if (remedy != Remedy::kWarn && remedy != Remedy::kKill) {
    finding.lifts = lifts;
  }
  finding.dry_run = dry_run;
  finding.notify = true;
  return finding;
}

std::string format_number(double number) { return fmt::format("{}", std::round(number * 100) / 100); }

std::string format_share(double share) { return fmt::format("{:.0f}%", share * 100); }

}  // namespace bridle
