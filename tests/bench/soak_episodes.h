#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "tests/cluster/lab.h"

namespace bridle::test {

constexpr int kSoakNodes = 3;

// A few jobs, from their submission to their end. `disturb` is called once, while they run. It throws if a
// job does not come to the end that it should.
struct Episode {
  std::string_view name;
  void (*play)(const Lab& lab, const std::function<void()>& disturb);
};

std::vector<Episode> soak_episodes();

}  // namespace bridle::test
