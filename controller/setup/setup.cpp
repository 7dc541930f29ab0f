#include "controller/setup/setup.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "common/text/command_line.h"
#include "common/util/text.h"
#include "controller/setup/settings_texts.h"
#include "controller/setup/site_folder.h"
#include "controller/setup/this_host.h"

namespace bridle {
namespace setup {
namespace {

struct InitRequest {
  std::string folder;
  SitePlan plan;
  std::vector<std::string> nodes;
};

// A name is one token of a subject, so a dot or a wildcard in it would reach other nodes' subjects.
Status check_name(std::string_view name) {
  constexpr size_t kLongestName = 63;
  const auto allowed = [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '_'; };
  if (name.empty() || name.size() > kLongestName || !std::ranges::all_of(name, allowed)) {
    return fail("{} cannot be a node's name; use 1 to 63 letters, digits, '-' and '_'", quote(name));
  }
  return {};
}

Status take_node(std::vector<std::string>& nodes, const std::string& name) {
  TRY(check_name(name));
  if (std::ranges::count(nodes, name) > 0) {
    return fail("the node {} is named twice; give each node a name of its own", name);
  }
  nodes.push_back(name);
  return {};
}

Status take_server(std::vector<Server>& servers, const std::string& text) {
  const Server server = TRY(parse_server(text));
  for (const Server& other : servers) {
    if (other.host == server.host &&
        std::set{other.port, other.route_port, server.port, server.route_port}.size() < 4) {
      return fail("two servers on {} would share a port; give each HOST:PORT:ROUTE_PORT", server.host);
    }
  }
  servers.push_back(server);
  return {};
}

Result<InitRequest> parse_init(std::span<const std::string> words) {
  InitRequest request;
  std::vector<std::string> nodes;
  std::vector<std::string> servers;
  CLI::App parser;
  parser.add_option("DIR", request.folder);
  parser.add_option("--node", nodes)->allow_extra_args(false);
  parser.add_option("--server", servers)->allow_extra_args(false);
  parser.add_flag("--in-place", request.plan.in_place);
  if (const Status parsed = parse_words(parser, words); !parsed) {
    return fail("init: {}; see bridle-controller --help", parsed.error().message);
  }
  for (const std::string& name : nodes) {
    TRY(take_node(request.nodes, name));
  }
  for (const std::string& server : servers) {
    TRY(take_server(request.plan.servers, server));
  }
  if (request.folder.empty() || request.plan.servers.empty()) {
    return fail("init needs a folder and the broker's host, as in: bridle-controller init DIR --server head");
  }
  return request;
}

// The commands start in the folder, so that they hold wherever the copy has been put.
void tell_to_run(std::string_view host, const std::string& folder, const std::vector<std::string>& commands) {
  fmt::print("On {}, as root, in a copy of {}:\n  {}\n", host, folder, fmt::join(commands, "\n  "));
}

// Root comes to own the files. They keep their modes, whatever its umask.
std::string copying_to(std::string_view home) { return fmt::format("cp -r --preserve=mode . {}", home); }

std::vector<std::string> node_commands() { return {copying_to(kBridleHome), "systemctl restart bridled"}; }

std::vector<std::string> broker_commands() {
  return {copying_to(kBrokerHome),
          fmt::format("chown -R nats: {}", kBrokerHome),
          R"(echo 'include "bridle-broker/nats-server.conf"' >/etc/nats-server.conf)",
          "install -D -m 644 unit.conf /etc/systemd/system/nats-server.service.d/bridle.conf",
          "systemctl daemon-reload",
          "systemctl enable nats-server",
          "systemctl restart nats-server"};
}

std::vector<std::string> controller_commands() {
  return {copying_to(kBridleHome), fmt::format("chown -R bridle-controller: {}/controller", kBridleHome),
          "systemctl restart bridle-controller"};
}

void tell_of_nodes(const SiteFolder& site, std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (site.plan().in_place) {
      fmt::print("Give the agent of {} the settings {}/bridled.d/cluster.toml\n", name,
                 site.node_folder(name));
    } else {
      tell_to_run(name, site.node_folder(name), node_commands());
    }
  }
}

void tell_of_users(const SiteFolder& site) {
  for (size_t index = 0; index < site.plan().servers.size(); ++index) {
    if (site.plan().in_place) {
      fmt::print("Send SIGHUP to the nats-server that reads {}/nats-server.conf\n",
                 site.broker_folder(index));
    } else {
      tell_to_run(site.plan().servers[index].host, site.broker_folder(index),
                  {fmt::format("cp users.conf {}", kBrokerHome), "systemctl reload nats-server"});
    }
  }
}

void tell_of_servers(const SiteFolder& site) {
  for (size_t index = 0; index < site.plan().servers.size(); ++index) {
    if (site.plan().in_place) {
      fmt::print("Run nats-server --config {}/nats-server.conf\n", site.broker_folder(index));
    } else {
      tell_to_run(site.plan().servers[index].host, site.broker_folder(index), broker_commands());
    }
  }
  if (site.plan().in_place) {
    fmt::print("Run bridle-controller --config {}/controller.toml\n", site.controller_folder());
  } else {
    tell_to_run("the controller's host", site.controller_folder(), controller_commands());
  }
}

// The broker listens on loopback alone, and root is an operator.
Status run_init_here() {
  TRY(check_this_host());
  const std::string name = TRY(own_node_name());
  TRY(check_name(name));
  SiteFolder site =
      TRY(SiteFolder::create(std::string(kOwnSiteFolder), {.servers = {TRY(parse_server("127.0.0.1"))}}));
  TRY(site.add_nodes({&name, 1}));
  TRY(run_in(
      site.controller_folder(),
      {fmt::format(R"(umask 022; printf '[access]\noperator_nodes = ["%s"]\n' {} >controller.d/00-here.toml)",
                   name)}));
  TRY(run_in(site.broker_folder(0), broker_commands()));
  TRY(run_in(site.controller_folder(), controller_commands()));
  TRY(run_in(site.node_folder(name), {fmt::format("rm {}", kComputeNodeFile)}));
  TRY(run_in(site.node_folder(name), node_commands()));
  if (!run_in("/", {"for try in $(seq 60); do bridle nodes 2>/dev/null | grep -qw up && exit; sleep 0.5; "
                    "done; false"})) {
    return fail(
        "the node has not come up; `bridle doctor` and `journalctl -u bridled -u bridle-controller -u "
        "nats-server` say why");
  }
  fmt::print("{} is a cluster of one node. As an ordinary user, try: bridle shell\n", name);
  return {};
}

Status run_init(std::span<const std::string> words) {
  if (std::ranges::count(words, "--here") > 0) {
    return words.size() == 1 ? run_init_here() : fail("init --here takes nothing else");
  }
  const InitRequest request = TRY(parse_init(words));
  SiteFolder site = TRY(SiteFolder::create(request.folder, request.plan));
  TRY(site.add_nodes(request.nodes));
  tell_of_servers(site);
  tell_of_nodes(site, request.nodes);
  fmt::print("Keep {} for add-node and revoke-node, and keep it secret: it can admit any host.\n",
             request.folder);
  return {};
}

Status run_add_node(std::span<const std::string> words) {
  if (words.size() < 2) {
    return fail("add-node needs a folder and a name: bridle-controller add-node DIR NAME...");
  }
  std::vector<std::string> names;
  for (const std::string& name : words.subspan(1)) {
    TRY(take_node(names, name));
  }
  SiteFolder site = TRY(SiteFolder::open(words[0]));
  TRY(site.add_nodes(names));
  tell_of_users(site);
  tell_of_nodes(site, names);
  return {};
}

Status run_update_brokers(std::span<const std::string> words) {
  if (words.size() != 1) {
    return fail("update-brokers needs the folder that init made: bridle-controller update-brokers DIR");
  }
  SiteFolder site = TRY(SiteFolder::open(words[0]));
  TRY(site.add_nodes({}));
  tell_of_users(site);
  return {};
}

Status run_revoke_node(std::span<const std::string> words) {
  if (words.size() != 2) {
    return fail("revoke-node needs a folder and one name: bridle-controller revoke-node DIR NAME");
  }
  TRY(check_name(words[1]));
  SiteFolder site = TRY(SiteFolder::open(words[0]));
  TRY(site.revoke_node(words[1]));
  tell_of_users(site);
  fmt::print("Until then, {} can still connect. It also knows the checkpoint key.\n", words[1]);
  return {};
}

}  // namespace
}  // namespace setup

bool is_setup_verb(std::string_view word) {
  return word == "init" || word == "add-node" || word == "revoke-node" || word == "update-brokers";
}

Status set_up(std::span<const std::string> words) {
  const auto rest = words.subspan(1);
  if (std::ranges::count(rest, "--help") > 0) {
    fmt::print("{}", setup_usage());
    return {};
  }
  if (words.front() == "init") {
    return setup::run_init(rest);
  }
  if (words.front() == "update-brokers") {
    return setup::run_update_brokers(rest);
  }
  return words.front() == "add-node" ? setup::run_add_node(rest) : setup::run_revoke_node(rest);
}

std::string_view setup_usage() {
  return R"(  bridle-controller init DIR --server HOST[:PORT[:ROUTE_PORT]]... [--node NAME]... [--in-place]
      Make a cluster's certificates and settings in DIR; with --in-place, for use there and not in /etc
  bridle-controller init --here
      Make and start a cluster of this one host
  bridle-controller update-brokers DIR
      Write the brokers' permissions anew, after an upgrade
bridle-controller add-node DIR NAME...
      Make those of more nodes
  bridle-controller revoke-node DIR NAME
      Have the brokers refuse a node's certificate
)";
}

}  // namespace bridle
