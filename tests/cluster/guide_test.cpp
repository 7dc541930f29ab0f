// What the guide to a cluster does on several nodes. Its setting up needs systemd, and is tested in the VM.

#include "tests/support/guide.h"

#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

TEST(SweepGuide, RerunsTheFailuresAndGathersTheResults) {
  const Lab lab({.nodes = 1});
  // The points 3 and 7 need a table that is missing at first.
  lab.write("model",
            "#!/bin/sh\ncase $1 in 3 | 7) cat table.dat >/dev/null || exit;; esac\necho $(($1 * $1))\n",
            0755);
  lab.write("table.dat.new", "", 0666);
  Guide guide("docs/guides/sweep.md", lab.complete(lab.on("node1", kOwner)));
  guide.follow("Submit the sweep");
  guide.follow("See what failed");
  EXPECT_FALSE(lab.exists("squares.txt"));
  guide.follow("Run the failures again");
  EXPECT_EQ(lab.lines("squares.txt").size(), 12);
  guide.follow("Look around a node");
}

TEST(ClusterGuide, RunsJobsOnSeveralNodesAndDrainsOne) {
  const Lab lab({.wrapper = kOwnNetwork});
  lab.write("../bin/sudo", "#!/bin/sh\nexec \"$@\"\n", 0755);
  lab.write("solver", "#!/bin/sh\necho rank $BRIDLE_RANK\n", 0755);
  lab.write("ocean", "#!/bin/sh\nexec payload count 50000 0.01\n", 0755);
  // Everyone is root, since saving another user's job needs a capability that a container may lack.
  Guide guide("docs/guides/cluster.md", lab.complete({}));
  guide.follow("Run an MPI job");
  EXPECT_THAT(lab.lines("solver.out"), testing::IsSupersetOf({"rank 0", "rank 1", "rank 2", "rank 3"}));

  guide.begin("Take a node out for repair");
  guide.run_through("bridle submit");
  ASSERT_TRUE(lab.grows("ocean.out"));
  const std::string id = lab.must({"ls", "--quiet"});
  ASSERT_THAT(lab.record(id)["nodes"], ElementsAre("node1"));
  guide.run_through("bridle drain");
  EXPECT_TRUE(eventually([&] {
    const Json job = lab.record(id);
    return job["state"] == "running" && job["nodes"] == Json{"node2"};
  }));
  guide.run_rest();
  EXPECT_THAT(lab.record(id)["nodes"], ElementsAre("node1"));
  EXPECT_TRUE(lab.grows("ocean.out"));
}

}  // namespace
}  // namespace bridle::test
