#include <filesystem>

#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

using testing::Not;

// It fails while there is a file fail.INDEX.
const Args kTask{"--", "sh", "-c", "echo $BRIDLE_JOB_ID >>ran; test ! -e fail.$BRIDLE_ARRAY_INDEX || exit 7"};

Json counts(const Lab& lab, const std::string& id) { return lab.record(id)["array"]; }

bool comes_to_count(const Lab& lab, const std::string& id, const std::string& state, int count) {
  return eventually([&] { return counts(lab, id)[state] == count; });
}

TEST(Arrays, RunEachIndexOnceWithItsOwnVariablesAndFiles) {
  const Lab lab;
  const RunOptions owner = lab.on("node2", kOwner);
  const std::string id =
      lab.submit({"--array", "1-5:2,200,3", "--name", "a/b", "--output", "%x.%A.%3a.%%.out", "--error",
                  "%j.%N", "--", "sh", "-c", "echo $BRIDLE_JOB_ID $BRIDLE_ARRAY_ID $BRIDLE_ARRAY_INDEX"},
                 owner);
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  EXPECT_EQ(lab.read(fmt::format("a_b.{}.003.%.out", id)), fmt::format("{0}_3 {0} 3\n", id));
  const Json task = lab.record(id + "_200");
  EXPECT_EQ(task["array_index"], 200);
  EXPECT_TRUE(lab.exists(fmt::format("{}_200.{}", id, task["nodes"][0].get<std::string>())));
  EXPECT_EQ(lab.must({"ls", "--all", "--quiet"}), id);
  EXPECT_EQ(lab.must({"ls", "--quiet", "--tasks", id + "_[3-5]"}),
            fmt::format("{0}_[3-5]\n{0}_3\n{0}_5", id));
  EXPECT_EQ(lab.must({"logs", id + "_1-3"}), fmt::format("{0}_1 {0} 1\n{0}_3 {0} 3", id));
  EXPECT_EQ(lab.json({"usage"})[0]["jobs"], 4);
  EXPECT_EQ(lab.submit({"--", "true"}), "c2");
}

TEST(Arrays, ThatShareAnOutputFileLoseNoLine) {
  const Lab lab({.nodes = 1});
  lab.await_end(
      lab.submit({"--array", "1-4%1", "--output", "all", "--", "sh", "-c", "echo $BRIDLE_ARRAY_INDEX"}));
  EXPECT_THAT(lab.lines("all"), ElementsAre("1", "2", "3", "4"));
}

TEST(Arrays, KeepToTheirLimitAcrossARestart) {
  const Lab lab;
  const std::string id = lab.submit({"--array", "1-1000000%2", "--slots", "0.1", "--", "payload", "hold"});
  ASSERT_TRUE(comes_to_count(lab, id, "running", 2));
  EXPECT_TRUE(lab.explains(id, "2 tasks at once"));
  lab.crash("controller");
  lab.start("controller");
  lab.must({"kill", id + "_1"});
  ASSERT_TRUE(lab.comes_to(id + "_3", "running"));
  EXPECT_EQ(lab.record(id + "_4")["state"], "queued");
  lab.must({"set", id, "--array-limit", "3"});
  ASSERT_TRUE(comes_to_count(lab, id, "running", 3));
  EXPECT_THAT(lab.must({"ls"}), HasSubstr("1 cancelled, 3 running, 999996 waiting"));
  lab.must({"kill", id});
  EXPECT_EQ(lab.await_end(id)["reason"], "cancelled");
  EXPECT_EQ(counts(lab, id)["cancelled_indexes"], "1-1000000");
}

TEST(Arrays, RerunOnlyTheirFailuresAndThenTheJobsBehindThem) {
  const Lab lab;
  lab.write("fail.2", "");
  lab.write("fail.5", "");
  const std::string sweep = lab.submit(join({"--array", "1-6", "--hold"}, kTask));
  const std::string each = lab.submit(
      {"--array", "1-5", "--after", "each:" + sweep, "--", "sh", "-c", "echo $BRIDLE_JOB_ID >>ran"});
  const std::string last = lab.submit({"--after", each, "--", "true"});
  const std::string one = lab.submit({"--after", sweep + "_[1,5]", "--", "true"});
  lab.must({"release", sweep});
  EXPECT_EQ(lab.bridle({"wait", sweep + "_1", sweep, each}).status, 7);
  EXPECT_EQ(counts(lab, sweep)["failed_indexes"], "2,5");
  EXPECT_EQ(counts(lab, each)["cancelled_indexes"], "2,5");
  EXPECT_EQ(lab.await_end(last)["reason"], "cancelled");
  EXPECT_EQ(lab.await_end(one)["reason"], "cancelled");
  EXPECT_THAT(lab.must({"why", sweep}),
              AllOf(HasSubstr("4 succeeded, 2 failed"), HasSubstr("requeue --failed " + sweep)));
  EXPECT_EQ(lab.must({"ls", "-q", "--tasks", "--state", "failed", sweep}),
            fmt::format("{0}\n{0}_2\n{0}_5", sweep));

  output_of(lab.shell("rm ran fail.*"));
  lab.must({"requeue", "--failed", "--mem", "200M", sweep});
  EXPECT_EQ(lab.bridle({"wait", sweep, each, last, one}).status, 0);
  EXPECT_THAT(lab.lines("ran"), UnorderedElementsAre(sweep + "_2", sweep + "_5", each + "_2", each + "_5"));
  EXPECT_EQ(lab.record(sweep + "_5")["limits"]["memory_bytes"], 200 << 20);
  EXPECT_THAT(refusal(lab.bridle({"requeue", "--failed", sweep})), HasSubstr("no task"));
}

TEST(Arrays, LetATaskGoOnAsSoonAsItsCounterpartHasSucceeded) {
  const Lab lab;
  const std::string first =
      lab.submit({"--array", "1-2", "--", "sh", "-c", "payload await go.$BRIDLE_ARRAY_INDEX"});
  const std::string second = lab.submit({"--array", "1-2", "--after", "each:" + first, "--", "true"});
  lab.write("go.2", "");
  EXPECT_EQ(lab.bridle({"wait", second + "_2"}).status, 0);
  EXPECT_EQ(lab.record(second + "_1")["state"], "queued");
  lab.write("go.1", "");
  EXPECT_EQ(lab.await_end(second)["exit_code"], 0);
}

TEST(Arrays, TakeCommandsForTheWholeATaskOrARange) {
  const Lab lab({.nodes = 1});
  const std::string id = lab.submit({"--array", "1-9", "--hold", "--", "payload", "hold"});
  lab.must({"kill", id + "_[7-8]"});
  lab.must({"set", id + "_2", "--mem", "64M"});
  lab.must({"set", id, "--wall-time", "1h"});
  lab.must({"release", id + "_2-3"});
  ASSERT_TRUE(comes_to_count(lab, id, "running", 2));
  EXPECT_EQ(lab.record(id + "_1")["state"], "held");
  EXPECT_EQ(lab.record(id + "_007")["reason"], "cancelled");
  EXPECT_EQ(
      lab.must({"ls", "--columns", "limits.memory_bytes,limits.wall_time_seconds", id + "_2", id + "_3"}),
      "LIMITS.MEMORY_BYTES  LIMITS.WALL_TIME_SECONDS\n67108864             3600.0\n-                    "
      "3600.0");

  lab.must({"suspend", id});
  EXPECT_TRUE(lab.comes_to(id + "_3", "suspended"));
  EXPECT_TRUE(comes_to_count(lab, id, "suspended", 2));
  lab.must({"resume", id});
  lab.must({"signal", "USR1", id + "_3-9"});
  EXPECT_EQ(lab.bridle({"wait", id + "_3"}).status, 138);
  EXPECT_THAT(refusal(lab.bridle({"exec", id, "--", "true"})), HasSubstr("one task"));
  EXPECT_THAT(refusal(lab.bridle({"kill", id + "_1-4"}, lab.on("node1", kStranger))),
              HasSubstr("belongs to"));
  EXPECT_THAT(refusal(lab.bridle({"show", id + "_10"})), HasSubstr("1-9"));

  lab.must({"kill", "--state", "held"});
  EXPECT_EQ(counts(lab, id)["cancelled_indexes"], "1,4-9");
  EXPECT_EQ(lab.record(id + "_2")["state"], "running");
}

TEST(Arrays, ShowTheirHeldAndVacatedTasksAndRestoreThose) {
  const Lab lab({.nodes = 1});
  lab.write("in1", "one\n");
  const std::string id = lab.submit({"--array", "1-2", "--begin", "+1h", "--", "true"});
  lab.must({"hold", id + "_2"});
  EXPECT_EQ(lab.must({"ls", "-q", "--state", "held"}), id + "_2");

  const std::string script =
      "test $BRIDLE_RESTARTS = 0 || exec cat; trap 'exit 159' TSTP; echo $$ >pid; while :; do sleep 0.05; "
      "done";
  const std::string saved =
      lab.submit({"--array", "1", "--input", "in%a", "--checkpoint", "signal", "--", "sh", "-c", script});
  lab.await_pid("pid");
  ASSERT_TRUE(lab.comes_to(saved, "running"));
  Process waiting = lab.background({"bridle", "wait", saved});
  lab.must({"checkpoint", "--vacate", saved});
  const Outcome waited = waiting.wait();
  EXPECT_EQ(waited.status, 159);
  EXPECT_THAT(waited.err, HasSubstr("bridle restore " + saved));
  lab.must({"restore", saved});
  EXPECT_EQ(lab.await_end(saved)["exit_code"], 0);
  EXPECT_THAT(lab.must({"logs", saved}), testing::EndsWith("one"));
}

void lose_the_store(const Lab& lab) {
  lab.stop("controller");
  std::filesystem::remove_all(lab.file("controller.state"));
  lab.start("controller");
}

TEST(Arrays, AreTakenBackFromTheNodesByAControllerThatHasLostItsStore) {
  const Lab lab;
  lab.write("fail.2", "");
  const std::string id = lab.submit(
      {"--array", "1-6%1", "--", "sh", "-c",
       "i=$BRIDLE_ARRAY_INDEX; echo $i >>ran; test $i != 4 || payload await go; test ! -e fail.$i"},
      lab.on("node2"));
  ASSERT_TRUE(lab.comes_to(id + "_4", "running"));
  lose_the_store(lab);
  lab.write("go", "");
  EXPECT_EQ(lab.await_end(id)["array"]["failed_indexes"], "2");
  EXPECT_THAT(lab.lines("ran"), ElementsAre("1", "2", "3", "4", "5", "6"));
  EXPECT_TRUE(lab.exists(fmt::format("bridle-{}_6.out", id)));
}

TEST(Arrays, ThatHaveEndedAreTakenBackWithEachTasksOwnEnd) {
  const Lab lab({.nodes = 1});
  lab.write("fail.2", "");
  const std::string id = lab.submit(join({"--array", "1-3"}, kTask));
  lab.await_end(id);
  lose_the_store(lab);
  lab.must({"submit", "--wait", "--", "true"});
  EXPECT_EQ(lab.record(id + "_1")["reason"], "exited");
  EXPECT_EQ(lab.bridle({"wait", id + "_2"}).status, 7);
  EXPECT_EQ(counts(lab, id)["succeeded"], 2);
}

TEST(Arrays, DoNotRunTheirCancelledTasksWhenTheyAreTakenBack) {
  const Lab lab({.nodes = 1});
  const std::string id = lab.submit(join({"--hold", "--array", "1-5"}, kTask));
  lab.must({"set", id + "_5", "--mem", "200M"});
  lab.must({"kill", id + "_2-5"});
  lab.must({"requeue", id + "_3"});
  // Its answer comes after the word of those.
  lab.must({"nodes"});
  lose_the_store(lab);
  ASSERT_TRUE(eventually([&] { return lab.bridle({"release", id}).status == 0; }));
  EXPECT_EQ(lab.await_end(id)["array"]["cancelled"], 3);
  EXPECT_THAT(lab.lines("ran"), UnorderedElementsAre(id + "_1", id + "_3"));
}

TEST(Arrays, HaveTheFiguresOfEachTasksLastRunAndOfTheRangeThatIsNamed) {
  const Lab lab({.nodes = 1});
  lab.write("big", "");
  const std::string id =
      lab.submit({"--array", "1-3", "--wall-time", "1h", "--", "sh", "-c",
                  "test $BRIDLE_ARRAY_INDEX = 3 || exit 0; payload touch 60 sleep 0.3; test ! -e big"});
  lab.await_end(id);
  const auto spread = [&](const std::string& name) { return counts(lab, name)["spread"]; };
  EXPECT_GT(spread(id)["peak_memory_bytes"]["most"], 50 << 20);
  EXPECT_LT(spread(id + "_1-2")["peak_memory_bytes"]["most"], 50 << 20);

  const double first_run = lab.record(id + "_3")["wall_seconds"];
  std::filesystem::remove(lab.path("big"));
  lab.must({"requeue", "--failed", id});
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  const Json task = lab.record(id + "_3");
  const double last_run = task["wall_seconds"].get<double>() - first_run;
  EXPECT_NEAR(task["efficiency"]["time"].get<double>() * 3600, last_run, 0.2);
  const double others = spread(id + "_1-2")["wall_seconds"]["mean"];
  EXPECT_NEAR(spread(id)["wall_seconds"]["mean"].get<double>(), (2 * others + last_run) / 3, 0.01);
}

TEST(Arrays, AreRefusedByCause) {
  const Lab lab({.nodes = 1});
  const std::string plain = lab.submit({"--hold", "--", "true"});
  const std::string array = lab.submit({"--hold", "--array", "1-3", "--", "true"});
  for (const auto& [options, cause] : std::vector<std::pair<Args, std::string>>{
           {{"--array", ","}, "empty"},
           {{"--array", "9-1"}, "reversed"},
           {{"--array", "1-99999999999999999999"}, "highest index"},
           {{"--array", "1-5%0"}, "from 1"},
           {{"--array", "1-5", "--report", "r"}, "%a"},
           {{"--array", "1-4", "--after", "each:" + array}, "no task 4"},
           {{"--array", "1-2", "--after", "each:" + plain}, "is none"},
           {{"--array", "1-2", "--output", "run%a/out"}, "no directory"},
           {{"--output", "logs/%j.out"}, "no directory"},
           {{"--output", "%J.out"}, "no pattern"},
           {{"--output", "%a.out"}, "no --array"}}) {
    EXPECT_THAT(refusal(lab.bridle(join(join({"submit"}, options), {"--", "true"}))), HasSubstr(cause));
  }
  EXPECT_THAT(lab.must({"ls", "--quiet"}), Not(HasSubstr("c3")));
}

}  // namespace
}  // namespace bridle::test
