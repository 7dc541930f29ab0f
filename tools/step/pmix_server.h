// The PMIx server, by which Open MPI starts. libpmix has one for a whole process, and calls us on its own
// thread; what it asks is queued, and done in `serve`.
#pragma once

#include "common/util/result.h"
#include "tools/step/rank_events.h"
#include "tools/step/topology.h"
#include "tools/stream/messages.h"

namespace bridle::step {

class PmixServer {
 public:
  // `secret` names the ranks, and is all that keeps other users from posing as one. `directory` is for their
  // files.
  static Result<PmixServer> start(const stream::RankLayout& layout, const Topology& topology,
                                  const std::string& secret, const std::string& directory, RankEvents events);

  // Adds the variables that lead the rank here.
  Status add_rank(int64_t rank, std::vector<std::string>& environment) const;
  // Readable when there is something to serve.
  [[nodiscard]] static int fd();
  void serve() const;

 private:
  std::string name_;
  RankEvents events_;
};

}  // namespace bridle::step
