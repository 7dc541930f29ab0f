// Large messages, many jobs at once, changes that cross, and a broker that hangs.
#include <csignal>
#include <filesystem>

#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

const Args kMegabyteOfWords(10, std::string(100'000, 'x'));

TEST(Messages, JobsWithLongCommandsThatEndWhileTheControllerIsAwayAreAllReported) {
  const Lab lab({.nodes = 1});
  Args ids;
  for (int count = 0; count < 10; ++count) {
    ids.push_back(lab.running_job(
        join({"--slots", "0.1", "--", "sh", "-c", "payload await go exit 4"}, kMegabyteOfWords)));
  }
  lab.stop("controller");
  lab.write("go", "");
  ASSERT_TRUE(eventually([&] {
    return lab.run({"sqlite3", "-readonly", lab.file("node1.state/jobs.db"), "SELECT count(*) FROM live"})
               .out == "0\n";
  }));
  lab.start("controller");
  for (const std::string& id : ids) {
    const Json record = lab.await_end(id);
    EXPECT_EQ(record["exit_code"], 4);
    EXPECT_EQ(record["command"].size(), 13);
  }
  EXPECT_TRUE(lab.node_comes_to("node1", "up"));
}

TEST(Messages, AHeartbeatOfSeveralPagesLosesNoPart) {
  const Lab lab({.nodes = 1, .settings = {{"node1", "[node]\ncpus = 300\n"}}});
  output_of(lab.shell("for i in $(seq 230); do bridle submit -- sleep 600 || exit; done >ids"));
  const auto running = [&] { return lab.json({"ls", "--state", "running"}).size(); };
  ASSERT_TRUE(eventually([&] { return running() == 230; }));
  lab.crash("controller");
  lab.start("controller");
  lab.submit({"--wait", "--", "true"});
  EXPECT_EQ(running(), 230);
  lab.must(join({"kill"}, lab.lines("ids")));
}

TEST(Messages, AKillOfManyJobsStartsNoneOfThem) {
  const Lab lab({.nodes = 1});
  Args ids{lab.running_job({"--", "payload", "hold"}), lab.running_job({"--", "payload", "hold"})};
  for (int count = 0; count < 100; ++count) {
    ids.push_back(lab.submit({"--", "touch", "ran"}));
  }
  lab.must(join({"kill", "--grace", "0"}, ids));
  EXPECT_THAT(lab.json({"ls"}), IsEmpty());
  EXPECT_EQ(lab.json({"ls", "--all"}, lab.on("node1")).size(), ids.size());
  EXPECT_EQ(output_of(lab.run(
                {"sqlite3", "-readonly", lab.file("node1.state/jobs.db"), "SELECT count(*) FROM jobs"})),
            "2");
}

TEST(Messages, TwoChangesOfOneJobAreBothKept) {
  const Lab lab;
  const std::string id = lab.running_job(
      {"--checkpoint", "criu", "--mem", "200M", "--wall-time", "2h", "--", "payload", "hold"});
  const std::string node = lab.record(id)["nodes"][0];
  const RunOptions elsewhere = lab.on(node == "node1" ? "node2" : "node1");
  // Both are with the controller before the node answers either.
  lab.signal(node, SIGSTOP);
  Process time = lab.background({"bridle", "set", id, "--name", "renamed"}, elsewhere);
  Process memory = lab.background({"bridle", "set", id, "--mem", "100M", "--wall-time", "1h"}, elsewhere);
  lab.must({"show", id}, elsewhere);
  lab.signal(node, SIGCONT);
  EXPECT_EQ(time.wait().status, 0);
  EXPECT_EQ(memory.wait().status, 0);
  lab.must({"migrate", id});
  const Json record = lab.record(id);
  EXPECT_EQ(record["name"], "renamed");
  EXPECT_EQ(record["limits"]["memory_bytes"], 100 << 20);
  EXPECT_EQ(record["limits"]["wall_time_seconds"], 3600);
}

// The library's call stands for a broker that takes no more, and waits for as long as the test likes.
TEST(Messages, ABrokerThatHangsDelaysNoDeadline) {
  const Lab lab({.nodes = 1});
  lab.write("hang.c", R"(
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>
int natsConnection_Publish(void* connection, const char* subject, const void* data, int size) {
  while (access(getenv("HANG"), F_OK) == 0) usleep(1000);
  return ((int (*)(void*, const char*, const void*, int))dlsym(RTLD_NEXT, __func__))(connection, subject, data, size);
}
)");
  output_of(lab.run({"cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", "hang.so", "hang.c"}));
  lab.stop("node1");
  lab.start("node1", {"env", "LD_PRELOAD=" + lab.path("hang.so"), "HANG=" + lab.path("hang"),
                      "ASAN_OPTIONS=verify_asan_link_order=0"});
  ASSERT_TRUE(lab.node_comes_to("node1", "up"));
  lab.write("hang", "");
  Process submission = lab.background(join({"bridle", "submit", "--wait", "--", "true"}, kMegabyteOfWords));
  EXPECT_EQ(lab.bridle({"run", "--wall-time", "2500ms", "payload", "hold"}, {.timeout = Seconds(15)}).status,
            124);
  std::filesystem::remove(lab.path("hang"));
  EXPECT_EQ(submission.wait().status, 0);
}

TEST(Messages, AnExecLeavesNoFileOnceItsOutputHasBeenRead) {
  const Lab lab({.nodes = 1});
  const std::string id = lab.running_job({"--", "payload", "hold"});
  const Args files{"find", lab.file("node1.scratch"), "-type", "f"};
  const std::string before = output_of(lab.run(files));
  EXPECT_EQ(lab.must({"exec", id, "--node", "node1", "--", "echo", "hello"}), "hello");
  EXPECT_EQ(output_of(lab.run(files)), before);
}

TEST(Messages, OneUserCannotFillTheControllersStore) {
  const Lab lab({.nodes = 1, .settings = {{"controller", "[quota]\nstore = \"5M\"\n"}}});
  const Args large = join({"submit", "--wait", "--", "true"}, kMegabyteOfWords);
  Outcome last;
  for (int count = 0; count < 8 && last.status == 0; ++count) {
    last = lab.bridle(large, lab.on("node1", kOwner));
  }
  EXPECT_THAT(refusal(last), HasSubstr("bridle purge --cluster --user 61001"));
  lab.must(large, lab.on("node1", kStranger));
  lab.must({"purge", "--cluster", "--user", "61001"});
  lab.must(large, lab.on("node1", kOwner));
}

}  // namespace
}  // namespace bridle::test
