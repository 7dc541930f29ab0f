#pragma once

#include "common/base/result.h"
#include "enforce/policy/login.h"

// What the agent stores about users on a login node.
namespace bridle {

// One line of a systemd property: a number, and for some properties the device that it is for.
struct SliceValue {
  std::string device;
  int64_t amount = 0;  // the largest is "infinity"

  auto operator<=>(const SliceValue&) const = default;
  static void fields(auto& self, auto&& field) {
    field("device", self.device);
    field("amount", self.amount);
  }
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

  static void fields(auto& self, auto&& field) {
    field("uid", self.uid);
    field("property", self.property);
    field("boot_id", self.boot_id);
    field("cap", self.cap);
    field("site_values", self.site_values);
    field("our_values", self.our_values);
  }
};

std::string encode(const Penalty& penalty);
std::string encode(const SliceChange& change);
Result<Penalty> decode_penalty(std::string_view bytes);
Result<SliceChange> decode_slice_change(std::string_view bytes);

}  // namespace bridle
