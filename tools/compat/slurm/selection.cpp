#include "tools/compat/slurm/selection.h"

#include <unistd.h>

#include <array>
#include <map>
#include <span>

#include "common/text/node_ranges.h"
#include "tools/compat/slurm/programs.h"

namespace bridle::compat::slurm {

std::span<const OptionRow> cluster_options() {
  static constexpr auto kRows = std::to_array<OptionRow>({
      {"-M --clusters", "NAMES", "There is one cluster, whatever it is called"},
      {"--local --federation", "", "Likewise"},
      accepted("-v --verbose", "", "there is no more to tell"),
      refused("--json --yaml", "", "`bridle ls --json` and `bridle nodes --json` have Bridle's own form"),
  });
  return kRows;
}

Result<JobFilter> filter_from(const Given& given) {
  auto nodes = TRY(parse_node_ranges(given.value("--nodelist").value_or("")));
  return JobFilter{.users = given.has("--me") ? std::vector{std::to_string(geteuid())} : given.list("--user"),
                   .names = given.list("--name"),
                   .queues = given.list("--partition"),
                   .banks = given.list("--account"),
                   .nodes = std::move(nodes)};
}

Result<std::vector<JobBrief>> queue_entries(const JobFilter& filter, bool with_ended) {
  std::vector<JobBrief> jobs = TRY(find_jobs(filter));
  std::erase_if(jobs, [](const JobBrief& job) {
    return job.state == JobState::kEnded || (job.array && job.array->waiting.empty());
  });
  if (!with_ended) {
    return jobs;
  }
  std::map<JobId, JobBrief> ended;
  for (const JobRecord& record : TRY(find_records(filter, time_now() - kRecentEnd))) {
    if (record.state == JobState::kEnded && !record.array) {
      ended[record.id] = brief_of(record);
    }
  }
  // One may have ended between the two questions.
  std::erase_if(jobs, [&](const JobBrief& job) { return ended.contains(job.id); });
  for (auto& entry : ended) {
    jobs.push_back(std::move(entry.second));
  }
  return jobs;
}

}  // namespace bridle::compat::slurm
