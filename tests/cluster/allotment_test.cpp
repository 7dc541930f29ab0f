// What a job is given, and sees of it: nodes, cores and variables.
#include "common/util/files.h"
#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

std::string cores_of(pid_t pid) {
  return std::string(
      trim(keyed_text(read_file(fmt::format("/proc/{}/status", pid)).value_or(""), "Cpus_allowed_list:")
               .value_or("")));
}

TEST(Allotment, IsInTheEnvironmentAndNotInThatOfAJobSubmittedFromIt) {
  const Lab lab;
  lab.write("say",
            "echo "
            "$BRIDLE_SLOTS,$BRIDLE_MEMORY_BYTES,$BRIDLE_JOB_NAME,$BRIDLE_ARRAY_INDEX,$OMP_NUM_THREADS,$"
            "BRIDLE_SUBMIT_DIR >>$HOME/said\n");
  const std::string id = lab.submit(
      {"--array", "4", "--mem", "256M", "--name", "outer", "--chdir", "/", "--", "sh", "-c",
       "sh ~/say; cd; bridle submit --slots 2 --wait say; OMP_NUM_THREADS=5 bridle submit --wait <say"});
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  const std::string home = std::filesystem::canonical(lab.path());
  EXPECT_THAT(lab.lines("said"),
              ElementsAre("1,268435456,outer,4,1," + home, "2,,,,2," + home, "1,,,,5," + home));
}

TEST(Allotment, HasCoresThatNoOtherJobHasEvenAfterAPreemption) {
  const Lab lab({.nodes = 1});
  const auto start = [&](const std::string& name, const Args& options = {}) {
    return lab.running_job(join(options, {"--", "payload", "mark", name, "hold"}));
  };
  const std::string first = start("first");
  const std::string second = start("second");
  EXPECT_NE(cores_of(lab.await_pid("first")), cores_of(lab.await_pid("second")));
  EXPECT_EQ(cores_of(lab.await_pid("first")), lab.record(first)["cores"][0].dump());
  EXPECT_EQ(lab.must({"exec", first, "--", "sh", "-c", "unset OMP_NUM_THREADS; nproc"}), "1");

  const std::string urgent = start("urgent", {"--class", "expedite"});
  ASSERT_TRUE(lab.comes_to(second, "suspended"));
  lab.must({"kill", first});
  ASSERT_TRUE(lab.comes_to(second, "running"));
  EXPECT_TRUE(
      eventually([&] { return cores_of(lab.await_pid("second")) != cores_of(lab.await_pid("urgent")); }));

  lab.must({"kill", second});
  lab.must({"set", urgent, "--slots", "2"});
  EXPECT_TRUE(eventually([&] { return lab.record(urgent)["cores"].size() == 2; }));
}

TEST(Allotment, OfANodeIsWholeForAnExclusiveJobAndFollowsItsNames) {
  const Lab lab;
  const std::string small =
      lab.running_job({"--not-node", "node1", "--slots", "0.5", "--", "payload", "hold"});
  EXPECT_THAT(lab.record(small)["nodes"], ElementsAre("node2"));
  const std::string whole = lab.submit({"--node", "node2", "--exclusive", "--", "payload", "hold"});
  EXPECT_TRUE(lab.explains(whole, "--exclusive"));
  lab.must({"kill", small});
  ASSERT_TRUE(lab.comes_to(whole, "running"));
  EXPECT_EQ(lab.record(whole)["limits"]["slots"], 2);
  EXPECT_TRUE(lab.explains(lab.submit({"--node", "node2", "--slots", "0.1", "--", "true"}), "free slot"));
  EXPECT_EQ(lab.record(lab.submit({"--node", "node1,node2", "--", "true"}))["state"], "queued");
  EXPECT_THAT(refusal(lab.bridle({"submit", "--node", "node9", "--", "true"})), HasSubstr("no node 'node9'"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--nodes", "2", "--not-node", "node1", "--", "true"})),
              HasSubstr("leave it 1"));
}

}  // namespace
}  // namespace bridle::test
