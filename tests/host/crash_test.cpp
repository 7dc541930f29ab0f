#include <fmt/format.h>
#include <gmock/gmock.h>

#include <csignal>
#include <list>
#include <random>
#include <thread>

#include "common/util/files.h"
#include "tests/support/agent.h"

namespace bridle::test {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kCrashTestIsSanitized = true;
#else
constexpr bool kCrashTestIsSanitized = false;
#endif

// Submits every LANES'th job from FIRST, by turns in the foreground and detached. Job N exits with N % 100,
// and some last long enough to end while the agent is away. One that met no agent is offered again.
constexpr std::string_view kSubmitScript = R"sh(
  for n in $(seq $FIRST $LANES $LAST); do
    how=; ((n / LANES % 2)) && how="--detach --output /dev/null"
    nap=0; ((n % 7)) || nap=0.0$((n % 10))
    for try in $(seq 20); do
      id=$(bridle run $how --name $n -- payload mark ran sleep $nap exit $((n % 100)) 2>said.$FIRST)
      status=$?
      ((status == 125)) && grep -q 'cannot reach an agent' said.$FIRST || break
    done
    ((status == 125)) && cat said.$FIRST >&2
    echo "$n $status ${id:-foreground}" >>submitted
  done)sh";

class Crashes : public testing::Test {
 protected:
  static constexpr int kLanes = 4;

  void start_submitting() {
    agent_.write("ran", "", 0666);
    agent_.write("submitted", "", 0666);
    for (int lane = 0; lane < kLanes; ++lane) {
      // In namespaces other than the agent's, as every caller of the service is.
      const std::string user = std::to_string(lane % 2 == 0 ? kOwner : kStranger);
      lanes_.emplace_back(Args{"unshare", "--ipc", "--setuid", user, "--setgid", user, "bash", "-c",
                               std::string(kSubmitScript)},
                          agent_.complete({.env = {{"FIRST", std::to_string(lane)},
                                                   {"LANES", std::to_string(kLanes)},
                                                   {"LAST", std::to_string(jobs_ - 1)}},
                                           .timeout = Seconds(120)}));
    }
  }

  void pause_at_random(int most_microseconds) {
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % most_microseconds) * slowness());
  }

  // Every fifth successor is killed too, while it is starting.
  void crash_at_random() {
    std::set<int> moments;
    while (std::ssize(moments) < crashes_) {
      moments.insert(static_cast<int>(random_() % (jobs_ * 9 / 10)));
    }
    int count = 0;
    for (const int moment : moments) {
      ASSERT_TRUE(eventually([&] { return std::ranges::count(agent_.read("submitted"), '\n') >= moment; }));
      pause_at_random(5'000);
      agent_.crash();
      if (++count % 5 == 0) {
        Process successor = agent_.background({"bridled", "--config", agent_.config(), "--state-dir",
                                               agent_.state(), "--socket", agent_.socket()});
        pause_at_random(40'000);
        successor.signal(SIGKILL);
        const Outcome killed = successor.wait();
        EXPECT_EQ(killed.signal, SIGKILL) << killed;
      }
      agent_.start();
    }
  }

  void expect_right_record(std::string_view submission, const std::map<std::string, Json>& by_name) const {
    const auto words = split(submission);
    const std::string name(words.at(0));
    const int status = std::stoi(name) % 100;
    const bool detached = words.at(2) != "foreground";
    EXPECT_EQ(words.at(1), std::to_string(detached ? 0 : status)) << submission;
    ASSERT_TRUE(by_name.contains(name)) << submission;
    const Json& job = by_name.at(name);
    EXPECT_TRUE(job["reason"] == "exited" && job["exit_code"] == status) << agent_.record(job["id"]);
    EXPECT_TRUE(!detached || job["id"] == words.at(2)) << submission;
  }

  const bool full_size_ = !in_vm() && !kCrashTestIsSanitized;
  const int jobs_ = full_size_ ? 2000 : 60;
  const int crashes_ = full_size_ ? 50 : 5;
  std::mt19937 random_{20'240'229};  // NOLINT(cert-msc32-c, cert-msc51-cpp): the same moments each time
  Agent agent_;
  std::list<Process> lanes_;
};

TEST_F(Crashes, LeaveEachJobOneRightRecordAndNothingElse) {
  start_submitting();
  crash_at_random();
  for (Process& lane : lanes_) {
    EXPECT_EQ(lane.wait().err, "");
  }
  ASSERT_TRUE(eventually([&] { return agent_.json({"ls"}).empty(); }));

  std::map<std::string, Json> by_name;
  std::multiset<std::string> recorded_pids;
  for (const Json& job : agent_.json({"ls", "--all"})) {
    EXPECT_TRUE(by_name.emplace(job["name"], job).second) << "a second record: " << job;
    recorded_pids.insert(job["pid"].dump());
  }
  const std::string submitted = agent_.read("submitted");
  EXPECT_EQ(std::ssize(split(submitted, "\n")), jobs_);
  EXPECT_EQ(std::ssize(by_name), jobs_);
  for (const std::string_view submission : split(submitted, "\n")) {
    expect_right_record(submission, by_name);
  }

  const std::string ran = agent_.read("ran");
  const auto pids = split(ran);
  EXPECT_TRUE(std::multiset<std::string>(pids.begin(), pids.end()) == recorded_pids)
      << "commands ran " << pids.size() << " times";
  // The rest is looked for when the agent stops.
  EXPECT_THAT(agent_.cgroups(), testing::Each(testing::Not(testing::HasSubstr("/job-"))));
}

}  // namespace
}  // namespace bridle::test
