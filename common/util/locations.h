#pragma once

#include <string_view>

namespace bridle {

constexpr std::string_view kDefaultSocket = "/run/bridle/agent.sock";
constexpr std::string_view kDefaultStateDirectory = "/var/lib/bridle";
constexpr std::string_view kDefaultConfig = "/etc/bridle/bridled.toml";

}  // namespace bridle
