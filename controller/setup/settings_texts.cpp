#include "controller/setup/settings_texts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace bridle::setup {
namespace {

std::string tls_block(const std::string& folder, std::string_view indent, std::string_view check) {
  return fmt::format(R"({1}tls {{
{1}  ca_file: "{0}/authority.pem"
{1}  cert_file: "{0}/certificate.pem"
{1}  key_file: "{0}/key.pem"
{1}  {2}: true
{1}  timeout: 10
{1}}}
)",
                     folder, indent, check);
}

std::string routes_block(std::span<const Server> servers, const Server& own, const std::string& home) {
  std::vector<std::string> routes;
  for (const Server& other : servers) {
    if (&other != &own) {
      routes.push_back(fmt::format("\"nats-route://{}:{}\"", other.host, other.route_port));
    }
  }
  return fmt::format(R"(
# A route may carry any subject, so routes have an authority of their own, which signs for no node.
cluster {{
  name: bridle
  listen: "{}:{}"
  routes: [{}]
  no_advertise: true
{}}}
)",
                     listening_address(own), own.route_port, fmt::join(routes, ", "),
                     tls_block(home + "/routes", "  ", "verify"));
}

std::string user_line(std::string_view identity, const std::vector<std::string>& publish,
                      const std::vector<std::string>& subscribe) {
  return fmt::format("    {{user: \"{}\", permissions: {{publish: [\"{}\"], subscribe: [\"{}\"]}}}}\n",
                     identity, fmt::join(publish, "\", \""), fmt::join(subscribe, "\", \""));
}

std::string connection_keys(std::span<const Server> servers, const std::string& home) {
  std::vector<std::string> urls;
  for (const Server& server : servers) {
    urls.push_back(fmt::format("\"tls://{}:{}\"", server.host, server.port));
  }
  return fmt::format(R"(servers = [{0}]
authority = "{1}/authority.pem"
certificate = "{1}/certificate.pem"
key = "{1}/key.pem"
)",
                     fmt::join(urls, ", "), home);
}

}  // namespace

std::string broker_settings_text(std::span<const Server> servers, size_t index, const std::string& home) {
  const Server& own = servers[index];
  return fmt::format(R"(# nats-server's settings for a Bridle cluster.
server_name: broker{}
listen: "{}:{}"
max_payload: 8MB
ping_interval: "10s"

{}
include "users.conf"
{})",
                     index + 1, listening_address(own), own.port, tls_block(home, "", "verify_and_map"),
                     servers.size() > 1 ? routes_block(servers, own, home) : "");
}

std::string broker_unit_text() {
  return R"(# A Bridle cluster starts no job while its broker is down, so never give up on it.
[Unit]
StartLimitIntervalSec=0

[Service]
Restart=always
RestartSec=1s
)";
}

std::string users_text(const NodeIdentities& nodes) {
  std::string lines = user_line(kControllerIdentity, {"bridle.to.*"}, {"bridle.from.*"});
  for (const auto& [name, identity] : nodes) {
    lines += user_line(identity, {"bridle.from." + name, "bridle.stream.*." + name},
                       {"bridle.to." + name, "bridle.stream." + name + ".*"});
  }
  return fmt::format(
      R"(# Who may connect. `bridle-controller add-node`, `revoke-node` and `update-brokers` write this file anew.
authorization {{
  timeout: 10
  users: [
{}  ]
}}
)",
      lines);
}

std::string controller_settings_text(std::span<const Server> servers, const std::string& home) {
  return fmt::format(
      R"(# Settings for bridle-controller(8). Files in controller.d/*.toml are read after this one.

[broker]
{}
#[access]
# Whom a node may speak for.
#uids = "1000-59999"
# Who, beside root, may act on everyone's jobs, and from which nodes. With no node listed, nobody may.
#operators = ["@wheel"]
#operator_nodes = ["head"]
)",
      connection_keys(servers, home));
}

std::string compute_node_text() {
  return R"(# Users' work comes to this node through the cluster's queue. Only operators may start a job here directly.
[access]
run = []
)";
}

std::string node_settings_text(const std::string& name, std::span<const Server> servers,
                               const std::string& home) {
  return fmt::format(R"(# Joins this node to its cluster.

[cluster]
name = "{}"
{}# On a login node, which only submits, set this and remove compute-node.toml:
#runs_jobs = false

[checkpoint]
key_file = "{}/checkpoint.key"
# Jobs can migrate among the nodes that share this folder:
#dir = "/shared/bridle"
)",
                     name, connection_keys(servers, home), home);
}

}  // namespace bridle::setup
