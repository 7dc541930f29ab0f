// `requeue`, and `restore` with new limits or by someone else.
#include "tests/host/checkpoint_fixture.h"
#include "tests/host/troubles.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

const Args kSavesItself{"--checkpoint", "signal", "sh", "-c",
                        "trap 'exit 159' TSTP; id -G >groups; echo $$ >pid; while :; do sleep 0.05; done"};

void vacate_when_ready(const Agent& agent, const std::string& id) {
  agent.await_pid("pid");
  must_do(agent, {"checkpoint", "--vacate", id});
  std::filesystem::remove(agent.path("pid"));
}

TEST(Requeue, RunsADetachedJobAgainWithItsEnvironment) {
  Agent agent;
  RunOptions owner = by_user(kOwner);
  owner.env = {{"WORD", "kept"}};
  const std::string id =
      agent.detach({"--output", "out", "sh", "-c", "echo $WORD $BRIDLE_RESTARTS; test -e mended"}, owner);
  EXPECT_EQ(agent.await_end(id)["exit_code"], 1);
  agent.write("mended", "");
  EXPECT_THAT(agent.bridle({"requeue", id}, by_user(kStranger)), IsRefusedFor("belongs to"));
  must_do(agent, {"requeue", id}, by_user(kOwner));
  EXPECT_EQ(agent.await_end(id)["exit_code"], 0);
  EXPECT_EQ(agent.read("out"), "kept 0\nkept 1\n");
}

TEST(Requeue, RefusesAJobThatIsLiveOrThatItCannotStart) {
  Agent agent;
  must_do(agent, {"run", "true"});
  EXPECT_THAT(agent.bridle({"requeue", "1"}), IsRefusedFor("--detach"));
  EXPECT_THAT(agent.bridle({"requeue", idle_job(agent)}), IsRefusedFor("is running already"));
  EXPECT_THAT(agent.bridle({"requeue", "99"}), IsRefusedFor("there is no job"));
}

TEST(Rerun, TakesNewLimitsWithinTheCeilingsAndWhatAnOperatorSet) {
  Agent agent({.settings = "[[limits]]\nmem = \"1G\"\n"});
  const RunOptions owner = by_user(kOwner);
  const std::string id = agent.detach(join({"--mem", "100M"}, kSavesItself), owner);
  must_do(agent, {"set", id, "--pids", "50"});
  vacate_when_ready(agent, id);
  EXPECT_THAT(agent.bridle({"restore", id, "--mem", "2G"}, owner), IsRefusedFor("ceiling"));
  EXPECT_THAT(agent.bridle({"restore", id, "--pids", "60"}, owner), IsRefusedFor("an operator has set"));
  EXPECT_EQ(agent.json({"restore", id, "--mem", "300M"}, owner)["limits"]["memory_bytes"], 300 << 20);

  must_do(agent, {"set", id, "--mem", "2G"});
  vacate_when_ready(agent, id);
  EXPECT_EQ(agent.json({"restore", id}, owner)["limits"]["memory_bytes"], int64_t{2} << 30);
}

TEST(Rerun, LetsNoOperatorNameAFileForAnother) {
  Agent agent({.settings = fmt::format("[access]\noperators = [\"{}\"]\n", kStranger)});
  Process job = agent.background(join({"bridle", "run"}, kSavesItself));
  vacate_when_ready(agent, "1");
  EXPECT_EQ(job.wait().status, 159);
  const std::string roots_own = agent.root() / "roots-own";
  EXPECT_THAT(agent.bridle({"restore", "1", "--output", roots_own}, by_user(kStranger)),
              IsRefusedFor("only they may name"));
  EXPECT_FALSE(agent.exists(roots_own));
  must_do(agent, {"restore", "1"}, by_user(kStranger));
}

TEST(Rerun, DropsAGroupThatTheOwnerHasLeft) {
  Agent agent({.start = false});
  agent.preload(R"(
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>
int getpwuid_r(uid_t uid, struct passwd* entry, char* buffer, size_t size, struct passwd** found) {
  *entry = (struct passwd){.pw_name = uid ? "ada" : "root", .pw_uid = uid, .pw_gid = uid};
  *found = entry;
  return 0;
}
int getgrouplist(const char* user, gid_t own, gid_t* groups, int* count) {
  const int room = *count;
  *count = access(getenv("HAS_LEFT"), F_OK) == 0 ? 1 : 2;
  for (int index = 0; index < room && index < *count; ++index) groups[index] = index ? 61100 : own;
  return *count;
}
)");
  agent.options().env["HAS_LEFT"] = agent.path("left");
  agent.start();
  const std::string id = agent.detach(kSavesItself, by_user(kOwner, {61100, 61200}));
  agent.await_pid("pid");
  EXPECT_THAT(agent.read("groups"), HasSubstr("61100"));
  std::filesystem::remove(agent.path("pid"));
  must_do(agent, {"drain", "--in", "0"});
  ASSERT_TRUE(comes_to(agent, id, "checkpointed"));
  agent.write("left", "");
  must_do(agent, {"undrain"});
  agent.await_pid("pid");
  // The other came with the session.
  EXPECT_EQ(agent.read("groups"), "61001 61200\n");
}

}  // namespace
}  // namespace bridle::test
