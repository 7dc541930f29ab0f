#pragma once

#include "common/model/job_brief.h"
#include "common/proto/cluster_requests.h"

// Our values in Slurm's words.
namespace bridle::compat::slurm {

// Tools choose their options by it.
constexpr std::string_view kVersionFollowed = "22.05.8";

struct StateName {
  std::string_view code;  // "PD"
  std::string_view name;  // "PENDING"
};

StateName state_of(const JobBrief& job);
// For each code or name, the name. Those that we never give are known all the same.
Result<std::vector<std::string_view>> parse_states(const std::vector<std::string>& words);
std::string_view reason_of(const JobBrief& job);

// "12", "12_3", or "12_[4-9%2]" for an array's waiting tasks.
std::string id_text(const JobBrief& job);
std::string indexes_text(const JobBrief& job);
std::string exit_text(const JobBrief& job);  // "0:9"
std::string dependency_text(const JobBrief& job);
std::string nodes_text(const JobBrief& job);
std::string tres_text(const JobBrief& job);
int64_t tasks_of(const JobBrief& job);
Duration elapsed_of(const JobBrief& job);
std::optional<Time> start_of(const JobBrief& job);  // or when it is expected
std::optional<Time> end_of(const JobBrief& job);

// "5:00", or "00:05:00"; both with days before the hours if there are any.
std::string short_clock(Duration duration);
std::string full_clock(Duration duration);
// As SLURM_TIME_FORMAT asks.
std::string date_text(std::optional<Time> time, std::string_view if_unknown);
// "500M", "1.50G"
std::string size_text(Bytes size);

// As `sinfo` has it in short and at length: "mix", "mixed".
StateName state_of(const NodeRecord& node);
std::string_view availability_of(const QueueRecord& queue);
std::string gres_text(int64_t gpus, std::string_view if_none);

}  // namespace bridle::compat::slurm
