#include <fmt/format.h>

#include <csignal>

#include "common/util/files.h"
#include "tests/host/callers.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Adopt : public testing::Test {
 protected:
  std::string pid_in(const std::string& mark) const { return std::to_string(agent_.await_pid(mark)); }
  std::string cgroups_of(const std::string& pid) const { return agent_.read("/proc/" + pid + "/cgroup"); }

  const RunOptions owner_ = by_user(kOwner);
  const RunOptions stranger_ = by_user(kStranger);
  Agent agent_{{.settings = "[access]\noperators = [61003]\n[[limits]]\npids = 100\n"}};
};

TEST_F(Adopt, TakesTheWholeTreeUnderItsLimits) {
  Process tree = agent_.background(
      {"payload", "mark", "top", "fork", "1", "fork", "1", "mark", "leaf", "await", "go", "spin", "60"},
      owner_);
  const std::string leaf = pid_in("leaf");
  const std::string id = output_of(agent_.bridle({"adopt", pid_in("top"), "--cpu-time", "1s"}, owner_));
  EXPECT_THAT(cgroups_of(leaf), HasSubstr("/job-" + id + "/"));
  EXPECT_EQ(agent_.record(id)["live_processes"].size(), 3);
  EXPECT_EQ(agent_.control(id, "pids.max"), "100");

  agent_.restart();
  agent_.write("go", "");
  const Json job = agent_.await_end(id);
  EXPECT_EQ(job["reason"], "cpu-time");
  EXPECT_EQ(job["uid"], kOwner);
  EXPECT_EQ(job["command"][0], "payload");
  EXPECT_EQ(tree.wait().signal, SIGTERM);
  EXPECT_FALSE(is_alive(std::stoi(leaf)));
}

TEST_F(Adopt, RecordsTheStatusOfAProcessThatIsAnothersChild) {
  Process process = agent_.background({"payload", "mark", "ready", "await", "go", "exit", "7"}, owner_);
  const std::string id = output_of(agent_.bridle({"adopt", pid_in("ready"), "--report", "report"}));
  agent_.write("go", "");
  EXPECT_EQ(process.wait().status, 7);
  EXPECT_EQ(agent_.bridle({"wait", id}, owner_).status, 7);
  EXPECT_EQ(Json::parse(agent_.read("report"))["uid"], kOwner);
}

TEST_F(Adopt, IntoAJobSharesItsFate) {
  const std::string id = agent_.detach({"payload", "await", "go"}, owner_);
  Process process =
      agent_.background({"payload", "mark", "top", "fork", "1", "mark", "leaf", "hold"}, owner_);
  const std::string leaf = pid_in("leaf");
  EXPECT_THAT(agent_.bridle({"adopt", pid_in("top"), "--into", id, "--pids", "5"}, owner_),
              IsRefusedFor("takes the job's limits"));
  EXPECT_EQ(output_of(agent_.bridle({"adopt", pid_in("top"), "--into", id}, owner_)), id);
  EXPECT_THAT(cgroups_of(leaf), HasSubstr("/job-" + id + "/"));

  agent_.write("go", "");
  EXPECT_EQ(agent_.await_end(id)["leftover_processes"], 2);
  EXPECT_EQ(process.wait().signal, SIGTERM);
}

TEST_F(Adopt, IsRefusedAnothersProcessOrJob) {
  const Process process = agent_.background({"payload", "mark", "ready", "hold"}, owner_);
  const std::string pid = pid_in("ready");
  const std::string before = cgroups_of(pid);
  const std::string strangers = agent_.detach({"payload", "hold"}, stranger_);
  EXPECT_THAT(agent_.bridle({"adopt", pid}, stranger_), IsRefusedFor("is not yours"));
  EXPECT_THAT(agent_.bridle({"adopt", pid}, by_user(61003)), IsRefusedFor("is not yours"));
  EXPECT_THAT(agent_.bridle({"adopt", pid, "--into", strangers}, stranger_), IsRefusedFor("is not yours"));
  EXPECT_THAT(agent_.bridle({"adopt", pid, "--into", strangers}, owner_),
              IsRefusedFor("add processes to it"));
  EXPECT_THAT(agent_.bridle({"adopt", pid, "--pids", "101"}, owner_), IsRefusedFor("ceiling"));
  EXPECT_THAT(agent_.bridle({"adopt", std::to_string(agent_.pid())}), IsRefusedFor("part of the system"));
  EXPECT_EQ(cgroups_of(pid), before);
}

TEST_F(Adopt, IsRefusedATreeThatIsPartlyRoots) {
  const Process set_uid =
      agent_.background({"setpriv", "--ruid", std::to_string(kOwner), "payload", "mark", "set-uid", "hold"});
  EXPECT_THAT(agent_.bridle({"adopt", pid_in("set-uid")}, owner_), IsRefusedFor("is not yours"));

  const Process mixed = agent_.background(
      {"sh", "-c",
       fmt::format("payload mark child hold & exec setpriv --reuid {} payload mark parent hold", kOwner)});
  const std::string child = pid_in("child");
  EXPECT_THAT(agent_.bridle({"adopt", pid_in("parent")}, owner_), IsRefusedFor("is not yours"));
  EXPECT_THAT(cgroups_of(child), Not(HasSubstr("/job-")));
}

TEST_F(Adopt, NeverTakesAProcessOutOfAJob) {
  const std::string tight =
      agent_.detach({"--pids", "5", "payload", "fork", "1", "mark", "inside", "hold"}, owner_);
  const std::string loose = agent_.detach({"payload", "hold"}, owner_);
  const std::string pid = pid_in("inside");
  EXPECT_THAT(agent_.bridle({"adopt", pid}, owner_), IsRefusedFor("is in job " + tight));
  EXPECT_THAT(agent_.bridle({"adopt", pid, "--into", loose}), IsRefusedFor("is in job " + tight));
  EXPECT_THAT(cgroups_of(pid), HasSubstr("/job-" + tight + "/"));
}

}  // namespace
}  // namespace bridle::test
