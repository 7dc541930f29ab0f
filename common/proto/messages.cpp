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

}  // namespace bridle

BRIDLE_MESSAGE(Request, request);
BRIDLE_MESSAGE(Reply, reply);
BRIDLE_MESSAGE(JobRecord, job_record);
BRIDLE_MESSAGE(Event, event);
