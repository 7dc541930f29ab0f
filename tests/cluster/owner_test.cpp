// A workstation that lends its idle time. Its cluster has terminals of its own, apart from the host's.
#include <sys/ioctl.h>

#include "common/util/files.h"
#include "tests/cluster/lab.h"
#include "tests/support/checked.h"

namespace bridle::test {
namespace {

const Args kOwnTerminals{
    "unshare", "--mount", "sh", "-c", R"(mount -t devpts -o ptmxmode=666 pts /dev/pts && exec "$@")", "-"};

class Keyboard {
 public:
  explicit Keyboard(const Lab& lab)
      : keys_(
            checked(open_file(fmt::format("/proc/{}/root/dev/pts/ptmx", lab.await_pid(lab.file("node1.pid"))),
                              O_RDWR | O_NOCTTY))) {
    checked(unlockpt(keys_.get()), "unlockpt");
    terminal_ = Fd(checked(ioctl(keys_.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "TIOCGPTPEER"));
  }

  // And reads it, as a shell would.
  void press() const {
    checked(write_all(keys_.get(), "\n"));
    char key = 0;
    checked(read(terminal_.get(), &key, 1), "read");
  }

 private:
  Fd keys_;
  Fd terminal_;
};

LabOptions with_owner(const std::string& keys, int nodes = 2) {
  return {.nodes = nodes, .settings = {{"node1", "[owner]\nidle = '2s'\n" + keys}}, .wrapper = kOwnTerminals};
}

TEST(Owner, AKeyFreezesAJobWhichMovesIfTheOwnerStaysAndGivesTheUninterruptedResult) {
  const Lab lab(with_owner("vacate = '3s'\nload = 'unlimited'\n"));
  const Keyboard keyboard(lab);
  lab.must({"drain", "--node", "node2"});
  const std::string saved = lab.running_job(
      {"--checkpoint", "criu", "--output", "out", "--", "payload", "count", "200", "0.01", "await", "go"});
  const std::string plain = lab.running_job({"--", "payload", "await", "go"});
  lab.must({"undrain", "--node", "node2"});
  ASSERT_TRUE(lab.grows("out"));

  ASSERT_TRUE(eventually([&] {
    keyboard.press();
    return lab.record(plain)["state"] == "suspended";
  }));
  EXPECT_TRUE(lab.explains(plain, "a key was pressed at /dev/pts/0"));
  ASSERT_TRUE(eventually([&] {
    keyboard.press();
    const Json record = lab.record(saved);
    return record["state"] == "running" && record["nodes"][0] == "node2";
  }));
  keyboard.press();
  EXPECT_EQ(lab.json({"nodes"})[0]["state"], "owner");
  EXPECT_THAT(lab.record(plain)["suspended_by"], ElementsAre("host-owner"));

  lab.write("go", "");
  EXPECT_EQ(lab.await_end(saved)["exit_code"], 0);
  EXPECT_EQ(lab.read("out"), lab.run({"payload", "count", "200", "0"}).out);
  EXPECT_EQ(lab.await_end(plain)["exit_code"], 0);
}

TEST(Owner, AJobsOwnTerminalIsNoSignOfTheOwner) {
  const Lab lab(with_owner("load = 'unlimited'\n", 1));
  Process shell =
      lab.background({"bridle", "shell", "--", "sh", "-c", "for _ in 1 2 3 4; do read line; sleep 0.3; done"},
                     {.input = "1\n2\n3\n4\n", .keep_input_open = true, .terminal = true});
  EXPECT_EQ(shell.wait().status, 0);
  EXPECT_THAT(events_with_rule(lab.record("c1"), "host-owner"), IsEmpty());
}

TEST(Owner, TheirOwnLoadFreezesAJobAndThatOfTheJobDoesNot) {
  constexpr uid_t kResident = 61201;
  LabOptions options = with_owner(fmt::format("load = 0.05\n[cluster]\nuids = '{0}-{0}'\n", kResident), 1);
  const Lab lab(options);
  const RunOptions resident = lab.on("node1", kResident);
  const std::string id = lab.running_job(
      {"--cpus", "0.3", "--", "payload", "spin", "2", "mark", "worked", "spin", "300"}, resident);
  lab.await_pid("worked");
  EXPECT_THAT(events_with_rule(lab.record(id), "host-owner"), IsEmpty());
  const std::string own =
      lab.must({"run", "--detach", "--cpus", "0.3", "--", "payload", "spin", "300"}, resident);
  EXPECT_TRUE(lab.explains(id, "own processes keep"));
  EXPECT_TRUE(lab.explains(lab.submit({"--", "true"}, resident), "in use by its owner"));
  lab.must({"kill", own});
  EXPECT_TRUE(eventually(
      [&] { return events_with_rule(lab.record(id), "host-owner").back()["action"] == "resume"; }));
}

}  // namespace
}  // namespace bridle::test
