// Version 1 of PMI, by which MPICH and the libraries made from it start. Each rank has a socket, and sends
// lines such as "cmd=put kvsname=K key=A value=B".
#pragma once

#include <poll.h>

#include <map>

#include "common/util/handles.h"
#include "common/util/result.h"
#include "tools/step/rank_events.h"
#include "tools/stream/messages.h"

namespace bridle::step {

class PmiServer {
 public:
  PmiServer(const stream::RankLayout& layout, RankEvents events);

  // Returns the rank's end of its socket, and adds the variables that lead it there.
  Result<Fd> add_rank(int64_t rank, std::vector<std::string>& environment);
  void watch(std::vector<pollfd>& watched) const;
  // Answers what has come. It never waits for a request.
  void serve(int fd);

 private:
  struct Rank {
    int64_t number = 0;
    Fd socket;
    std::string unread;
  };

  std::string answer(const Rank& rank, std::string_view line);
  void enter_barrier();

  RankEvents events_;
  int64_t size_;
  int64_t local_size_;
  std::map<int, Rank> ranks_;  // by descriptor
  std::map<std::string, std::string, std::less<>> values_;
  std::string unshared_;  // "KEY VALUE" lines
  int64_t at_barrier_ = 0;
};

}  // namespace bridle::step
