#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/util/result.h"
#include "common/util/units.h"

// Job logs in the Standard Workload Format.
namespace bridle::simulator {

struct TraceJob {
  size_t line = 0;  // counted from 1
  Duration submitted{};
  Duration run{};
  Duration requested{};  // never less than it ran
  int64_t cpus = 0;
  double busy = 1;  // the part of its CPUs' time that it used
  std::string user;
  std::string group;
  std::optional<Duration> wait;  // once it has been replayed
};

struct UnusableRow {
  size_t line = 0;
  std::string reason;
};

struct Trace {
  std::vector<std::string> lines;
  std::vector<TraceJob> jobs;  // in order of submission
  std::vector<UnusableRow> unusable;
  int64_t without_request = 0;  // jobs that asked for no time, or for less than they ran
};

// `cpus` is the size of the machine.
Trace parse_trace(std::string_view text, int64_t cpus);
// Every line that was read. Each job has its wait, and a row that was not used has -1 or has become a
// comment.
std::string format_trace(const Trace& trace);

// Either may be gzipped: one that is written is, if its name ends in .gz.
Result<std::string> read_text_file(const std::string& path);
Status write_text_file(const std::string& path, std::string_view text);

}  // namespace bridle::simulator
