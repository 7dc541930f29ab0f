#include "common/proto/cluster_messages.h"

#include "cluster.pb-c.h"
#include "common/proto/codec.h"

namespace bridle {

void abridge(JobRecord& record) {
  record.command.clear();
  record.directory = record.output = record.error = std::nullopt;
  record.steps.erase(record.steps.begin(), record.steps.end() - static_cast<ptrdiff_t>(std::min(
                                                                    record.steps.size(), kMostStepsOfAPart)));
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

}  // namespace bridle

BRIDLE_MESSAGE(Envelope, envelope);
BRIDLE_MESSAGE(RpcRequest, rpc_request);
BRIDLE_MESSAGE(Receipt, receipt);
BRIDLE_MESSAGE(ClusterMessage, cluster_message);
BRIDLE_MESSAGE(SubmitRequest, submit_request);
