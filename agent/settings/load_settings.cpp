#include "agent/settings/load_settings.h"

#include "agent/settings/schema.h"
#include "common/config/cluster_values.h"
#include "common/config/loader.h"

namespace bridle {

Loaded<Settings> parse_settings(SettingsTexts files) {
  return load_by_schema(settings_schema(), Settings(), std::move(files));
}

Loaded<Settings> load_settings(const SettingsSource& source) {
  Loaded<Settings> loaded = parse_settings(read_settings_files(source));
  if (loaded.status && loaded.settings.cluster.on) {
    if (const Status found = check_broker_files(loaded.settings.cluster.broker); !found) {
      loaded.status = fail("[cluster] {}", found.error().message);
    }
  }
  return loaded;
}

// The line that could not be read may be the one that made a rule a dry run, kept records for longer, or took
// someone's rights away. So no rule acts, nothing expires, and only root is an operator.
Settings salvage(Settings partial) {
  partial.cpu_offender.on = partial.memory_pressure.on = partial.idle.on = partial.login.on = false;
  partial.records.keep = partial.checkpoint.keep = Duration::max();
  partial.access = {};
  return partial;
}

}  // namespace bridle
