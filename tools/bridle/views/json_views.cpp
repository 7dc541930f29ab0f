#include "common/text/json.h"
#include "common/text/record_text.h"
#include "tools/bridle/views/views.h"

namespace bridle::cli {

namespace {

Json user_json(const UserStanding& user) {
  const auto cpus_json = [](const std::optional<Cpus>& cpus) {
    return cpus ? number_json(in_cpus(*cpus)) : Json();
  };
  Json json;
  json["user"] = user.user;
  json["uid"] = user.uid;
  json["watched"] = user.watched;
  json["dry_run"] = user.dry_run;
  json["level"] = user.level;
  json["step"] = user.level > 0 ? Json(user.steps.at(user.level - 1)) : Json();
  json["offences"] = user.offences;
  json["lifts_in_seconds"] = json_of(user.lifts_in);
  json["throttled_cpus"] = cpus_json(user.throttled_cpus);
  json["cpus"] = json_of(user.cpus);
  json["memory_bytes"] = json_of(user.memory);
  json["io_rate_bytes"] = json_of(user.io_rate);
  json["limits"]["cpus"] = cpus_json(user.limits.cpus);
  json["limits"]["memory_bytes"] = json_of(user.limits.memory);
  json["limits"]["io_rate_bytes"] = json_of(user.limits.io_rate);
  return json;
}

}  // namespace

std::string events_json(const std::vector<LoggedEvent>& events) {
  return json_text(json_array(events, logged_event_json)) + "\n";
}

std::string standing_json(const UserStanding& user, const std::vector<std::string>& lines) {
  Json json = user_json(user);
  json["explanation"] = lines;
  json["events"] = json_array(user.events, logged_event_json);
  return json_text(json) + "\n";
}

std::string overview_json(const Overview& host, double utilization, std::span<const JobRecord> jobs) {
  Json json;
  json["host"] = host.host;
  json["cpus"] = host.cpus;
  json["load_averages"] = host.load_averages;
  json["utilization"] = utilization;
  json["memory_bytes"] = json_of(host.memory);
  json["available_memory_bytes"] = json_of(host.available_memory);
  json["drain"] = json_of(host.drain);
  json["jobs"] = Json::parse(jobs_json(jobs));
  json["users"] = json_array(host.users, user_json);
  json["events"] = json_array(host.events, logged_event_json);
  return json_text(json) + "\n";
}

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
  json["reason"] = json_of(record.reason);
  json["queue"] = queueing_json(record.queueing);
  json["explanation"] = lines;
  return json_text(json) + "\n";
}

std::string nodes_json(const NodeList& list) {
  const auto node_json = [&](const NodeRecord& node) {
    Json json;
    json["name"] = node.name;
    json["state"] = word_for(node.state);
    json["cpus"] = number_json(in_cpus(node.cpus));
    json["free_cpus"] = number_json(in_cpus(node.free_cpus));
    json["memory_bytes"] = json_of(node.memory);
    json["gpus"] = node.gpus;
    json["features"] = node.features;
    json["jobs"] = json_array(node.jobs, [](const JobId& id) { return Json(id.text); });
    json["clock_offset_seconds"] = json_of(node.clock_offset);
    json["problem"] = json_of(node.problem);
    json["controller"] = list.leadership ? Json(list.leadership->name) : Json();
    json["standbys"] = list.leadership.value_or(Leadership()).standbys;
    return json;
  };
  return json_text(json_array(list.nodes, node_json)) + "\n";
}

std::string queues_json(const std::vector<QueueRecord>& queues) {
  const auto one = [](const QueueRecord& queue) {
    Json json{{"name", queue.name},
              {"default", queue.is_default},
              {"stopped", queue.stopped},
              {"closed", queue.closed},
              {"domain", json_of(queue.domain)},
              {"route", queue.route},
              {"priority", number_json(queue.priority)},
              {"limits", Json::object()},
              {"running", queue.running},
              {"waiting", queue.waiting},
              {"slots", json_of(queue.slots)}};
    for (const Fact& setting : queue.settings) {
      json["limits"][setting.name] = json_of(setting.text);
    }
    return json;
  };
  return json_text(json_array(queues, one)) + "\n";
}

std::string status_json(const StatusReply& status) {
  Json json;
  json["id"] = status.id.text;
  json["seconds_left"] = json_of(status.time_left);
  json["cpu_seconds_left"] = json_of(status.cpu_left);
  json["wall_seconds_left"] = json_of(status.wall_left);
  json["stop_at"] = json_of(status.stop_at);
  json["stop_cause"] = json_of(status.stop_cause);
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
