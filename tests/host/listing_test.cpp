// `bridle ls` over lists that take several pages.

#include <gtest/gtest.h>

#include "tests/host/callers.h"
#include "tests/support/history.h"

namespace bridle::test {
namespace {

class Listing : public OutsideTheVm {};

TEST_F(Listing, ALongHistoryIsWholeAndCanBeNarrowed) {
  Agent agent;
  output_of(agent.bridle({"run", "true"}));
  agent.detach({"payload", "hold"});
  agent.stop();
  // As JSON, more than is printed in one piece.
  multiply_first_record(agent.state() + "/jobs.db", "", 998);
  agent.start();
  output_of(agent.bridle({"run", "true"}, {.user = User{kOwner}}));
  const std::string since = agent.record("1001")["submitted_at"];
  const auto ids = [&](const Args& options) { return output_of(agent.bridle(join({"ls", "-q"}, options))); };

  EXPECT_EQ(ids({"--all"}), output_of(agent.shell("seq 1001")));
  EXPECT_EQ(agent.json({"ls", "--all"}).size(), 1001);
  EXPECT_EQ(output_of(agent.shell("bridle ls --state ended | grep -c 'exit 0'")), "1000");
  EXPECT_EQ(ids({"--since", since}), "2\n1001");
  EXPECT_EQ(ids({"--since", since, "--state", "ended"}), "1001");
  EXPECT_EQ(ids({"--since", since, "--state", "running"}), "2");
  EXPECT_EQ(ids({"--since", since, "--user", "root"}), "2");
  EXPECT_EQ(ids({"--all", "--user", std::to_string(kOwner)}), "1001");
  EXPECT_EQ(ids({"--all", "--user", "0"}), output_of(agent.shell("seq 1000")));
  EXPECT_EQ(ids({"--all", "--user", "' OR ''='"}), "");
}

TEST_F(Listing, HasEveryLiveJobOnce) {
  const Agent agent({.settings = "[node]\ncpus = 1\nwhen_full = 'wait'\n"});
  output_of(agent.shell("seq 260 | xargs -P4 -I{} bridle run --detach --output /dev/null payload hold"));
  EXPECT_EQ(output_of(agent.bridle({"ls", "-q"})), output_of(agent.shell("seq 260")));
  EXPECT_EQ(agent.json({"top"})["jobs"].size(), 260);
}

}  // namespace
}  // namespace bridle::test
