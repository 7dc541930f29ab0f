#include "common/proto/messages.h"

#include <bridle.pb-c.h>

#include "common/proto/codec.h"

namespace bridle {

JobId* job_named_in(Request& request) {
  return std::visit(
      [](auto& kind) -> JobId* {
        if constexpr (requires { kind.id.text; }) {
          return &kind.id;
        } else if constexpr (requires { kind.id->text; }) {
          return kind.id ? &*kind.id : nullptr;
        } else {
          return nullptr;
        }
      },
      request);
}

std::string encode(const Request& request) { return codec::encode(bridle__request__descriptor, request); }
std::string encode(const Reply& reply) { return codec::encode(bridle__reply__descriptor, reply); }
std::string encode(const JobRecord& record) { return codec::encode(bridle__job_record__descriptor, record); }
std::string encode(const Event& event) { return codec::encode(bridle__event__descriptor, event); }

Result<Request> decode_request(std::string_view bytes) {
  return codec::decode<Request>(bridle__request__descriptor, bytes);
}

Result<Reply> decode_reply(std::string_view bytes) {
  return codec::decode<Reply>(bridle__reply__descriptor, bytes);
}

Result<JobRecord> decode_record(std::string_view bytes) {
  return codec::decode<JobRecord>(bridle__job_record__descriptor, bytes);
}

Result<Event> decode_event(std::string_view bytes) {
  return codec::decode<Event>(bridle__event__descriptor, bytes);
}

}  // namespace bridle
