// What the guide to a cluster does on several nodes. Its setting up needs systemd, and is tested in the VM.

#include "tests/support/guide.h"

#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

TEST(ClusterGuide, RunsJobsOnSeveralNodesAndDrainsOne) {
  // Open MPI listens on every address, so the lab has a network of its own.
  const Lab lab({.wrapper = {"unshare", "--net", "sh", "-c", "ip link set lo up && exec \"$@\"", "-"}});
  lab.write("../bin/sudo", "#!/bin/sh\nexec \"$@\"\n", 0755);
  lab.write("solver", "#!/bin/sh\necho rank $OMPI_COMM_WORLD_RANK\n", 0755);
  lab.write("ocean", "#!/bin/sh\nexec payload count 50000 0.01\n", 0755);
  // Everyone is root, since saving another user's job needs a capability that a container may lack.
  Guide guide("docs/guides/cluster.md",
              lab.complete({.env = {{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                                    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                                    // Its daemons on one host would race to map the same topology file.
                                    {"OMPI_MCA_rtc_hwloc_vmhole", "none"},
                                    {"OMPI_MCA_oob_tcp_if_include", "lo"},
                                    {"OMPI_MCA_hwloc_base_binding_policy", "none"}}}));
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
