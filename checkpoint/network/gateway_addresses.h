// What a virtual node sees of bridle-gateway.
#pragma once

namespace bridle::checkpoint {

constexpr const char* kGatewayNetwork = "198.19.0.0";
constexpr const char* kGatewayMask = "255.255.255.0";
constexpr const char* kGatewayAddress = "198.19.0.2";  // it also stands for the real node's loopback
constexpr const char* kGatewayResolver = "198.19.0.3";
constexpr int kGatewayMtu = 65520;

}  // namespace bridle::checkpoint
