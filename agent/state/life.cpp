#include "agent/state/life.h"

#include <agent.pb-c.h>

#include "common/proto/codec.h"

namespace bridle {

std::string encode(const Drain& drain) { return codec::encode(bridle__drain__descriptor, drain); }
std::string encode(const Life& life) { return codec::encode(bridle__life__descriptor, life); }
std::string encode(const Launch& launch) { return codec::encode(bridle__launch__descriptor, launch); }
std::string encode(const HomeRecord& home) { return codec::encode(bridle__home_record__descriptor, home); }

Result<Drain> decode_drain(std::string_view bytes) {
  return codec::decode<Drain>(bridle__drain__descriptor, bytes);
}

Result<Life> decode_life(std::string_view bytes) {
  return codec::decode<Life>(bridle__life__descriptor, bytes);
}

Result<Launch> decode_launch(std::string_view bytes) {
  return codec::decode<Launch>(bridle__launch__descriptor, bytes);
}

Result<HomeRecord> decode_home(std::string_view bytes) {
  return codec::decode<HomeRecord>(bridle__home_record__descriptor, bytes);
}

}  // namespace bridle
