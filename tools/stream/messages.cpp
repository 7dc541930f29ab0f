#include "tools/stream/messages.h"

#include <numeric>

#include "common/proto/codec.h"
#include "stream.pb-c.h"

namespace bridle::stream {

int64_t RankLayout::first_on(int64_t node) const {
  return std::accumulate(ranks.begin(), ranks.begin() + node, int64_t{0});
}

}  // namespace bridle::stream

BRIDLE_MESSAGE(stream::Packet, packet);
BRIDLE_MESSAGE(stream::Control, control);
