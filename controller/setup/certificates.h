#pragma once

#include <string>

#include "common/util/result.h"

namespace bridle::setup {

// Both in PEM.
struct Credentials {
  std::string certificate;
  std::string key;
};

struct CertificateOrder {
  std::string common_name;
  std::string alternative_name;  // as OpenSSL writes it: "DNS:head", "IP:10.0.0.1" or "email:…"
  std::string purposes;          // "clientAuth", "serverAuth" or both
};

Result<Credentials> make_authority(const std::string& name);
Result<Credentials> issue_certificate(const Credentials& authority, const CertificateOrder& order);
Result<std::string> random_hex(size_t bytes);

}  // namespace bridle::setup
