#include "tests/support/waiting.h"

#include <algorithm>
#include <cstdlib>
#include <thread>

namespace bridle::test {

bool in_vm() { return std::getenv("BRIDLE_TEST_VM") != nullptr; }

int slowness() { return in_vm() ? 5 : 1; }

bool eventually(const std::function<bool()>& condition, Seconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout * slowness();
  Seconds pause(0.002);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(pause * slowness());
    pause = std::min(pause * 1.5, Seconds(0.05));
  }
  return true;
}

}  // namespace bridle::test
