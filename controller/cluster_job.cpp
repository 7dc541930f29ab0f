#include "controller/cluster_job.h"

#include "cluster.pb-c.h"
#include "common/proto/codec.h"

namespace bridle::controller {

std::string encode(const Course& course) { return codec::encode(bridle__course__descriptor, course); }
std::string encode(const KnownNode& node) { return codec::encode(bridle__known_node__descriptor, node); }
Result<Course> decode_course(std::string_view bytes) {
  return codec::decode<Course>(bridle__course__descriptor, bytes);
}
Result<KnownNode> decode_known_node(std::string_view bytes) {
  return codec::decode<KnownNode>(bridle__known_node__descriptor, bytes);
}

}  // namespace bridle::controller
