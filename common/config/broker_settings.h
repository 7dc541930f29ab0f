#pragma once

#include <string>
#include <vector>

namespace bridle {

// How an agent or the controller reaches the broker.
struct BrokerSettings {
  std::vector<std::string> servers;  // "tls://head:4222"
  std::string authority;             // these three are PEM files
  std::string certificate;
  std::string key;

  bool operator==(const BrokerSettings&) const = default;
};

}  // namespace bridle
