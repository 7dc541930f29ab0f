#include "common/proto/cluster_messages.h"

#include "cluster.pb-c.h"
#include "common/proto/codec.h"

namespace bridle {

void abridge(JobRecord& record) {
  record.command.clear();
  record.directory = record.output = std::nullopt;
  auto& events = record.events;
  events.erase(events.begin(),
               events.end() - static_cast<ptrdiff_t>(std::min(events.size(), kMostEventsOfAPart)));
}

void shorten_command(std::vector<std::string>& command) {
  constexpr size_t kLongestKept = 8 << 10;
  size_t bytes = 0;
  for (const std::string& word : command) {
    bytes += word.size() + 1;
  }
  if (bytes > kLongestKept) {
    command = {command.front().substr(0, kLongestKept), "…"};
  }
}

std::string encode(const Envelope& envelope) { return codec::encode(bridle__envelope__descriptor, envelope); }
std::string encode(const Question& question) { return codec::encode(bridle__question__descriptor, question); }
std::string encode(const Receipt& receipt) { return codec::encode(bridle__receipt__descriptor, receipt); }
Result<Envelope> decode_envelope(std::string_view bytes) {
  return codec::decode<Envelope>(bridle__envelope__descriptor, bytes);
}
Result<Receipt> decode_receipt(std::string_view bytes) {
  return codec::decode<Receipt>(bridle__receipt__descriptor, bytes);
}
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
