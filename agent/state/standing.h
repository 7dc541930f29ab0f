#pragma once

#include "common/proto/wire.h"
#include "enforce/policy/login.h"

// What the agent stores about users on a login node.
namespace bridle {

// One line of a systemd property: a number, and for some properties the device that it is for.
struct SliceValue {
  std::string device;
  int64_t amount = 0;  // the largest is "infinity"

  auto operator<=>(const SliceValue&) const = default;
  BRIDLE_FIELDS(device, amount);
};

// A property of a user's slice that Bridle has changed. systemd keeps a change until the next boot, so this
// is stored before it is made.
struct SliceChange {
  uid_t uid = 0;
  std::string property;
  std::string boot_id;
  int64_t cap = 0;
  std::vector<SliceValue> site_values;
  std::vector<SliceValue> our_values;
  bool makes_drop_in = false;  // systemd has none for the property yet

  BRIDLE_FIELDS(uid, property, boot_id, cap, site_values, our_values, makes_drop_in);
};

}  // namespace bridle
