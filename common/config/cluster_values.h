#pragma once

#include "common/config/broker_settings.h"
#include "common/config/keys.h"

// The values that the agent's and the controller's settings both have.
namespace bridle {

Result<std::string> read_node_name(const TomlValue& node);
// Names and ranges such as "node[1-8,12]" or "rack[1-2]-[01-16]". The result is in order, with each once.
Result<std::vector<std::string>> read_node_list(const TomlValue& node);
// In order, with each once.
Result<std::vector<std::string>> read_features(const TomlValue& node);
// Each as "tls://HOST:PORT" or "tls://HOST".
Result<std::vector<std::string>> read_servers(const TomlValue& node);

// `kPath` leads to a BrokerSettings.
template <auto... kPath>
auto broker_keys() {
  return std::vector{key<kPath...>("servers", &BrokerSettings::servers, read_servers),
                     key<kPath...>("authority", &BrokerSettings::authority, read_path),
                     key<kPath...>("certificate", &BrokerSettings::certificate, read_path),
                     key<kPath...>("key", &BrokerSettings::key, read_path)};
}
Status check_broker_is_given(const BrokerSettings& broker);
// A daemon cannot join its cluster without them, so a wrong path is a mistake like any other.
Status check_broker_files(const BrokerSettings& broker);

}  // namespace bridle
