#include "enforce/policy/login.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/text.h"

namespace bridle {
namespace {

constexpr size_t kMostProcessesNamed = 5;

std::string_view what_counts(const LoginSettings& settings) {
  return settings.exempt_jobs ? "processes outside any job" : "the user's processes and jobs";
}

Bytes io_rate_of(const LoginUse& use) { return {static_cast<int64_t>(use.rates.io_bytes)}; }

std::string describe_excess(const LoginSettings& settings, const LoginUse& use, Excess excess,
                            bool throttled) {
  std::vector<std::string> parts;
  if (excess.cpus) {
    parts.push_back(fmt::format("{} CPUs{} (the limit is {})", format_number(use.rates.cpus),
                                throttled ? " even when throttled" : "", format_cpus(*settings.cpus)));
  }
  if (excess.memory) {
    parts.push_back(fmt::format("{} of memory (the limit is {})", format_size(use.memory),
                                format_size(*settings.memory)));
  }
  if (excess.io) {
    parts.push_back(fmt::format("{} of I/O a second (the limit is {})", format_size(io_rate_of(use)),
                                format_size(*settings.io_rate)));
  }
  if (excess.process_cpu_time) {
    parts.push_back(
        fmt::format("more than {} of CPU time in one process", format_duration(*settings.process_cpu_time)));
  }
  return fmt::format("{} used {}", what_counts(settings), fmt::join(parts, " and "));
}

std::string name_processes(const std::vector<LoginProcess>& processes) {
  std::vector<std::string> names;
  for (const LoginProcess& process : processes) {
    if (names.size() == kMostProcessesNamed) {
      names.push_back(fmt::format("and {} more", processes.size() - names.size()));
      break;
    }
    names.push_back(fmt::format("{} (pid {})", printable(process.name), process.pid));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

std::vector<Fact> use_facts(const LoginSettings& settings, const LoginUse& use) {
  std::vector<Fact> facts{fact("cpus", use.rates.cpus), fact("memory_bytes", use.memory),
                          fact("io_rate_bytes", io_rate_of(use))};
  const auto add_limit = [&](const char* name, const auto& limit) {
    if (limit) {
      facts.push_back(fact(name, *limit));
    }
  };
  add_limit("limit_cpus", settings.cpus);
  add_limit("limit_memory_bytes", settings.memory);
  add_limit("limit_io_rate_bytes", settings.io_rate);
  add_limit("limit_process_cpu_seconds", settings.process_cpu_time);
  return facts;
}

LoginVerdict accuse(const LoginSettings& settings, const LoginUse& use, Excess excess, Throttle throttle,
                    Rates unthrottled, Remedy step) {
  const auto culprits = culprits_of(settings, use, excess, throttle == Throttle::kOn ? unthrottled : Rates());
  LoginVerdict verdict{.event = {.action = EventKind::kWarn,
                                 .rule = Rule::kLogin,
                                 .message = describe_excess(settings, use, excess, throttle == Throttle::kOn),
                                 .evidence = use_facts(settings, use),
                                 .dry_run = settings.dry_run}};
  Event& event = verdict.event;
  if (step == Remedy::kKill && !culprits.empty()) {
    event.action = EventKind::kKill;
    event.message += ", so these were killed: " + name_processes(culprits);
    verdict.victims = culprits;
  } else if (!culprits.empty()) {
    event.message += ", most of it in " + name_processes(culprits);
  }
  event.evidence.push_back(fact("processes", name_processes(culprits)));
  return verdict;
}

std::string next_step_text(const LoginSettings& settings, int64_t level) {
  const Remedy next = settings.steps.at(std::min<size_t>(level, settings.steps.size() - 1));
  const std::string window = format_duration(settings.window);
  if (next == Remedy::kKill) {
    return fmt::format("if it goes on for {}, the processes that cause it will be killed", window);
  }
  return next == Remedy::kThrottle && level < std::ssize(settings.steps)
             ? fmt::format("if it goes on for {}, all of the user's processes will be throttled", window)
         : settings.exempt_jobs ? "keep within the limits, or run the work as a job"
                                : "keep within the limits, or run the work on a compute node";
}

std::string when_throttle_lifts(const LoginSettings& settings, int64_t level) {
  const auto first = std::find(settings.steps.begin(), settings.steps.end(), Remedy::kThrottle);
  return fmt::format(
      "the throttle to {} CPUs lifts after {} of light use", format_cpus(settings.cpus_when_throttled()),
      format_duration(settings.time_to_step_down() * (level - (first - settings.steps.begin()))));
}

std::optional<LoginVerdict> step_up(const LoginSettings& settings, const LoginUse& use, Excess excess,
                                    Throttle throttle, Penalty& penalty) {
  const int64_t top = std::ssize(settings.steps);
  const int64_t before = penalty.level;
  penalty.level = std::min(before == 0 ? 1 + penalty.offences : before + 1, top);
  const Remedy step = settings.steps.at(penalty.level - 1);
  if (penalty.level == before && step != Remedy::kKill) {
    return std::nullopt;
  }
  LoginVerdict verdict = accuse(settings, use, excess, throttle, penalty.unthrottled, step);
  Event& event = verdict.event;
  if (step == Remedy::kThrottle && throttle == Throttle::kImpossible) {
    event.message += "; they cannot be throttled, since the user has no systemd slice";
  } else if (step == Remedy::kThrottle) {
    event.action = EventKind::kThrottle;
  }
  if (calls_for_throttle(settings, penalty) && throttle != Throttle::kImpossible) {
    event.lifts = when_throttle_lifts(settings, penalty.level);
    event.evidence.push_back(fact("throttled_cpus", settings.cpus_when_throttled()));
  }
  event.advice = next_step_text(settings, penalty.level);
  event.evidence.push_back(fact("step", penalty.level));
  event.evidence.push_back(fact("earlier_offences", penalty.offences));
  return verdict;
}

LoginVerdict step_down(const LoginSettings& settings, const LoginUse& use, Throttle throttle,
                       Penalty& penalty) {
  const bool was_throttled = throttle != Throttle::kImpossible && calls_for_throttle(settings, penalty);
  --penalty.level;
  penalty.offences += penalty.level == 0 ? 1 : 0;
  Event event{
      .action =
          was_throttled && !calls_for_throttle(settings, penalty) ? EventKind::kUnthrottle : EventKind::kEase,
      .rule = Rule::kLogin,
      .message = fmt::format("{} kept within the limits for {}, so {}", what_counts(settings),
                             format_duration(settings.time_to_step_down()),
                             penalty.level == 0 ? "the penalty is over" : "the penalty went down a step"),
      .evidence = use_facts(settings, use),
      .dry_run = settings.dry_run};
  event.evidence.push_back(fact("step", penalty.level));
  return {.event = std::move(event)};
}

// Where the kernel does not hold the user to memory_max, this does, with no window.
std::optional<LoginVerdict> enforce_hard_cap(LoginSettings settings, const LoginUse& use) {
  settings.memory = settings.memory_max;
  if (!settings.memory || use.memory <= *settings.memory) {
    return std::nullopt;
  }
  LoginVerdict verdict = accuse(settings, use, {.memory = true}, Throttle::kOff, {}, Remedy::kKill);
  verdict.event.advice = "that limit is a hard cap, which acts with no warning";
  return verdict;
}

}  // namespace

bool calls_for_throttle(const LoginSettings& settings, const Penalty& penalty) {
  const auto taken = settings.steps.begin() + std::min(penalty.level, std::ssize(settings.steps));
  return std::find(settings.steps.begin(), taken, Remedy::kThrottle) != taken;
}

std::optional<LoginVerdict> judge_login(const LoginSettings& settings, const LoginUse& use, Throttle throttle,
                                        Time now, Penalty& penalty) {
  penalty.level = std::min(penalty.level, std::ssize(settings.steps));
  if (penalty.level == 0 && now - penalty.last_offence >= settings.remember) {
    penalty.offences = 0;
  }
  if (auto verdict = enforce_hard_cap(settings, use)) {
    return verdict;
  }
  const Excess excess = excess_of(settings, use, throttle == Throttle::kOn);
  if (!excess.any()) {
    // A pause takes back only its own length, so work in bursts cannot stay under the window for ever.
    penalty.excess = std::max(penalty.excess - use.period, Duration(0));
    penalty.calm = penalty.level == 0 ? Duration(0) : penalty.calm + use.period;
    if (penalty.calm < settings.time_to_step_down()) {
      return std::nullopt;
    }
    penalty.calm = {};
    return step_down(settings, use, throttle, penalty);
  }
  penalty.calm = {};
  penalty.excess += use.period;
  if (throttle != Throttle::kOn) {
    penalty.unthrottled = use.rates;
  }
  if (penalty.excess < settings.window) {
    return std::nullopt;
  }
  penalty.excess = {};
  penalty.last_offence = now;
  return step_up(settings, use, excess, throttle, penalty);
}

}  // namespace bridle
