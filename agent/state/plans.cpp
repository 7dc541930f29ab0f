#include "agent/state/plans.h"

#include <agent.pb-c.h>

#include "common/proto/codec.h"

namespace bridle {

std::string encode(const Plan& plan) { return codec::encode(bridle__plan__descriptor, plan); }

Result<Plan> decode_plan(std::string_view bytes) {
  return codec::decode<Plan>(bridle__plan__descriptor, bytes);
}

}  // namespace bridle
