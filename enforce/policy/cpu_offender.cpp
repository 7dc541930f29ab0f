#include "enforce/policy/cpu_offender.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text/unit_text.h"

namespace bridle {
namespace {

constexpr size_t kMostRanked = 10;
constexpr Cpus kLeastThrottle{10};

// "Reached" must hold for figures that are equal in decimal.
bool reaches(double value, double threshold) { return value >= threshold - 1e-9; }

double cpus_used(const CpuUser& job, const HostLoad& host) {
  return to_seconds(job.cpu) / to_seconds(host.period);
}

double per_slot(const CpuUser& job, const HostLoad& host) {
  return cpus_used(job, host) / in_cpus(job.slots);
}

double per_cpu(double load, const HostLoad& host) { return load / static_cast<double>(host.cpus); }

std::vector<Fact> load_facts(const HostLoad& host) {
  return {fact("load_per_cpu", per_cpu(host.load, host)), fact("utilization", host.utilization)};
}

Verdict overload_finding(const CpuOffenderSettings& settings, const HostLoad& host, std::string_view rest) {
  Verdict verdict{.rule = Rule::kCpuOffender,
                  .message = fmt::format(
                      "the host was overloaded (load {} for each CPU and {} busy, against {} and {}), {}",
                      format_number(per_cpu(host.load, host)), format_share(host.utilization),
                      format_number(settings.load_per_cpu), format_share(settings.utilization), rest),
                  .evidence = load_facts(host),
                  .dry_run = settings.dry_run};
  verdict.evidence.push_back(fact("limit_load_per_cpu", settings.load_per_cpu));
  verdict.evidence.push_back(fact("limit_utilization", settings.utilization));
  verdict.evidence.push_back(fact("period_seconds", host.period));
  return verdict;
}

// The jobs are the lesser part of the load, and either the rest is an overload by itself or they also use the
// lesser part of the CPU time. CPU time alone would mislead, since the kernel shares it out by cgroup.
std::optional<Verdict> blame_elsewhere(const CpuOffenderSettings& settings, const HostLoad& host,
                                       std::span<const CpuUser> jobs) {
  double load = 0;
  double cpus = 0;
  for (const CpuUser& job : jobs) {
    load += static_cast<double>(job.load);
    cpus += cpus_used(job, host);
  }
  const double outside = std::max(host.present_load - load, 0.0);
  const bool overload_by_itself = reaches(per_cpu(outside, host), std::max(settings.load_per_cpu, 1.0));
  if (outside <= load || (!overload_by_itself && per_cpu(cpus, host) >= host.present_utilization / 2)) {
    return std::nullopt;
  }
  Verdict verdict = overload_finding(
      settings, host,
      fmt::format("but the load comes from outside Bridle's jobs ({} of {}), so they were spared",
                  format_number(outside), format_number(outside + load)));
  verdict.evidence.push_back(fact("jobs_load", load));
  verdict.evidence.push_back(fact("jobs_cpus", cpus));
  return verdict;
}

std::vector<CpuUser> ranked(const HostLoad& host, std::span<const CpuUser> jobs) {
  std::vector<CpuUser> ranking;
  std::copy_if(jobs.begin(), jobs.end(), std::back_inserter(ranking),
               [](const CpuUser& job) { return !job.multi_host && !job.dealt_with; });
  std::stable_sort(ranking.begin(), ranking.end(), [&](const CpuUser& left, const CpuUser& right) {
    return per_slot(left, host) > per_slot(right, host);
  });
  return ranking;
}

Verdict convict(const CpuOffenderSettings& settings, const HostLoad& host, std::span<const CpuUser> ranking) {
  const CpuUser& worst = ranking.front();
  Verdict verdict =
      overload_finding(settings, host,
                       fmt::format("and of all jobs it used the most CPU for each slot: {} CPUs on {}",
                                   format_number(cpus_used(worst, host)), format_cpus(worst.slots)));
  verdict.job = worst.id;
  verdict.advice = "ask for as many --slots as it has busy threads, or run fewer threads";
  verdict.reason = EndReason::kCpuOffender;
  verdict.suspend_reason = SuspendReason::kCpuOffender;
  // A cap at its slots would do nothing to a job that keeps within them.
  const Cpus half{static_cast<int64_t>(cpus_used(worst, host) * 500)};
  verdict.cap = std::max(std::min(worst.slots, half), kLeastThrottle);
  std::vector<std::string> places;
  for (const CpuUser& job : ranking.first(std::min(ranking.size(), kMostRanked))) {
    places.push_back(fmt::format("{}={}", job.id.text, format_number(per_slot(job, host))));
  }
  verdict.evidence.push_back(fact("cpu_per_slot", per_slot(worst, host)));
  verdict.evidence.push_back(fact("ranking", fmt::format("{}", fmt::join(places, " "))));
  if (settings.action == Remedy::kThrottle) {
    verdict.evidence.push_back(fact("throttled_cpus", verdict.cap));
  }
  return with_remedy(std::move(verdict), settings.action, settings.dry_run,
                     "that lifts when the load has fallen");
}

// The averages are slow to fall, so a further victim needs an overload that is there now, and without the
// jobs that have been dealt with.
bool is_still_overloaded(const CpuOffenderSettings& settings, const HostLoad& host,
                         std::span<const CpuUser> jobs) {
  double load = host.present_load;
  for (const CpuUser& job : jobs) {
    load -= job.dealt_with ? static_cast<double>(job.load) : 0;
  }
  return is_overloaded(settings, host.cpus, std::max(load, 0.0), host.present_utilization);
}

}  // namespace

bool is_overloaded(const CpuOffenderSettings& settings, int64_t cpus, double load, double utilization) {
  return reaches(load / static_cast<double>(cpus), settings.load_per_cpu) &&
         reaches(utilization, settings.utilization);
}

std::optional<Verdict> judge_overload(const CpuOffenderSettings& settings, const HostLoad& host,
                                      std::span<const CpuUser> jobs, OverloadEpisode& episode) {
  if (!is_overloaded(settings, host.cpus, host.load, host.utilization)) {
    episode = {};
    return std::nullopt;
  }
  if (episode.has_acted && !is_still_overloaded(settings, host, jobs)) {
    return std::nullopt;
  }
  if (auto remark = blame_elsewhere(settings, host, jobs)) {
    // The averages outlast the load from elsewhere too.
    episode.has_acted = true;
    return std::exchange(episode.blamed_others, true) ? std::nullopt : remark;
  }
  const std::vector<CpuUser> ranking = ranked(host, jobs);
  if (ranking.empty() || per_slot(ranking.front(), host) <= settings.min_cpu_per_slot) {
    return std::nullopt;
  }
  episode = {.has_acted = true};
  return convict(settings, host, ranking);
}

Verdict relief(const JobId& job, Action action, const HostLoad& host) {
  return {.job = job,
          .action = action,
          .rule = Rule::kCpuOffender,
          .message = "the host is no longer overloaded",
          .evidence = load_facts(host),
          .suspend_reason = SuspendReason::kCpuOffender,
          .notify = true};
}

}  // namespace bridle
