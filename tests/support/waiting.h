#pragma once

#include <chrono>
#include <functional>

namespace bridle::test {

using Seconds = std::chrono::duration<double>;

bool in_vm();
// How many times longer to allow for anything: 1 on a real machine, more under emulation.
int slowness();

// Polls until `condition` holds. The timeout is multiplied by slowness(), and only bounds a failing test.
[[nodiscard]] bool eventually(const std::function<bool()>& condition, Seconds timeout = Seconds(30));

}  // namespace bridle::test
