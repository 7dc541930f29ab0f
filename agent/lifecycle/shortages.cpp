#include "agent/lifecycle/shortages.h"

#include "agent/lifecycle/running.h"
#include "common/text/unit_text.h"
#include "enforce/cgroup/inherited.h"
#include "enforce/cgroup/readings.h"
#include "enforce/policy/totals.h"

namespace bridle::agent {
namespace {

constexpr Duration kFirstRecheck = std::chrono::milliseconds(1);
constexpr Duration kLastRecheck = std::chrono::seconds(10);

Verdict over_its_limit(const Job& job, Bytes limit, int64_t kills) {
  return {.job = job.record.id,
          .action = Action::kEnd,
          .rule = Rule::kMem,
          .message = fmt::format("it reached its memory limit of {}", format_size(limit)),
          .advice = "to allow more, raise --mem",
          .evidence = {fact("limit_bytes", limit), fact("processes_killed", kills)},
          .reason = EndReason::kMemory,
          .grace = Duration(0)};
}

Verdict over_outer_limit(const Job& job, const Job& outer, Bytes limit, int64_t kills) {
  Verdict verdict = over_its_limit(job, limit, kills);
  verdict.message = fmt::format("job {}, which it ran inside, reached its memory limit of {}",
                                outer.record.id.text, format_size(limit));
  verdict.advice = "to allow more, raise that job's --mem";
  return verdict;
}

Verdict shortage_above(const Job& job, int64_t kills) {
  return {
      .job = job.record.id,
      .action = Action::kEnd,
      .rule = Rule::kOom,
      .message =
          "the host, or a cgroup above the job, ran out of memory, and the kernel killed one of its "
          "processes",
      .advice =
          "no limit of its own was reached, so raising --mem will not help; run it where more memory is free",
      .evidence = {fact("processes_killed", kills)},
      .reason = EndReason::kMemoryPressure,
      .grace = Duration(0)};
}

std::optional<Verdict> over_owners_total(const Core& core, const Job& job, const Job& outermost,
                                         int64_t kills) {
  const Bytes total = totals_for(core.settings.ceilings, outermost.runtime.origin.identity).memory;
  const auto& parent = outermost.parent_cgroup;
  if (total == Bytes::max() || !parent || !parent->record.user || !parent->group ||
      !cgroup::reached_memory_limit(*parent->group)) {
    return std::nullopt;
  }
  Verdict verdict = shortage_above(job, kills);
  verdict.rule = Rule::kTotals;
  verdict.message = fmt::format(
      "its owner's jobs together reached their total_mem of {}, and the kernel killed one of its processes",
      format_size(total));
  verdict.advice = "run fewer at once";
  verdict.evidence.push_back(fact("limit_bytes", total));
  return verdict;
}

void judge_memory(Lifecycle& lifecycle, const JobPtr& job) {
  const int64_t kills = job->memory_judged ? 0 : cgroup::oom_kills(*job->group);
  if (kills == 0) {
    return;
  }
  job->memory_judged = true;
  JobPtr outermost;
  for (JobPtr suspect = job; suspect; suspect = lifecycle.core.jobs.parent_of(*suspect)) {
    outermost = suspect;
    const auto limit = suspect->record.limits.memory;
    if (limit && suspect->group && cgroup::reached_memory_limit(*suspect->group)) {
      // The outer job's end would come too late for one whose first process was the victim.
      if (suspect != job) {
        carry_out(lifecycle, over_outer_limit(*job, *suspect, *limit, kills));
      }
      Verdict verdict = over_its_limit(*suspect, *limit, kills);
      verdict.evidence.push_back(fact("kernel_bytes", cgroup::kernel_memory(*suspect->group)));
      carry_out(lifecycle, verdict);
      return;
    }
  }
  carry_out(lifecycle,
            over_owners_total(lifecycle.core, *job, *outermost, kills).value_or(shortage_above(*job, kills)));
}

// The alarm of v1 comes before the kill, and nothing comes after it.
void recheck_memory(Lifecycle& lifecycle, const JobPtr& job, Duration delay) {
  if (!job->is_active()) {
    return;
  }
  judge_memory(lifecycle, job);
  if (!job->memory_judged && delay < kLastRecheck &&
      lifecycle.core.layout.on_v1(cgroup::Controller::kMemory)) {
    job->watches.memory_recheck =
        lifecycle.core.loop.after(delay, while_alive(job, [&lifecycle, delay](const JobPtr& due) {
                                    recheck_memory(lifecycle, due, delay * 2);
                                  }));
  }
}

// The job itself if it has a limit on tasks, or else the nearest around it that has.
JobPtr holder_of_pids_limit(const Core& core, JobPtr job) {
  while (job && !job->record.limits.pids) {
    job = core.jobs.parent_of(*job);
  }
  return job;
}

void judge_forks(Lifecycle& lifecycle, const JobPtr& job) {
  const JobPtr holder =
      job->runtime.attempt.noted_refused_fork ? nullptr : holder_of_pids_limit(lifecycle.core, job);
  const int64_t refused = holder ? cgroup::refused_forks(*job->group) : 0;
  if (refused == 0) {
    return;
  }
  job->runtime.attempt.noted_refused_fork = true;
  job->watches.refused_fork = nullptr;
  const int64_t limit = *holder->record.limits.pids;
  const std::string subject =
      holder == job ? "it" : fmt::format("job {}, which it ran inside,", holder->record.id.text);
  carry_out(
      lifecycle,
      {.job = job->record.id,
       .rule = Rule::kPids,
       .message = fmt::format("{} reached its --pids limit of {} tasks, so a fork or a new thread failed",
                              subject, limit),
       .advice = holder == job ? "to allow more, raise --pids" : "to allow more, raise that job's --pids",
       .evidence = {fact("limit_tasks", limit), fact("refused_forks", refused)}});
}

}  // namespace

void watch_for_shortages(Lifecycle& lifecycle, const JobPtr& job) {
  if (!job->group) {
    return;
  }
  JobWatches& watches = job->watches;
  if (!watches.out_of_memory && job->group->has(cgroup::Controller::kMemory)) {
    watches.out_of_memory = watch_alarm(
        lifecycle.core, cgroup::out_of_memory_alarm(*job->group),
        while_alive(job, [&lifecycle](const JobPtr& due) { recheck_memory(lifecycle, due, kFirstRecheck); }));
  }
  if (!watches.refused_fork && job->record.limits.pids && !job->runtime.attempt.noted_refused_fork) {
    watches.refused_fork =
        watch_alarm(lifecycle.core, cgroup::refused_fork_alarm(*job->group),
                    while_alive(job, [&lifecycle](const JobPtr& due) { judge_forks(lifecycle, due); }));
  }
}

void end_if_over_memory_limit(Lifecycle& lifecycle, const Job& job) {
  const auto limit = job.record.limits.memory;
  if (limit && cgroup::limits_at(lifecycle.core.layout, job.runtime.position).memory > limit) {
    carry_out(lifecycle, over_its_limit(job, *limit, 0));
  }
}

void judge_shortages(Lifecycle& lifecycle, const JobPtr& job) {
  if (job->group && job->is_active()) {
    judge_forks(lifecycle, job);
    judge_memory(lifecycle, job);
  }
}

}  // namespace bridle::agent
