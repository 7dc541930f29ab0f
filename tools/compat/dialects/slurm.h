#pragma once

#include <map>
#include <span>

#include "tools/compat/dialects/draft.h"

// Slurm's job options, values, file names and variables.
namespace bridle::compat::slurm {

// Holds SLURM_JOB_ID's value in our jobs, so that one of a real Slurm can be told from them.
constexpr const char* kOwnJobVariable = "BRIDLE_SLURM_JOB_ID";

const Dialect& batch_dialect();

// What sbatch, salloc and srun share: those about the size of a job or a step, and the rest.
std::span<const OptionRow> size_options();
std::span<const OptionRow> allocation_options();
std::span<const OptionRow> batch_options();  // sbatch's own

// For a job of salloc's or srun's.
Status finish_allocation(Draft& draft);

// "10", "10:00", "1:00:00", "2-12" and so on. 0 stands for no limit.
Result<Duration> parse_time_limit(std::string_view text);
// "now+1hour", "16:00", "2031-05-04T16:00" and so on.
Result<Time> parse_date(const std::string& text, Tense tense);
Result<Bytes> parse_size(std::string_view text);
// "afterok:12:13,afterany:14". Returns whether it has "singleton".
Result<bool> parse_dependencies(std::string_view text, std::vector<Dependency>& after);
// What --nice leaves of the job's --priority.
Result<double> parse_nice(std::string_view text);

// "2(x3),1"
std::string format_counts(const std::vector<int64_t>& counts);

// Our pattern for one of Slurm's. `step` has the values of %s, %t, %n and, if it is known, %N.
std::string file_pattern(std::string_view text, bool is_array, const std::map<char, std::string>& step);

// The environment that --export asks for.
Result<std::vector<std::string>> exported_environment(std::vector<std::string> own, std::string_view list,
                                                      bool logs_in);

}  // namespace bridle::compat::slurm
