#pragma once

#include "controller/simulate/replay.h"

namespace bridle::simulator {

struct Waits {
  int64_t jobs = 0;
  double mean = 0;  // in seconds, like the next three
  double median = 0;
  double p95 = 0;
  double longest = 0;
  double slowdown = 0;
};

// Each share is a part of 1.
struct BankOutcome {
  std::string name;
  Waits waits;
  double entitled = 0;
  double used = 0;
  std::optional<double> used_when_contended;  // while every bank had a job waiting
  std::vector<double> cpus_over_time;
};

struct Summary {
  Waits waits;
  int64_t cpus = 0;
  Duration span{};  // from the first submission to the last end
  double utilisation = 0;
  std::vector<BankOutcome> banks;  // the busiest first
  std::vector<double> waiting_over_time;
};

// Of jobs that have all been given their waits.
Summary summarise(const std::vector<TraceJob>& jobs, const Machine& machine);
std::string summary_text(const Summary& summary, const Trace& trace);
std::string summary_json(const Summary& summary, const Trace& trace);
std::string summary_chart(const Summary& summary);

}  // namespace bridle::simulator
