#include "common/proto/messages.h"

#include <bridle.pb-c.h>

#include <utility>

#include "common/model/job_brief.h"
#include "common/proto/codec.h"

namespace bridle {

JobId* job_named_in(Request& request) { return const_cast<JobId*>(job_named_in(std::as_const(request))); }

const JobId* job_named_in(const Request& request) {
  return std::visit(
      [](const auto& kind) -> const JobId* {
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

std::string leadership_text(const Leadership& leadership) {
  const auto& [name, standbys, can_fail_over] = leadership;
  return standbys.empty()
             ? fmt::format("{} {}", name,
                           can_fail_over ? "leads, and has no standby" : "is the only controller")
             : fmt::format("{} leads, and {} {} by", name, fmt::join(standbys, ", "),
                           standbys.size() == 1 ? "stands" : "stand");
}

Status JobList::unpack() {
  records.reserve(records.size() + encoded.size());
  for (const std::string& bytes : std::exchange(encoded, {})) {
    records.push_back(TRY(decode<JobRecord>(bytes)));
  }
  return {};
}

}  // namespace bridle

BRIDLE_MESSAGE(Request, request);
BRIDLE_MESSAGE(Reply, reply);
BRIDLE_MESSAGE(JobRecord, job_record);
BRIDLE_MESSAGE(JobBrief, job_brief);
BRIDLE_MESSAGE(Event, event);
BRIDLE_MESSAGE(Datagram, datagram);
