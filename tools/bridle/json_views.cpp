#include "common/base/json.h"
#include "common/base/record_text.h"
#include "tools/bridle/views.h"

namespace bridle::cli {

std::string jobs_json(std::span<const JobRecord> records) {
  std::string text = "[";
  for (const JobRecord& record : records) {
    text += (text.size() > 1 ? ", " : "") + record_json(record);
  }
  return text + "]\n";
}

std::string explanation_json(const JobRecord& record, const std::vector<std::string>& lines) {
  Json json;
  json["id"] = record.id.text;
  json["state"] = word_for(record.state);
  json["reason"] = record.reason ? Json(word_for(*record.reason)) : Json();
  json["explanation"] = lines;
  return json_text(json) + "\n";
}

std::string usage_json(const UsageReport& report, UsageGrouping by) {
  const auto row_json = [by](const UsageRow& row) {
    Json json;
    json[std::string(word_for(by))] = row.key;
    json["jobs"] = row.jobs;
    json["ended_by_bridle"] = row.ended_by_bridle;
    json["cpu_seconds"] = json_of(row.cpu);
    json["wall_seconds"] = json_of(row.wall);
    json["peak_memory_bytes"] = json_of(row.peak_memory);
    json["memory_byte_seconds"] = json_of(row.memory_byte_seconds);
    json["read_bytes"] = json_of(row.read);
    json["write_bytes"] = json_of(row.written);
    return json;
  };
  return json_text(json_array(report.rows, row_json)) + "\n";
}

std::string status_json(const JobStatus& status) {
  Json json;
  json["id"] = status.id.text;
  json["seconds_left"] = json_of(status.time_left);
  json["cpu_seconds_left"] = json_of(status.cpu_left);
  json["wall_seconds_left"] = json_of(status.wall_left);
  json["stop_at"] = json_of(status.stop_at);
  json["stop_cause"] = status.stop_cause ? Json(word_for(*status.stop_cause)) : Json();
  return json_text(json) + "\n";
}

std::string suspensions_json(const std::vector<std::pair<std::string, Suspended>>& suspensions) {
  return json_text(json_array(suspensions,
                              [](const auto& suspension) {
                                Json json;
                                json["id"] = suspension.first;
                                json["freed_bytes"] = json_of(suspension.second.freed);
                                json["resident_bytes"] = json_of(suspension.second.resident);
                                return json;
                              })) +
         "\n";
}

std::string diagnosis_json(const Diagnosis& diagnosis) {
  const auto if_known = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json json;
  json["ok"] = can_run_jobs(diagnosis);
  json["version"] = if_known(diagnosis.version);
  json["kernel"] = if_known(diagnosis.kernel);
  json["cgroups"] = if_known(diagnosis.cgroups);
  json["sampler"] = if_known(diagnosis.sampler);
  json["checks"] = json_array(diagnosis.checks, [](const Check& check) {
    Json fields;
    Check::fields(check, [&](const char* name, const auto& value) { fields[name] = json_of(value); });
    return fields;
  });
  return json_text(json) + "\n";
}

}  // namespace bridle::cli
