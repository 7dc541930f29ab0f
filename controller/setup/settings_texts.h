#pragma once

#include <map>
#include <span>
#include <string>

#include "controller/setup/servers.h"

// `home` is always the folder in which the certificates will be when the settings are read.
namespace bridle::setup {

// What the broker knows a certificate by: the mail address in it.
constexpr std::string_view kControllerIdentity = "controller@bridle.invalid";
using NodeIdentities = std::map<std::string, std::string>;

std::string broker_settings_text(std::span<const Server> servers, size_t index, const std::string& home);
// A drop-in for nats-server.service. The controller's package has one too, but a broker's host may lack that.
std::string broker_unit_text();
std::string users_text(const NodeIdentities& nodes);
std::string controller_settings_text(std::span<const Server> servers, const std::string& home);
std::string node_settings_text(const std::string& name, std::span<const Server> servers,
                               const std::string& home);

// A drop-in of its own, which a login node or a workstation goes without.
constexpr std::string_view kComputeNodeFile = "bridled.d/compute-node.toml";
std::string compute_node_text();

}  // namespace bridle::setup
