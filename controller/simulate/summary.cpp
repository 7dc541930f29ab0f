#include "controller/simulate/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/text/json.h"

namespace bridle::simulator {
namespace {

constexpr size_t kSteps = 180;
constexpr double kShortestCountedRun = 10;  // or very brief jobs would make up all the slowdown

Waits waits_of(const std::vector<const TraceJob*>& jobs) {
  Waits waits{.jobs = std::ssize(jobs)};
  std::vector<double> all;
  for (const TraceJob* job : jobs) {
    const double wait = all.emplace_back(to_seconds(*job->wait));
    const double run = to_seconds(job->run);
    waits.mean += wait;
    waits.slowdown += std::max((wait + run) / std::max(run, kShortestCountedRun), 1.0);
  }
  std::sort(all.begin(), all.end());
  waits.mean /= static_cast<double>(waits.jobs);
  waits.slowdown /= static_cast<double>(waits.jobs);
  waits.median = (all[(all.size() - 1) / 2] + all[all.size() / 2]) / 2;
  waits.p95 = all[(all.size() * 95 + 99) / 100 - 1];
  waits.longest = all.back();
  return waits;
}

// Adds `amount` to the mean of each step that the time from `from` to `to`, counted in steps, takes in.
void spread(std::vector<double>& steps, double from, double to, double amount) {
  steps.resize(kSteps);
  for (auto step = static_cast<size_t>(from); step < kSteps && static_cast<double>(step) < to; ++step) {
    steps[step] +=
        amount * (std::min(to, static_cast<double>(step + 1)) - std::max(from, static_cast<double>(step)));
  }
}

using JobsByBank = std::map<std::string, std::vector<const TraceJob*>>;

// Each bank's CPU-seconds while all had a job waiting.
std::vector<double> contended_use(const JobsByBank& banks) {
  struct Change {
    Duration time;
    size_t bank = 0;
    int64_t waiting = 0;
    int64_t cpus = 0;
  };
  std::vector<Change> changes;
  size_t index = 0;
  for (const auto& [name, jobs] : banks) {
    for (const TraceJob* job : jobs) {
      const Duration start = job->submitted + *job->wait;
      changes.insert(changes.end(), {{job->submitted, index, 1, 0},
                                     {start, index, -1, job->cpus},
                                     {start + job->run, index, 0, -job->cpus}});
    }
    ++index;
  }
  std::ranges::sort(changes, {}, &Change::time);
  std::vector<double> used(banks.size());
  std::vector<int64_t> waiting(banks.size());
  std::vector<int64_t> cpus(banks.size());
  for (size_t at = 0; at + 1 < changes.size(); ++at) {
    waiting[changes[at].bank] += changes[at].waiting;
    cpus[changes[at].bank] += changes[at].cpus;
    if (std::ranges::find(waiting, 0) == waiting.end()) {
      for (size_t bank = 0; bank < used.size(); ++bank) {
        used[bank] += static_cast<double>(cpus[bank]) * to_seconds(changes[at + 1].time - changes[at].time);
      }
    }
  }
  return used;
}

std::string seconds_text(double seconds) { return format_duration(Duration(std::llround(seconds * 1e6))); }

void add_waits(Json& json, const Waits& waits) {
  json["jobs"] = waits.jobs;
  json["mean_wait_seconds"] = waits.mean;
  json["median_wait_seconds"] = waits.median;
  json["p95_wait_seconds"] = waits.p95;
  json["longest_wait_seconds"] = waits.longest;
  json["mean_bounded_slowdown"] = waits.slowdown;
}

}  // namespace

Summary summarise(const std::vector<TraceJob>& jobs, const Machine& machine) {
  Summary summary{.cpus = machine.cpus};
  JobsByBank banks;
  std::vector<const TraceJob*> all;
  const Duration first = jobs.front().submitted;
  for (const TraceJob& job : jobs) {
    banks[job.group].push_back(all.emplace_back(&job));
    summary.span = std::max(summary.span, job.submitted + *job.wait + job.run - first);
  }
  summary.waits = waits_of(all);
  const double span = std::max(to_seconds(summary.span), 1e-6);
  const auto step_at = [&](Duration time) { return to_seconds(time - first) / span * kSteps; };
  const std::vector<double> contended = contended_use(banks);
  BankOutcome sum{.used_when_contended = 0};
  for (const auto& [name, own] : banks) {
    BankOutcome bank{name, waits_of(own),
                     machine.shares.contains(name) ? static_cast<double>(machine.shares.at(name)) : 1, 0,
                     contended[summary.banks.size()]};
    for (const TraceJob* job : own) {
      const Duration start = job->submitted + *job->wait;
      bank.used += static_cast<double>(job->cpus) * to_seconds(job->run);
      spread(bank.cpus_over_time, step_at(start), step_at(start + job->run), static_cast<double>(job->cpus));
      spread(summary.waiting_over_time, step_at(job->submitted), step_at(start), 1);
    }
    sum.entitled += bank.entitled;
    sum.used += bank.used;
    *sum.used_when_contended += *bank.used_when_contended;
    summary.banks.push_back(std::move(bank));
  }
  summary.utilisation = sum.used / span / static_cast<double>(machine.cpus);
  for (BankOutcome& bank : summary.banks) {
    bank.entitled = sum.entitled > 0 ? bank.entitled / sum.entitled : 0;
    bank.used = sum.used > 0 ? bank.used / sum.used : 0;
    bank.used_when_contended = sum.used_when_contended > 0.0
                                   ? std::optional(*bank.used_when_contended / *sum.used_when_contended)
                                   : std::nullopt;
  }
  std::ranges::stable_sort(summary.banks, std::greater(), &BankOutcome::used);
  return summary;
}

std::string summary_text(const Summary& summary, const Trace& trace) {
  const Waits& waits = summary.waits;
  const auto percent = [](std::optional<double> part) {
    return part ? fmt::format("{:.1f}%", 100 * *part) : "-";
  };
  std::string text = fmt::format(
      "Jobs         {} replayed, and {} rows not used\n"
      "Machine      {} CPUs for {}\n"
      "Utilisation  {}\n"
      "Wait         mean {}, median {}, 95th percentile {}, longest {}\n"
      "Slowdown     mean {:.2f}, with a run counted as at least {}s\n",
      waits.jobs, trace.unusable.size(), summary.cpus, format_duration(summary.span),
      percent(summary.utilisation), seconds_text(waits.mean), seconds_text(waits.median),
      seconds_text(waits.p95), seconds_text(waits.longest), waits.slowdown, kShortestCountedRun);
  if (trace.without_request > 0) {
    text += fmt::format(
        "Note         {} jobs asked for no time or for too little, and were planned by their run time\n",
        trace.without_request);
  }
  constexpr std::string_view kRow = "{:<10} {:>8} {:>9} {:>7} {:>15} {:>10} {:>9}\n";
  text +=
      "\n" + fmt::format(kRow, "BANK", "JOBS", "ENTITLED", "USED", "WHEN CONTENDED", "MEAN WAIT", "SLOWDOWN");
  for (const BankOutcome& bank : summary.banks) {
    text += fmt::format(kRow, bank.name, bank.waits.jobs, percent(bank.entitled), percent(bank.used),
                        percent(bank.used_when_contended), seconds_text(bank.waits.mean),
                        fmt::format("{:.2f}", bank.waits.slowdown));
  }
  return text;
}

std::string summary_json(const Summary& summary, const Trace& trace) {
  Json json;
  add_waits(json, summary.waits);
  json["cpus"] = summary.cpus;
  json["span_seconds"] = json_of(summary.span);
  json["utilisation"] = summary.utilisation;
  json["jobs_planned_by_run_time"] = trace.without_request;
  json["banks"] = json_array(summary.banks, [](const BankOutcome& bank) {
    Json fields{{"bank", bank.name},
                {"entitled", bank.entitled},
                {"used", bank.used},
                {"used_when_contended", json_of(bank.used_when_contended)}};
    add_waits(fields, bank.waits);
    return fields;
  });
  json["unusable_rows"] = json_array(trace.unusable, [](const UnusableRow& row) {
    return Json{{"line", row.line}, {"reason", row.reason}};
  });
  return json_text(json) + "\n";
}

}  // namespace bridle::simulator
