#include "tools/client/briefs.h"

namespace bridle::cli {

Result<std::vector<JobBrief>> fetch_briefs(Client& client, BriefsRequest request) {
  std::vector<JobBrief> briefs;
  for (bool has_more = true; has_more;) {
    const auto page = TRY(query<BriefList>(client, request));
    request.after = page.next_after;
    has_more = page.next_after.has_value();
    // The controller makes the next page while this one is read.
    TRY(has_more ? client.post(request) : Status());
    for (const std::string& bytes : page.encoded) {
      briefs.push_back(TRY(decode<JobBrief>(bytes)));
    }
  }
  return briefs;
}

}  // namespace bridle::cli
