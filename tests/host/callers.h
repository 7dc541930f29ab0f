#pragma once

#include <gmock/gmock.h>

#include "tests/support/agent.h"

// For tests of who may do what.
namespace bridle::test {

inline RunOptions by_user(uid_t uid, std::vector<gid_t> groups = {}) {
  return {.user = User{uid, std::move(groups)}};
}

// For what neither systemd nor the kind of cgroups can change, and is not worth its time under emulation.
class OutsideTheVm : public testing::Test {
 protected:
  void SetUp() override {
    if (in_vm()) {
      GTEST_SKIP() << "it would show nothing here that the host does not";
    }
  }
};

// Of an Outcome. A failure for any other cause does not count.
MATCHER_P(IsRefusedFor, cause, std::string("fails, saying '") + cause + "'") {
  return arg.status != 0 && arg.err.find(cause) != std::string::npos;
}

}  // namespace bridle::test
