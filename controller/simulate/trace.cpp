#include "controller/simulate/trace.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::simulator {
namespace {

enum Field : size_t {
  kSubmit = 1,
  kWait,
  kRun,
  kCpus,
  kCpuTime,
  kRequestedCpus = 7,
  kRequestedTime,
  kStatus = 10,
  kUser,
  kGroup,
  kFieldCount = 18
};
constexpr double kMostSeconds = 4e9;  // room for times since 1970
constexpr size_t kLargestTrace = size_t{1} << 30;

std::vector<std::string_view> fields_of(std::string_view line) {
  return split(line.substr(0, line.find_first_of(";#")), " \t\xC2\xA0");
}

Result<std::array<double, kFieldCount>> numbers_in(const std::vector<std::string_view>& fields) {
  if (fields.size() != kFieldCount) {
    return fail("it has {} fields, not {}", fields.size(), size_t{kFieldCount});
  }
  std::array<double, kFieldCount> numbers{};
  for (size_t index = 0; index < kFieldCount; ++index) {
    const auto [end, error] = std::from_chars(fields[index].begin(), fields[index].end(), numbers.at(index));
    if (error != std::errc() || end != fields[index].end() || !std::isfinite(numbers.at(index))) {
      return fail("field {}, {}, is not a number", index + 1, quote(fields[index]));
    }
  }
  return numbers;
}

Result<TraceJob> job_in(const std::array<double, kFieldCount>& row, int64_t most_cpus) {
  const double cpus = row[kCpus] > 0 ? row[kCpus] : row[kRequestedCpus];
  if (row[kStatus] >= 2 && row[kStatus] <= 4) {
    return fail("its status, {}, marks a part of a job that has a row of its own", row[kStatus]);
  }
  for (const auto& [field, name] : {std::pair(kSubmit, "submit time"), std::pair(kRun, "run time")}) {
    if (row.at(field) < 0 || row.at(field) > kMostSeconds) {
      return fail("its {} is {}", name, row.at(field) < 0 ? "unknown" : "out of range");
    }
  }
  if (cpus < 1 || cpus != std::floor(cpus)) {
    return fail("its number of processors is {}", cpus <= 0 ? "unknown" : "not whole");
  }
  if (cpus > static_cast<double>(most_cpus)) {
    return fail("it needs {} processors, and --cpus is {}", cpus, most_cpus);
  }
  const auto name = [&](Field field) {
    return row.at(field) < 0 ? "unknown" : fmt::format("{}", row.at(field));
  };
  return TraceJob{.submitted = from_seconds(row[kSubmit]),
                  .run = from_seconds(row[kRun]),
                  .requested = from_seconds(std::clamp(row[kRequestedTime], row[kRun], kMostSeconds)),
                  .cpus = static_cast<int64_t>(cpus),
                  .busy = row[kCpuTime] > 0 && row[kCpuTime] < row[kRun] ? row[kCpuTime] / row[kRun] : 1,
                  .user = name(kUser),
                  .group = name(kGroup)};
}

using GzipFile = std::unique_ptr<gzFile_s, decltype(&gzclose)>;

}  // namespace

Trace parse_trace(std::string_view text, int64_t cpus) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  text.remove_prefix(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  Trace trace;
  while (!text.empty()) {
    const std::string_view line = trace.lines.emplace_back(text.substr(0, text.find_first_of("\r\n")));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    const auto fields = fields_of(line);
    if (fields.empty()) {
      continue;
    }
    const auto row = numbers_in(fields);
    if (auto job = row.and_then([&](const auto& numbers) { return job_in(numbers, cpus); })) {
      job->line = trace.lines.size();
      trace.without_request += (*row)[kRequestedTime] < (*row)[kRun] ? 1 : 0;
      trace.jobs.push_back(*std::move(job));
    } else {
      trace.unusable.push_back({trace.lines.size(), job.error().message});
    }
  }
  std::ranges::stable_sort(trace.jobs, {}, &TraceJob::submitted);
  return trace;
}

std::string format_trace(const Trace& trace) {
  std::vector<std::string> waits(trace.lines.size(), "-1");
  for (const TraceJob& job : trace.jobs) {
    waits[job.line - 1] = job.wait ? fmt::format("{}", to_seconds(*job.wait)) : "-1";
  }
  std::string text;
  for (size_t index = 0; index < trace.lines.size(); ++index) {
    const std::string& line = trace.lines[index];
    std::vector<std::string_view> fields = fields_of(line);
    if (numbers_in(fields)) {
      fields[kWait] = waits[index];
      text += fmt::format("{}\n", fmt::join(fields, " "));
    } else {
      text += fmt::format("{}{}\n", fields.empty() ? "" : "; Unreadable: ", line);
    }
  }
  return text;
}

Result<std::string> read_text_file(const std::string& path) {
  const GzipFile file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) {
    return fail_errno("cannot read {}", printable(path));
  }
  std::string text;
  std::vector<char> buffer(size_t{1} << 20);
  while (const size_t count = gzfread(buffer.data(), 1, buffer.size(), file.get())) {
    if (text.append(buffer.data(), count).size() > kLargestTrace) {
      return fail("{} holds more than 1G, which is the most; replay a part of it", printable(path));
    }
  }
  int code = Z_OK;
  const char* cause = gzerror(file.get(), &code);
  return code == Z_OK ? Result<std::string>(std::move(text)) : fail("cannot read {}", printable(cause));
}

Status write_text_file(const std::string& path, std::string_view text) {
  GzipFile file(gzopen(path.c_str(), path.ends_with(".gz") ? "wbe" : "wbeT"), gzclose);
  if (!file || gzfwrite(text.data(), 1, text.size(), file.get()) != text.size() ||
      gzclose(file.release()) != Z_OK) {
    return fail_errno("cannot write {}", printable(path));
  }
  return {};
}

}  // namespace bridle::simulator
