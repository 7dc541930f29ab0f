#include "agent/cluster/own_address.h"

#include <netdb.h>

#include <array>

#include "common/util/handles.h"

namespace bridle::agent {
namespace {

// "tls://head:4222", or "tls://[fd00::1]:4222"
std::string host_in(std::string_view server) {
  server.remove_prefix(server.find("//") == std::string_view::npos ? 0 : server.find("//") + 2);
  return std::string(server.starts_with('[') ? server.substr(1, server.find(']') - 1)
                                             : server.substr(0, server.find(':')));
}

std::string address_towards(const std::string& host) {
  const addrinfo wanted{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  getaddrinfo(host.c_str(), "1", &wanted, &found);
  const Handle<addrinfo, freeaddrinfo> peer(found);
  const Fd probe(peer ? socket(peer->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1);
  sockaddr_storage own{};
  socklen_t size = sizeof(own);
  std::array<char, NI_MAXHOST> text{};
  if (probe && connect(probe.get(), peer->ai_addr, peer->ai_addrlen) == 0 &&
      getsockname(probe.get(), reinterpret_cast<sockaddr*>(&own), &size) == 0) {
    getnameinfo(reinterpret_cast<sockaddr*>(&own), size, text.data(), text.size(), nullptr, 0,
                NI_NUMERICHOST);
  }
  return text.data();
}

}  // namespace

std::string own_address(const ClusterSettings& settings) {
  std::string address = settings.address.value_or("");
  for (const std::string& server : settings.broker.servers) {
    address = address.empty() ? address_towards(host_in(server)) : address;
  }
  return address;
}

}  // namespace bridle::agent
