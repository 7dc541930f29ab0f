#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/util/result.h"

namespace bridle::setup {

// One nats-server, as the other hosts reach it.
struct Server {
  std::string host;  // a name or an address; one of IPv6 is in brackets
  uint16_t port = 0;
  uint16_t route_port = 0;  // for the other servers
};

// HOST[:PORT[:ROUTE_PORT]]
Result<Server> parse_server(std::string_view text);
// What its certificates must say.
std::string alternative_name(const Server& server);
std::string listening_address(const Server& server);

}  // namespace bridle::setup
