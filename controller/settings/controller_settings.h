#pragma once

#include "common/config/broker_settings.h"
#include "common/config/loaded.h"
#include "controller/model/placement_settings.h"
#include "enforce/policy/settings.h"

namespace bridle {

struct ControllerAccess {
  UidRange uids{1000, 59999};  // whom any node may speak for
  Principals operators;        // beside root
  Principals expedite;
  std::vector<std::string> operator_nodes;  // the only ones whose word makes a caller an operator
};

struct NodeWatchSettings {
  Duration silence = std::chrono::seconds(10);  // after which a node gets no new jobs
  Duration clock_offset = std::chrono::milliseconds(50);
};

struct StoreSettings {
  std::optional<std::string> postgres;  // a libpq connection string
};

struct ControllerSettings {
  BrokerSettings broker;
  StoreSettings store;
  MetricsSettings metrics;
  ControllerAccess access;
  NodeWatchSettings nodes;
  PlacementSettings placement;
  RecordSettings records;
  QuotaSettings quota;  // only live_jobs and store
};

Loaded<ControllerSettings> parse_controller_settings(SettingsTexts files);
// The file and its drop-ins, as for the agent. It also sees that the certificates are there.
Loaded<ControllerSettings> load_controller_settings(const std::string& file);
// For the simulator, which needs no [broker].
Result<ControllerSettings> read_controller_settings(const std::string& file);

}  // namespace bridle
