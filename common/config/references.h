#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/util/result.h"

// The users, groups, devices and programs that settings name. One that is missing keeps no settings from
// loading, since a user database can be down for a moment and a device node can be made late.
namespace bridle {

enum class Referent {
  kNothing,
  kUsers,  // and groups, after "@"
  kGroups,
  kDevices,
  kProgram,  // the first word alone
};

struct Reference {
  std::string place;  // "FILE:LINE: [table] key"
  Referent kind = Referent::kNothing;
  std::string name;
};

// The error has a line for each that this host lacks. It asks the user database, which can stall.
Status check_references(std::span<const Reference> references);

}  // namespace bridle
