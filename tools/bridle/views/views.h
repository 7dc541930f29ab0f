#pragma once

#include <optional>
#include <span>
#include <string>

#include "common/proto/messages.h"

// What the reporting verbs print. Each text ends with a newline.
namespace bridle::cli {

std::string job_details(const JobRecord& record);
std::string usage_table(const UsageReport& report, UsageGrouping by);
std::string usage_csv(const UsageReport& report, UsageGrouping by);
std::string diagnosis_text(const Diagnosis& diagnosis);
std::string events_table(std::span<const LoggedEvent> events);
// Printable lines, without newlines.
std::vector<std::string> explain(const UserStanding& user);

std::string jobs_json(std::span<const JobRecord> records);
std::string explanation_json(const JobRecord& record, const std::vector<std::string>& lines);
std::string usage_json(const UsageReport& report, UsageGrouping by);
std::string nodes_json(const NodeList& list);
std::string queues_json(const std::vector<QueueRecord>& queues);
std::string status_json(const StatusReply& status);
std::string suspensions_json(const std::vector<std::pair<std::string, Suspended>>& suspensions);
std::string diagnosis_json(const Diagnosis& diagnosis);
std::string events_json(const std::vector<LoggedEvent>& events);
std::string standing_json(const UserStanding& user, const std::vector<std::string>& lines);
std::string overview_json(const Overview& host, double utilization, std::span<const JobRecord> jobs);

// Cells of a table, without newlines.
std::string command_text(const JobRecord& record);
std::string parties_text(const JobRecord& record);
// "node1,node2", or "node1+7"
std::string nodes_text(const std::vector<std::string>& nodes);

// Whether no essential check failed.
bool can_run_jobs(const Diagnosis& diagnosis);

}  // namespace bridle::cli
