#include "controller/settings/controller_settings.h"

#include <libpq-fe.h>

#include <algorithm>

#include "common/config/cluster_values.h"
#include "common/config/loader.h"
#include "common/util/files.h"
#include "common/util/handles.h"
#include "controller/settings/controller_schema.h"

namespace bridle {
namespace {

// The error has no word of it, since it may hold a password.
Result<std::string> read_connection_string(const TomlValue& node) {
  std::string text = TRY(read_text(node));
  const Handle<PQconninfoOption, PQconninfoFree> parsed(PQconninfoParse(text.c_str(), nullptr));
  if (!parsed || trim(text).empty()) {
    return fail(R"(it is no libpq connection string; write one such as "host=db dbname=bridle")");
  }
  return text;
}

}  // namespace

std::vector<ControllerTable> controller_schema() {
  using namespace std::chrono_literals;
  using All = ControllerSettings;
  std::vector<ControllerTable> tables{
      {"broker", broker_keys<&All::broker>()},
      {"store", {key<&All::store>("postgres", &StoreSettings::postgres, read_connection_string)}},
      {"access",
       {key<&All::access>("uids", &ControllerAccess::uids, read_uid_range<UidRange>),
        key<&All::access>("operators", &ControllerAccess::operators, read_principals)
            .naming(Referent::kUsers),
        key<&All::access>("expedite", &ControllerAccess::expedite, read_principals).naming(Referent::kUsers),
        key<&All::access>("operator_nodes", &ControllerAccess::operator_nodes, read_node_list)}},
      {"nodes",
       {key<&All::nodes>("silence", &NodeWatchSettings::silence, quantity(parse_duration, 100ms, 24h)),
        key<&All::nodes>("clock_offset", &NodeWatchSettings::clock_offset,
                         quantity(parse_duration, 1us, 24h))}},
      {"metrics",
       {key<&All::metrics>("file", &MetricsSettings::file, read_path),
        key<&All::metrics>("interval", &MetricsSettings::interval, quantity(parse_duration, 100ms, 24h))}},
      {"records",
       {key<&All::records>("keep", &RecordSettings::keep, quantity(parse_duration, 1s, Duration::max()))}},
      {"quota",
       {key<&All::quota>("live_jobs", &QuotaSettings::live_jobs, quantity(parse_count, 1, 10'000'000)),
        key<&All::quota>("store", &QuotaSettings::store, quantity(parse_size, mebibytes(1), kLargestSize))}},
  };
  std::ranges::move(placement_tables(), std::back_inserter(tables));
  std::ranges::move(fair_share_tables(), std::back_inserter(tables));
  return tables;
}

Loaded<ControllerSettings> parse_controller_settings(SettingsTexts files) {
  ControllerSettings defaults;
  defaults.quota.live_jobs = 100'000;
  return load_by_schema(controller_schema(), std::move(defaults), std::move(files));
}

Result<ControllerSettings> read_controller_settings(const std::string& file) {
  return parse_controller_settings(read_settings_files({file})).result();
}

Loaded<ControllerSettings> load_controller_settings(const std::string& file) {
  Loaded<ControllerSettings> loaded = parse_controller_settings(read_settings_files({file}));
  const BrokerSettings& broker = loaded.settings.broker;
  const Status usable = check_broker_is_given(broker).and_then([&] { return check_broker_files(broker); });
  if (loaded.status && !usable) {
    loaded.status = fail("{}: [broker]: {}", printable(file), usable.error().message);
  }
  return loaded;
}

}  // namespace bridle
