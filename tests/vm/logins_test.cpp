// pam_bridle under a real sshd, beside pam_systemd, and totals in a user's slice.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/guide.h"
#include "tests/vm/site.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

class Logins : public Site {
 protected:
  void TearDown() override {
    if (in_vm()) {
      must("sed -i /pam_bridle/d /etc/pam.d/sshd");
    }
    Site::TearDown();
  }

  // Not through sshd, which would not let them in yet.
  static std::string start_job(const std::string& options) {
    return must(fmt::format(
        "cd /tmp; setpriv --reuid owner --regid owner --init-groups bridle run --detach {} -- sleep 3600",
        options));
  }

  static Outcome try_login(const std::string& user, const std::string& script) {
    Args command = session(user, script);
    std::ranges::replace(command, "LogLevel=error", "LogLevel=info");
    return run_command(command);
  }
};

TEST_F(Logins, LandInTheUsersJobAndEndWithIt) {
  must(R"(mknod -m 666 /dev/gpu0 c 1 7; printf '%s\n' [access] 'operators = "stranger"' 'devices = "owner"' \
    [devices] 'gpus = "/dev/gpu0"' >/etc/bridle/bridled.d/site.toml; systemctl reload bridled)");
  Guide guide("docs/logins.md", [](const std::string& /*prompt*/) { return Args{"bash"}; });
  guide.follow("Turn it on");
  const Outcome refused = try_login("owner", "true");
  EXPECT_EQ(refused.status, 255);
  EXPECT_THAT(refused.err, HasSubstr("you have no job running on vm"));

  const std::string first = start_job("--gpus 1 --mem 200M");
  EXPECT_THAT(output_of(as_user("owner", R"(true </dev/gpu0; test -d $XDG_RUNTIME_DIR
    loginctl show-session --value --property Name $XDG_SESSION_ID; echo $BRIDLE_MEMORY_BYTES; cat /proc/self/cgroup)")),
              ContainsRegex(fmt::format("owner\n209715200\n0::.*/job-{}/job-[0-9]+/main", first)));
  must(
      R"(cd /tmp; seq 50000 >sent; options='-q -i /root/key -o NoHostAuthenticationForLocalhost=yes -o KexAlgorithms=curve25519-sha256'
    scp $options sent owner@127.0.0.1:; cmp sent ~owner/sent)");
  Process in_first(login("owner", "payload say in hold"), {.terminal = true});
  in_first.await_output("in");

  const std::string second = start_job("");
  const Outcome in_second = as_user("owner", "echo $BRIDLE_JOB_ID; true </dev/gpu0");
  EXPECT_EQ(in_second.out, second + "\n");
  EXPECT_THAT(in_second.err, HasSubstr("not permitted"));
  must("bridle kill " + second);
  EXPECT_TRUE(in_first.running());

  must("systemctl stop bridled");
  EXPECT_THAT(try_login("owner", "true").err, HasSubstr("agent does not answer"));
  EXPECT_THAT(output_of(as_user("stranger", "cat /proc/self/cgroup")), HasSubstr("session-"));
  must("systemctl start bridled; bridle kill " + first);
  EXPECT_NE(in_first.wait().status, 0);
  EXPECT_EQ(try_login("owner", "true").status, 255);
}

TEST_F(Logins, AUsersJobsShareOneCgroupInTheirSliceWhereverTheyBegan) {
  must(R"(printf '%s\n' [[limits]] 'total_cpus = 0.5' 'total_mem = "300M"' >/etc/bridle/bridled.d/site.toml
    systemctl reload bridled)");
  const auto parent_of = [](const std::string& id) {
    return must(
        fmt::format("dirname $(dirname $(cut -d: -f3 /proc/{}/cgroup))", record(id)["pid"].get<pid_t>()));
  };
  const std::string parent = parent_of(start_job(""));
  EXPECT_EQ(parent_of(detach("owner", "-- payload hold")), parent);
  EXPECT_THAT(parent, HasSubstr(fmt::format("/user-{}.slice/", must("id -u owner"))));
  EXPECT_EQ(
      must(fmt::format("systemctl daemon-reload; cd /sys/fs/cgroup{}; cat cpu.max memory.max memory.swap.max",
                       parent)),
      "50000 100000\n314572800\n0");
}

TEST_F(Logins, AThrottleCoversJobsAndLeavesNothingInSystemd) {
  const std::string slice = fmt::format("user-{}.slice", must("id -u owner"));
  const std::string as_it_is = fmt::format(
      "systemctl show --property DropInPaths,NeedDaemonReload,CPUQuotaPerSecUSec,IOReadBandwidthMax {0}; "
      "ls -d /run/systemd/system.control/{0}* 2>/dev/null || true",
      slice);
  const std::string before = must(as_it_is);
  must(
      R"(printf '%s\n' [login] "uids = '$(id -u owner)-$(id -u owner)'" 'cpus = 0.1' 'io_rate = "50M"' 'window = "1s"' 'steps = ["throttle"]' \
    >/etc/bridle/bridled.d/site.toml; systemctl reload bridled)");
  const std::string hog = detach("owner", "-- payload spin 300");
  EXPECT_TRUE(eventually(
      [&] { return must("cat /sys/fs/cgroup/user.slice/" + slice + "/cpu.max") == "10000 100000"; }));
  must("bridle kill " + hog);
  EXPECT_TRUE(eventually([&] { return must(as_it_is) == before; })) << must(as_it_is);
}

}  // namespace
}  // namespace bridle::test
