#pragma once

#include <memory>

#include "common/util/result.h"
#include "common/util/units.h"

namespace bridle::agent {

// What one user's connections take of the agent, so that no user can crowd out the others.
class Allowance {
 public:
  // Beyond the quota, and only for finding and ending jobs: that is how a user gets back within it.
  static constexpr int64_t kSpareConnections = 16;

  int64_t connections = 0;

  // A user may send a second's worth at once, and after that at the steady rate.
  Status admit_request(int64_t per_second, Instant now);
  // Messages on their way in or out.
  Status account_bytes(int64_t change);
  // A place for a request that can keep a thread for long. It is taken while any copy of the result lives.
  Result<std::shared_ptr<const void>> admit_slow_request();

 private:
  std::shared_ptr<const void> slow_place_ = std::make_shared<char>();
  Instant paid_until_;
  int64_t bytes_ = 0;
};

Error too_many_connections(int64_t quota);

}  // namespace bridle::agent
