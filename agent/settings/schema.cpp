#include "agent/settings/schema.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <set>

#include "common/config/cluster_values.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;

Result<WhenFull> read_when_full(const TomlValue& node) {
  constexpr auto kWords = std::to_array<std::string_view>({"start", "wait", "refuse"});
  return static_cast<WhenFull>(TRY(read_choice(node, kWords)));
}

std::string key_name(const JobOption& option) {
  std::string name(option.name);
  std::ranges::replace(name, '-', '_');
  return name;
}

std::vector<SettingsKey> default_keys() {
  constexpr std::string_view kShared = "every job would share the one file; give it with each job";
  std::vector<SettingsKey> keys{
      {.name = "stop_at", .refusal = "one moment cannot suit every job; use wall_time"},
      {.name = "resume", .refusal = "a key names one job; give it with each job"},
      {.name = "checkpoint_dir", .refusal = "use dir in [checkpoint]"},
      {.name = "checkpoint", .refusal = "it changes how a job is started; give it with each job"},
      {.name = "output", .refusal = kShared},
      {.name = "error", .refusal = kShared},
      {.name = "input", .refusal = kShared},
      {.name = "report", .refusal = kShared},
      {.name = "chdir", .refusal = "a job starts in its caller's directory; give --chdir with each job"},
      {.name = "detach", .refusal = "scripts rely on `bridle run` waiting; give --detach with each job"},
  };
  for (const JobOption& option : job_options()) {
    if (std::ranges::count(keys, key_name(option), &SettingsKey::name) == 0) {
      keys.push_back({key_name(option), [&option](const TomlValue& node, Settings& settings) {
                        return read_option(node, option, settings.defaults);
                      }});
      keys.back().referent = option.name == "device" ? Referent::kDevices : Referent::kNothing;
    }
  }
  return keys;
}

Status read_ceiling(const TomlValue& node, const JobOption& option, Limits& ceiling) {
  if (means_unlimited(node.text)) {
    // That frees swap from the ceiling on memory.
    ceiling.swap = option.name == "swap" ? Bytes::max() : ceiling.swap;
    return {};
  }
  JobOptions options{.limits = ceiling};
  TRY(read_option(node, option, options));
  ceiling = options.limits;
  return {};
}

template <typename T>
SettingsKey total_key(std::string name, T Totals::*member, Result<T> (*parse)(std::string_view), T least) {
  return {std::move(name), [=](const TomlValue& node, Settings& settings) {
            return quantity(parse, least, unlimited_value<T>())(node).map(
                [&](T value) { settings.ceilings.back().totals.*member = value; });
          }};
}

std::vector<SettingsKey> ceiling_keys() {
  std::vector<SettingsKey> keys{
      key<&Settings::ceilings>("users", &Ceiling::users, read_users).naming(Referent::kUsers),
      key<&Settings::ceilings>("groups", &Ceiling::groups, read_groups).naming(Referent::kGroups),
      total_key("total_cpus", &Totals::cpus, parse_cpus, Cpus{10}),
      total_key("total_slots", &Totals::slots, parse_cpus, Cpus{10}),
      total_key("total_mem", &Totals::memory, parse_size, mebibytes(1)),
      total_key("total_gpus", &Totals::gpus, parse_count, int64_t{0}),
      total_key("total_images", &Totals::images, parse_size, mebibytes(1))};
  for (const JobOption& option : job_options()) {
    if (option.has_ceiling) {
      keys.push_back({key_name(option), [&option](const TomlValue& node, Settings& settings) {
                        return read_ceiling(node, option, settings.ceilings.back().limits);
                      }});
    } else {
      keys.push_back({.name = key_name(option), .refusal = "that option has no ceiling; remove the key"});
    }
  }
  return keys;
}

Status read_gpus(const TomlValue& node, Settings& settings) {
  DeviceSettings& devices = settings.devices;
  const auto items = items_of(node);
  devices.finds_gpus = items.size() == 1 && same_word(trim(items.front().text), "auto");
  devices.gpus = devices.finds_gpus ? std::vector<std::string>() : TRY(read_devices(node));
  return {};
}

Status check_cluster_table(const Settings& settings, const std::set<std::string>& given) {
  return given.contains("name") ? check_broker_is_given(settings.cluster.broker)
                                : fail("it needs name, the node's name as its certificate has it");
}

Result<std::string> read_address(const TomlValue& node) {
  const std::string text(trim(TRY(read_text(node))));
  in6_addr parsed{};
  if (inet_pton(AF_INET, text.c_str(), &parsed) != 1 && inet_pton(AF_INET6, text.c_str(), &parsed) != 1) {
    return fail("{} is not an IP address, such as \"10.0.0.7\"", quote(text));
  }
  if (IN6_IS_ADDR_UNSPECIFIED(&parsed)) {
    return fail("{} is no address at which other nodes can reach this one", quote(text));
  }
  return text;
}

SettingsTable cluster_table() {
  const auto of = [](auto... arguments) { return key<&Settings::cluster>(arguments...); };
  SettingsTable table{.name = "cluster",
                      .keys = {of("name", &ClusterSettings::name, read_node_name),
                               of("uids", &ClusterSettings::uids, read_uid_range<UidRange>),
                               of("runs_jobs", &ClusterSettings::runs_jobs, read_boolean),
                               of("features", &ClusterSettings::features, read_features),
                               of("scratch", &ClusterSettings::scratch, read_path),
                               of("address", &ClusterSettings::address, read_address)},
                      .turn_on = [](Settings& settings) { settings.cluster.on = true; },
                      .check = check_cluster_table};
  std::ranges::move(broker_keys<&Settings::cluster, &ClusterSettings::broker>(),
                    std::back_inserter(table.keys));
  return table;
}

}  // namespace

std::vector<SettingsTable> settings_schema() {
  const auto read_quota = quantity(parse_count, 1, 1'000'000);
  std::vector<SettingsTable> tables{
      {"node",
       {key<&Settings::node>("cpus", &NodeSettings::cpus,
                             quantity(parse_cpus, Cpus{10}, Cpus::whole(kMostCores))),
        key<&Settings::node>("memory", &NodeSettings::memory,
                             quantity(parse_size, mebibytes(1), kLargestSize)),
        key<&Settings::node>("when_full", &NodeSettings::when_full, read_when_full)}},
      {"access",
       {key<&Settings::access>("operators", &AccessSettings::operators, read_principals)
            .naming(Referent::kUsers),
        key<&Settings::access>("run", &AccessSettings::run, read_principals).naming(Referent::kUsers),
        key<&Settings::access>("devices", &AccessSettings::devices, read_principals).naming(Referent::kUsers),
        key<&Settings::access>("expedite", &AccessSettings::expedite, read_principals)
            .naming(Referent::kUsers)}},
      {"defaults", default_keys()},
      {"limits", ceiling_keys(), [](Settings& settings) { settings.ceilings.emplace_back(); }},
      {"devices",
       {SettingsKey{"gpus", read_gpus}.naming(Referent::kDevices),
        key<&Settings::devices>("close_gpus", &DeviceSettings::close_gpus, read_boolean),
        key<&Settings::devices>("managed", &DeviceSettings::managed, read_devices)
            .naming(Referent::kDevices)}},
      {"gang",
       {key<&Settings::gang>("slice", &GangSettings::slice, quantity(parse_duration, 50ms, 24h)),
        key<&Settings::gang>("cpu_oversubscription", &GangSettings::cpu_oversubscription, read_factor),
        key<&Settings::gang>("memory_oversubscription", &GangSettings::memory_oversubscription,
                             read_factor)}},
      {"preemption",
       {key<&Settings::preemption>("notice", &PreemptionSettings::notice, quantity(parse_duration, 0s, 24h)),
        key<&Settings::preemption>("grace", &PreemptionSettings::grace, quantity(parse_duration, 0s, 24h))}},
      {"checkpoint",
       {key<&Settings::checkpoint>("dir", &CheckpointSettings::directory, read_path),
        key<&Settings::checkpoint>("key_file", &CheckpointSettings::key_file, read_path),
        key<&Settings::checkpoint>("criu", &CheckpointSettings::criu, read_path).naming(Referent::kProgram),
        key<&Settings::checkpoint>("generations", &CheckpointSettings::generations,
                                   quantity(parse_count, 1, 1000)),
        key<&Settings::checkpoint>("live", &CheckpointSettings::live, read_boolean),
        key<&Settings::checkpoint>("files", &CheckpointSettings::files,
                                   quantity(parse_size, Bytes{0}, kLargestSize)),
        key<&Settings::checkpoint>("keep", &CheckpointSettings::keep,
                                   quantity(parse_duration, 1s, Duration::max())),
        key<&Settings::checkpoint>("timeout", &CheckpointSettings::timeout,
                                   quantity(parse_duration, 1s, 24h))}},
      cluster_table(),
      {"sampler",
       {key<&Settings::sampler>("bpf", &SamplerSettings::bpf, read_boolean),
        key<&Settings::sampler>("memory_peaks", &SamplerSettings::memory_peaks, read_boolean)}},
      {"metrics",
       {key<&Settings::metrics>("file", &MetricsSettings::file, read_path),
        key<&Settings::metrics>("interval", &MetricsSettings::interval,
                                quantity(parse_duration, 100ms, 24h))}},
      {"records",
       {key<&Settings::records>("keep", &RecordSettings::keep,
                                quantity(parse_duration, 1s, Duration::max()))}},
      {"quota",
       {key<&Settings::quota>("live_jobs", &QuotaSettings::live_jobs, read_quota),
        key<&Settings::quota>("connections", &QuotaSettings::connections, read_quota),
        key<&Settings::quota>("requests_per_second", &QuotaSettings::requests_per_second, read_quota),
        key<&Settings::quota>("store", &QuotaSettings::store,
                              quantity(parse_size, mebibytes(1), kLargestSize))}},
  };
  std::ranges::move(guard_tables(), std::back_inserter(tables));
  return tables;
}

}  // namespace bridle
