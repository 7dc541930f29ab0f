#include "agent/state/standing.h"

#include <agent.pb-c.h>

#include "common/proto/codec.h"

namespace bridle {

std::string encode(const Penalty& penalty) { return codec::encode(bridle__penalty__descriptor, penalty); }

std::string encode(const SliceChange& change) {
  return codec::encode(bridle__slice_change__descriptor, change);
}

Result<Penalty> decode_penalty(std::string_view bytes) {
  return codec::decode<Penalty>(bridle__penalty__descriptor, bytes);
}

Result<SliceChange> decode_slice_change(std::string_view bytes) {
  return codec::decode<SliceChange>(bridle__slice_change__descriptor, bytes);
}

}  // namespace bridle
