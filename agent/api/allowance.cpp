#include "agent/api/allowance.h"

#include <algorithm>

#include "common/text/unit_text.h"

namespace bridle::agent {
namespace {

constexpr Bytes kMostBuffered = mebibytes(64);
constexpr Duration kBurst = std::chrono::seconds(1);
constexpr int64_t kMostSlowRequests = 2;

}  // namespace

Error too_many_connections(int64_t quota) {
  return {fmt::format("you have {} connections to the agent, the most for one user (connections in [quota]); "
                      "each foreground job and each `bridle wait` takes one",
                      quota),
          EBUSY};
}

Status Allowance::admit_request(int64_t per_second, Instant now) {
  const Instant next = std::max(paid_until_, now) + kBurst / per_second;
  if (next > now + kBurst) {
    return fail(
        "you have sent more than {} requests a second, the most for one user (requests_per_second in "
        "[quota]); slow down",
        per_second);
  }
  paid_until_ = next;
  return {};
}

Status Allowance::account_bytes(int64_t change) {
  bytes_ += change;
  if (change > 0 && bytes_ > kMostBuffered.count) {
    return fail("your unfinished requests and unread answers pass {} together", format_size(kMostBuffered));
  }
  return {};
}

Result<std::shared_ptr<const void>> Allowance::admit_slow_request() {
  if (slow_place_.use_count() > kMostSlowRequests) {
    return fail("{} of your `adopt`, `usage` and `doctor` requests are still under way", kMostSlowRequests);
  }
  return slow_place_;
}

}  // namespace bridle::agent
