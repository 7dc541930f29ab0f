#include "controller/setup/servers.h"

#include <arpa/inet.h>

#include <algorithm>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::setup {
namespace {

constexpr uint16_t kUsualPort = 4222;
constexpr int kRoutePortDistance = 2000;  // NATS's own custom: 4222 and 6222

std::optional<std::string> address_in(const std::string& host) {
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const std::string bare = bracketed ? host.substr(1, host.size() - 2) : host;
  in6_addr parsed{};
  return inet_pton(bracketed ? AF_INET6 : AF_INET, bare.c_str(), &parsed) == 1 ? std::optional(bare)
                                                                               : std::nullopt;
}

bool is_host_name(std::string_view host) {
  return !host.empty() && host.front() != '-' && host.front() != '.' &&
         std::ranges::all_of(host, [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '.'; });
}

}  // namespace

Result<Server> parse_server(std::string_view text) {
  const size_t colon = std::min(text.find(':', text.starts_with('[') ? text.find(']') : 0), text.size());
  const std::string host(text.substr(0, colon));
  const auto ports = split(text.substr(colon), ":");
  const int port = ports.empty() ? kUsualPort : to_number<uint16_t>(ports[0]).value_or(0);
  const int route_port = ports.size() > 1                          ? to_number<uint16_t>(ports[1]).value_or(0)
                         : port + kRoutePortDistance <= UINT16_MAX ? port + kRoutePortDistance
                                                                   : port - kRoutePortDistance;
  if (!(address_in(host) || is_host_name(host)) || ports.size() > 2 ||
      std::ssize(ports) != std::ranges::count(text.substr(colon), ':') || port == 0 || route_port == 0 ||
      port == route_port) {
    return fail("{} is not a server; write HOST[:PORT[:ROUTE_PORT]], as in head, 10.0.0.1:4222 or [fd00::1]",
                quote(text));
  }
  return Server{host, static_cast<uint16_t>(port), static_cast<uint16_t>(route_port)};
}

std::string alternative_name(const Server& server) {
  const auto address = address_in(server.host);
  return address ? "IP:" + *address : "DNS:" + server.host;
}

// On the host itself, its name often stands for a loopback address.
std::string listening_address(const Server& server) {
  return address_in(server.host) || server.host == "localhost" ? server.host : "0.0.0.0";
}

}  // namespace bridle::setup
