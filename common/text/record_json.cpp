#include "common/model/attempts.h"
#include "common/text/advice.h"
#include "common/text/array_text.h"
#include "common/text/efficiency_text.h"
#include "common/text/json.h"
#include "common/text/option_table.h"
#include "common/text/record_text.h"

namespace bridle {
namespace {

Json rlimits_json(const std::vector<Rlimit>& rlimits) {
  const auto value = [](int64_t count) { return count == kUnlimitedCount ? Json() : Json(count); };
  Json json = Json::object();
  for (const Rlimit& rlimit : rlimits) {
    Json& entry = json[std::string(rlimit_name(rlimit.resource))];
    entry["soft"] = value(rlimit.soft);
    entry["hard"] = value(rlimit.hard);
  }
  return json;
}

template <typename T, typename Value>
constexpr bool kHolds = std::is_same_v<T, Value> || std::is_same_v<T, std::optional<Value>>;

// Each member that is one value, under its own name and its unit. Any other is null, for the caller to set.
template <typename Struct>
Json members_json(const Struct& object) {
  Json json;
  Struct::fields(object, [&]<typename T>(const std::string& name, const T& value) {
    Json& member = json[name + (kHolds<T, Bytes> ? "_bytes" : kHolds<T, Duration> ? "_seconds" : "")];
    if constexpr (requires { json_of(value); }) {
      member = json_of(value);
    }
  });
  return json;
}

Json limits_json(const Limits& limits) {
  Json json = members_json(limits);
  json["cores"] = limits.cores.empty() ? Json() : Json(limits.cores);
  json["rlimits"] = rlimits_json(limits.rlimits);
  json["devices"] = limits.devices;
  return json;
}

void add_sharing(Json& json, const Sharing& sharing) {
  json["class"] = word_for(sharing.rank());
  json.update(members_json(sharing));
  json["gang"] = sharing.is_gang();
  json["warnings"] = json_array(sharing.warnings, [](const Warning& warning) {
    Json entry = members_json(warning);
    if (!warning.for_steps) {
      entry.erase("for_steps");
    }
    return entry;
  });
  json.erase("job_class");
  json.erase("saving");  // it is under "checkpoint"
}

void add_counters(Json& json, const Counters& counters) {
  Counters::fields(counters, [&](std::string_view name, const auto& value) {
    json[name == "read"      ? "read_bytes"
         : name == "written" ? "write_bytes"
                             : std::string(name)] = json_of(value);
  });
}

Json process_json(const std::optional<ProcessUsage>& process) {
  Json json;
  if (process) {
    json["pid"] = process->pid;
    json["name"] = process->name;
    json["cpu_seconds"] = json_of(process->cpu);
    json["memory_bytes"] = json_of(process->memory);
  }
  return json;
}

Json live_process_json(const ProcessUsage& process) {
  Json json = process_json(process);
  json["parent_pid"] = json_of(process.parent_pid);
  json["state"] = json_of(process.state);
  json["threads"] = json_of(process.threads);
  add_counters(json, process.counters);
  return json;
}

Json saving_json(const JobRecord& record) {
  const Saving& saving = record.sharing.saving;
  Json json;
  if (saving.by) {
    json["by"] = word_for(*saving.by);
    json["directory"] = json_of(saving.directory);
    json["key"] = json_of(saving.key);
    json["every_seconds"] = json_of(saving.every);
    json["on_limit"] = word_for(saving.on_limit.value_or(OnLimit::kKill));
    json["generation"] = record.image ? Json(record.image->generation) : Json();
    json["saved_at"] = record.image ? json_of(record.image->time) : Json();
    json["size_bytes"] = record.image ? json_of(record.image->size) : Json();
    json["comes_back"] = record.comes_back;
  }
  return json;
}

Json spread_json(const ArrayStatus& array) {
  Json json = Json::object();
  for (const SpreadLine& line : spread_lines(array)) {
    json[line.name] = {{"least", number_json(line.spread.least)},
                       {"mean", number_json(line.spread.mean())},
                       {"most", number_json(line.spread.most())},
                       {"outliers", json_array(line.outliers, members_json<TaskFigure>)}};
  }
  return json;
}

Json array_json(const JobRecord& record) {
  Json json;
  if (const auto& array = record.array) {
    json["indexes"] = format_indexes(array->tasks);
    json["limit"] = json_of(array->limit);
    json["tasks"] = array->tasks.size();
    json["waiting"] = array->queued();
    json["running"] = array->running;
    json["suspended"] = array->suspended;
    json["checkpointed"] = array->checkpointed;
    json["succeeded"] = array->succeeded();
    json["failed"] = array->failed.size();
    json["cancelled"] = array->cancelled().size();
    json["failed_indexes"] = format_indexes(array->failed);
    json["cancelled_indexes"] = format_indexes(array->cancelled());
    json["spread"] = spread_json(*array);
  }
  return json;
}

Json step_json(const WholeStep& step, const Limits& limits) {
  Json json = members_json(step.totals);
  json.erase("id");
  json.erase("node");
  json["nodes"] = step.nodes;
  json["efficiency"] = members_json(efficiency_of(usage_of_step(step.totals, step.nodes.size()), limits));
  return json;
}

Json attempt_json(const AttemptRecord& attempt) {
  Json json = members_json(attempt);
  json["nodes"] = attempt.nodes;
  return json;
}

void add_efficiency(Json& json, const JobRecord& record) {
  json["efficiency"] = members_json(efficiency_of(record));
  json["cpu_verdict"] = json_of(cpu_verdict(record));
  json["advice"] = json_array(advice_for(record), members_json<Advice>);
  json["restored_cpu_seconds"] = json_of(record.restored_cpu);
  json["node_usage"] = json_array(usage_by_node(record), [&](const NodeUsage& used) {
    Json node = members_json(used);
    node["efficiency"] = members_json(efficiency_of(used, record.limits));
    return node;
  });
}

void add_request(Json& json, const JobRecord& record) {
  json["id"] = record.id.text;
  json["parent"] = record.parent ? Json(record.parent->text) : Json();
  json["part_of"] = record.part_of ? Json(record.part_of->text) : Json();
  const auto index = index_of(record.public_id());
  json["array_id"] = index ? Json(array_of(record.public_id()).text) : Json();
  json["array_index"] = json_of(index);
  json["name"] = record.redacted ? Json() : json_of(record.name);
  json["user"] = record.user;
  json["uid"] = record.uid;
  json["command"] = record.redacted ? Json() : Json(record.command);
  json["directory"] = json_of(record.directory);
  json["output"] = json_of(record.output);
  json["error"] = json_of(record.error);
  json["redacted"] = record.redacted;
  add_sharing(json, record.sharing);
  json["bank"] = record.queueing ? json_of(record.queueing->bank) : Json();
  json["nodes"] = record.nodes;
  json["cores"] = record.cores.empty() ? Json() : Json(record.cores);
  json["limits"] = limits_json(record.limits);
}

void add_progress(Json& json, const JobRecord& record) {
  json["state"] = word_for(record.state);
  json["suspended_by"] = json_array(
      record.suspended_by, [](SuspendReason suspend_reason) { return Json(word_for(suspend_reason)); });
  json["parties"] = record.parties;
  json["announced_stop"] = record.announced_stop ? members_json(*record.announced_stop) : Json();
  json["restarts"] = record.restarts;
  json["checkpoint"] = saving_json(record);
  json["throttled_cpus"] = json_of(record.throttled_cpus);
  json["reason"] = json_of(record.reason);
  json["pid"] = json_of(record.pid);
  json["exit_code"] = json_of(record.exit_code);
  json["signal"] = json_of(record.signal);
  json["submitted_at"] = json_of(record.submitted_at);
  json["started_at"] = json_of(record.started_at);
  json["ended_at"] = json_of(record.ended_at);
  json["sampler"] = json_of(record.sampler);
}

void add_usage(Json& json, const Usage& usage) {
  json["cpu_seconds"] = json_of(usage.cpu);
  json["user_seconds"] = json_of(usage.user);
  json["system_seconds"] = json_of(usage.system);
  json["cpu_wait_seconds"] = json_of(usage.cpu_wait);
  json["wall_seconds"] = json_of(usage.wall);
  json["suspended_seconds"] = json_of(usage.suspended);
  json["memory_bytes"] = json_of(usage.memory);
  json["peak_memory_bytes"] = json_of(usage.sampled.peak_memory);
  json["cache_bytes"] = json_of(usage.cache);
  json["swap_bytes"] = json_of(usage.swap);
  json["peak_swap_bytes"] = json_of(usage.sampled.peak_swap);
  json["memory_byte_seconds"] = json_of(usage.sampled.memory_byte_seconds);
  const GpuUsage gpu = usage.gpu.value_or(GpuUsage());
  json["gpu_utilization"] = json_of(gpu.mean_utilization());
  json["gpu_memory_bytes"] = json_of(gpu.memory);
  json["peak_gpu_memory_bytes"] = json_of(gpu.peak_memory);
  json["gpu_energy_joules"] = json_of(gpu.energy_joules);
  json["processes"] = json_of(usage.sampled.processes);
  add_counters(json, usage.sampled.counters);
  json["largest_process"] = process_json(usage.sampled.largest_process);
  json["busiest_process"] = process_json(usage.sampled.busiest_process);
  json["oom_victim"] = process_json(usage.sampled.oom_victim);
  json["leftover_processes"] = json_of(usage.leftover_processes);
}

}  // namespace

std::string json_text(const Json& value) {
  return value.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Json queueing_json(const std::optional<Queueing>& queueing) {
  Json json;
  if (!queueing) {
    return json;
  }
  const auto word = [](auto value) { return Json(word_for(value)); };
  json["name"] = json_of(queueing->queue);
  json["position"] = json_of(queueing->position);
  json["estimated_start"] = json_of(queueing->estimated_start);
  json["conditions"] = queueing->conditions;
  json["priority"] = queueing->priority ? Json(queueing->priority->total()) : Json();
  Json& parts = json["priority_parts"];
  if (queueing->priority) {
    Priority::fields(*queueing->priority,
                     [&](const char* name, const auto& part) { parts[name] = json_of(part); });
  }
  json["choice"] = queueing->choice.value_or(kUsualChoice);
  json["forced_priority"] = json_of(queueing->forced_priority);
  json["exempt_from"] = json_array(queueing->exempt, word);
  json["held_by"] = json_array(queueing->held_by, word);
  return json;
}

std::string record_json(const JobRecord& record) { return json_text(record_object(record)); }

Json record_object(const JobRecord& record) {
  Json json;
  add_request(json, record);
  add_progress(json, record);
  json["queue"] = queueing_json(record.queueing);
  json["array"] = array_json(record);
  add_usage(json, record.usage);
  add_efficiency(json, record);
  json["attempts"] = json_array(attempts_of(record), attempt_json);
  json["steps"] =
      json_array(whole_steps(record), [&](const WholeStep& step) { return step_json(step, record.limits); });
  json["live_processes"] = json_array(record.live_processes, live_process_json);
  json["history"] = json_array(record.history, members_json<UsagePoint>);
  json["events"] = json_array(record.events, event_json);
  return json;
}

}  // namespace bridle
