#include "enforce/policy/login_use.h"

#include <algorithm>
#include <functional>
#include <set>

namespace bridle {
namespace {

constexpr double kPressing = 0.8;
// An editor or a terminal multiplexer gathers CPU time over weeks, and is no excess while it rests.
constexpr double kBusyCpus = 0.05;
// A process with less than this part of the largest one's use is never blamed.
constexpr double kNegligible = 0.02;

bool runs_too_long(const LoginSettings& settings, const LoginProcess& process) {
  return settings.process_cpu_time && process.cpu_time > *settings.process_cpu_time &&
         process.own.cpus > kBusyCpus;
}

class Blame {
 public:
  using Measure = std::function<double(const LoginProcess&)>;

  explicit Blame(const LoginUse& use) : processes_(use.processes) {}

  void add(const LoginProcess& process) {
    if (pids_.insert(process.pid).second) {
      culprits.push_back(process);
    }
  }

  // Blames the largest by `measure` until they come to `amount`.
  void shed(double amount, const Measure& measure) {
    for (const LoginProcess& culprit : culprits) {
      amount -= measure(culprit);
    }
    std::stable_sort(processes_.begin(), processes_.end(),
                     [&](const auto& left, const auto& right) { return measure(left) > measure(right); });
    for (const LoginProcess& process : processes_) {
      if (amount > 0 && measure(process) > kNegligible * measure(processes_.front()) &&
          !pids_.contains(process.pid)) {
        amount -= measure(process);
        add(process);
      }
    }
  }

  // A parent answers for its brief children only where they are an excess by themselves.
  void shed_rate(double total, double unthrottled, double trigger, double Rates::*rate) {
    // Under a throttle every rate is smaller than it would be, so the trigger is made smaller with them.
    const double allowed = unthrottled > total ? trigger * total / unthrottled : trigger;
    double brief = total;
    for (const LoginProcess& process : processes_) {
      brief -= process.own.*rate;
    }
    const double weight = brief > allowed ? 1 : 0;
    shed(total - allowed,
         [=](const LoginProcess& process) { return process.own.*rate + weight * process.brief.*rate; });
  }

  std::vector<LoginProcess> culprits;

 private:
  std::vector<LoginProcess> processes_;
  std::set<pid_t> pids_;
};

}  // namespace

Excess excess_of(const LoginSettings& settings, const LoginUse& use, bool throttled) {
  const auto is_over = [throttled](double rate, double trigger, double throttle) {
    return rate > trigger || (throttled && rate >= throttle * kPressing);
  };
  const auto io_rate = static_cast<double>(settings.io_rate.value_or(Bytes::max()).count);
  return {
      .cpus = settings.cpus &&
              is_over(use.rates.cpus, in_cpus(*settings.cpus), in_cpus(settings.cpus_when_throttled())),
      .memory = settings.memory && use.memory > *settings.memory,
      .io = is_over(use.rates.io_bytes, io_rate, io_rate),
      .process_cpu_time = std::any_of(use.processes.begin(), use.processes.end(),
                                      [&](const auto& process) { return runs_too_long(settings, process); })};
}

std::vector<LoginProcess> culprits_of(const LoginSettings& settings, const LoginUse& use, Excess excess,
                                      Rates unthrottled) {
  Blame blame(use);
  for (const LoginProcess& process : use.processes) {
    if (excess.process_cpu_time && runs_too_long(settings, process)) {
      blame.add(process);
    }
  }
  if (excess.memory) {
    blame.shed(static_cast<double>((use.memory - *settings.memory).count),
               [](const LoginProcess& process) { return static_cast<double>(process.memory.count); });
  }
  if (excess.cpus) {
    blame.shed_rate(use.rates.cpus, unthrottled.cpus, in_cpus(*settings.cpus), &Rates::cpus);
  }
  if (excess.io) {
    blame.shed_rate(use.rates.io_bytes, unthrottled.io_bytes, static_cast<double>(settings.io_rate->count),
                    &Rates::io_bytes);
  }
  return std::move(blame.culprits);
}

}  // namespace bridle
