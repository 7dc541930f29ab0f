#include "common/proto/cluster_messages.h"

#include "cluster.pb-c.h"
#include "common/proto/codec.h"

namespace bridle {

std::string encode(const ClusterMessage& message) {
  return codec::encode(bridle__cluster_message__descriptor, message);
}
std::string encode(const SubmitRequest& work) {
  return codec::encode(bridle__submit_request__descriptor, work);
}
Result<ClusterMessage> decode_cluster_message(std::string_view bytes) {
  return codec::decode<ClusterMessage>(bridle__cluster_message__descriptor, bytes);
}
Result<SubmitRequest> decode_work(std::string_view bytes) {
  return codec::decode<SubmitRequest>(bridle__submit_request__descriptor, bytes);
}

}  // namespace bridle
