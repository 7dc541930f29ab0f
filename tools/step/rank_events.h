// What the PMI and PMIx servers need of their step. Ranks are numbered over all nodes.
#pragma once

#include <functional>
#include <string>

namespace bridle::step {

struct RankEvents {
  std::function<void()> joined;
  std::function<void(int64_t rank)> finalized;
  std::function<void(int64_t rank, int exit_code)> aborted;
  // All of this node's ranks have come to a barrier. `done` gets every node's data, once they all have.
  std::function<void(std::string data, std::function<void(std::string)> done)> fence;
};

}  // namespace bridle::step
