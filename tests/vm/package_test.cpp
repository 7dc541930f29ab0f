#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/leftovers.h"
#include "tests/vm/site.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

class Package : public Site {
 protected:
  static std::string cgroup_of(pid_t pid) { return must(fmt::format("cut -d: -f3 /proc/{}/cgroup", pid)); }

  static std::string job_cgroup_pattern(const std::string& id) {
    return fmt::format(R"(/user\.slice/user-{}\.slice/bridle-[^/]*\.scope/(.*/)?job-{}/main)",
                       must("id -u owner"), id);
  }

  // As the kernel has them.
  static std::string limits_of(pid_t pid) {
    return must(fmt::format("cd /sys/fs/cgroup{}/..; cat memory.max pids.max cpu.max", cgroup_of(pid)));
  }

  static pid_t await_mark(const std::string& name) {
    EXPECT_TRUE(eventually([&] { return as_root("test -s ~owner/" + name).status == 0; }));
    return std::stoi(must("cat ~owner/" + name));
  }

  static void expect_put_back(const std::string& id, pid_t leaver) {
    EXPECT_TRUE(eventually([&] { return !events_with_rule(record(id), "escape").empty(); }));
    EXPECT_TRUE(eventually([&] { return cgroup_of(leaver).find("/job-" + id + "/") != std::string::npos; }));
    must("bridle kill " + id);
    EXPECT_TRUE(eventually([&] { return !is_alive(leaver); }));
  }
};

TEST_F(Package, InstallsARunningServiceWithItsManual) {
  EXPECT_EQ(service_property("ActiveState"), "active");
  EXPECT_EQ(service_property("UnitFileState"), "enabled");
  EXPECT_EQ(must("systemd-analyze verify --man=no bridled.service 2>&1"), "");
  EXPECT_THAT(
      must("dpkg-query -Wf '${Depends} ${Conffiles}' bridle"),
      AllOf(HasSubstr("libbpf1 (>="), HasSubstr("dbus-system-bus"), HasSubstr("/etc/bridle/bridled.toml")));
  EXPECT_EQ(must("stat -c %a /var/lib/bridle"), "700");
  EXPECT_THAT(must("man bridle; man bridled; man bridled.toml"),
              AllOf(HasSubstr("--cpu-time"), HasSubstr("--state-dir"), HasSubstr("when_full")));
  EXPECT_THAT(must("bash -c '. /usr/share/bash-completion/completions/bridle; complete -p bridle'"),
              StartsWith("complete"));
  EXPECT_THAT(must("cat /usr/share/zsh/vendor-completions/_bridle"), StartsWith("#compdef bridle"));
  EXPECT_EQ(service_property("WatchdogUSec"), "1min");
  EXPECT_EQ(service_property("TimeoutStopUSec"), "5min");
  EXPECT_THAT(service_property("After"),
              AllOf(HasSubstr("network-online.target"), HasSubstr("remote-fs.target"),
                    HasSubstr("nss-user-lookup.target"), HasSubstr("sssd.service")));
}

TEST_F(Package, TheWatchdogReplacesOnlyAnAgentThatHangs) {
  must(R"(mkdir /run/systemd/system/bridled.service.d
    printf '[Service]\nWatchdogSec=4s\nLimitCORE=0\n' >/run/systemd/system/bridled.service.d/quick.conf
    systemctl daemon-reload; systemctl restart bridled)");
  const std::string agent = service_property("MainPID");
  const std::string fed = service_property("WatchdogTimestampMonotonic");
  EXPECT_TRUE(eventually([&] { return service_property("WatchdogTimestampMonotonic") != fed; }));
  EXPECT_EQ(service_property("MainPID"), agent);

  must("kill -STOP " + agent);
  EXPECT_TRUE(eventually([&] { return service_property("NRestarts") == "1"; }));
  must("rm -r /run/systemd/system/bridled.service.d; systemctl daemon-reload; systemctl restart bridled");
}

TEST_F(Package, AJobTakesAlongTheLimitsOfTheUnitThatItLeaves) {
  const std::string id = must(R"(cd ~owner
    systemd-run --quiet --scope --uid owner -p MemoryMax=64M -p TasksMax=20 -p CPUQuota=50% \
      bridle run --detach --mem 1G -- sleep 600)");
  EXPECT_THAT(limits_of(record(id)["pid"]), StartsWith("67108864\n20\n50000 "));
}

TEST_F(Package, TheServiceTakesOverFromAnAgentThatTheCommandStarted) {
  const std::string id = must(R"(dpkg --remove bridle >/dev/null; cd /scratch
    /opt/build/bin/bridle run --detach --wall-time 1h -- /usr/local/bin/payload await taken-over exit 7)");
  install();
  EXPECT_EQ(must("pgrep --exact --runstates R,S,D bridled"), service_property("MainPID"));
  EXPECT_EQ(as_root("touch /scratch/taken-over; bridle wait " + id).status, 7);
}

TEST_F(Package, RootsCommandSaysThatTheServiceIsStopped) {
  const Outcome listed = as_root("systemctl stop bridled; bridle ls");
  EXPECT_EQ(listed.status, 1);
  EXPECT_THAT(listed.err, HasSubstr("the service bridled is stopped"));
  EXPECT_EQ(as_root("pgrep --exact --runstates R,S,D bridled").out, "");
}

TEST_F(Package, OtherSystemsCommandsAreAPackageOfTheirOwn) {
  EXPECT_NE(as_root("command -v sbatch").status, 0);
  EXPECT_THAT(must("dpkg --install /opt/build/bridle-compat_*.deb >/dev/null; qsub --help"),
              HasSubstr("Usage: qsub"));
  EXPECT_THAT(as_root("sbatch --wrap true").err, HasSubstr("init --here"));
  must("dpkg --purge bridle-compat; ! command -v sbatch");
}

TEST_F(Package, AnUpgradeWithAMistakeInTheSettingsSaysSoAndKeepsEnforcing) {
  const std::string id = detach("owner", "--cpu-time 1s -- payload await upgraded spin 300");
  EXPECT_THAT(must(R"(printf '[defaults]\npdis = 88\n' >/etc/bridle/bridled.d/typo.toml
    dpkg --install /opt/build/bridle_*.deb 2>&1)"),
              AllOf(HasSubstr("typo.toml:2"), HasSubstr("WARNING")));
  ASSERT_EQ(service_property("ActiveState"), "active");
  EXPECT_THAT(service_property("StatusText"), HasSubstr("typo.toml:2"));
  EXPECT_EQ(as_root("touch ~owner/upgraded; bridle wait " + id).status, 124);
  EXPECT_THAT(must("journalctl --unit bridled --priority warning"), HasSubstr("typo.toml:2"));

  // With nothing to go on with and nothing to hold, it fails once.
  EXPECT_NE(as_root("rm /var/lib/bridle/last-good-settings; systemctl restart bridled").status, 0);
  EXPECT_EQ(service_property("SubState"), "failed");
  must("rm /etc/bridle/bridled.d/typo.toml; systemctl reload-or-restart bridled");
  EXPECT_EQ(service_property("StatusText"), "");
}

TEST_F(Package, AJobsSharedMemoryOutlastsItsOwnersLogin) {
  add_users("leaver");
  const std::string id = output_of(as_user("leaver", R"(
    bridle run --detach -- sh -c 'touch /dev/shm/leavers; ipcmk --shmem 4096; touch made; exec payload hold'
    payload await made)"));
  // logind removes a user's objects as it forgets the user.
  ASSERT_TRUE(eventually([] { return as_root("loginctl show-user leaver").status != 0; }));
  EXPECT_EQ(record(id)["state"], "running");
  EXPECT_THAT(must("ipcs --shmems"), HasSubstr("leaver"));
  must("rm /dev/shm/leavers");
}

TEST_F(Package, RunsAUsersJobsInAScopeInTheirSlice) {
  const std::string where = "-- sh -c 'cat /proc/self/cgroup; exit 3'";
  const Outcome foreground = as_user("owner", "bridle run " + where);
  EXPECT_EQ(foreground.status, 3) << foreground;
  EXPECT_THAT(foreground.out, ContainsRegex(job_cgroup_pattern("[^/]*")));

  const std::string id = detach("owner", "--output where " + where);
  EXPECT_EQ(as_user("owner", "bridle wait " + id).status, 3);
  EXPECT_THAT(must("cat ~owner/where"), ContainsRegex(job_cgroup_pattern(id)));

  const std::string held = detach("owner", "-- payload hold");
  EXPECT_EQ(must(fmt::format("systemctl show --value --property Delegate $(ps -o unit= {})",
                             record(held)["pid"].get<pid_t>())),
            "yes");
  EXPECT_EQ(as_user("stranger", "bridle kill " + held).status, 1);
  EXPECT_EQ(record(held)["state"], "running");
}

TEST_F(Package, DetachedJobsInheritNoneOfTheServicesConfinement) {
  must(R"(cat >/usr/local/bin/describe <<'END'
#!/bin/sh
grep -E '^(Uid|Gid|Groups|Umask|SigIgn|SigBlk|Cap...|NoNewPrivs|Seccomp):' /proc/self/status
readlink /proc/self/ns/*
cat /proc/self/oom_score_adj /proc/self/limits
nice
touch ~/written-$1 /tmp/written-$1
END
    chmod 755 /usr/local/bin/describe)");
  const Outcome login = as_user("owner", R"(
    describe login
    bridle wait $(bridle run --detach --output described -- describe job))");
  EXPECT_THAT(login.out, HasSubstr("NoNewPrivs:\t0"));
  EXPECT_EQ(must("cat ~owner/described"), output_of(login));
  EXPECT_EQ(must("stat -c %U ~owner/written-job /tmp/written-job"), "owner\nowner");
}

TEST_F(Package, WritesVerdictsToTheJournalWithFields) {
  const std::string id = detach("owner", "--cpu-time 1s -- payload spin 300");
  EXPECT_EQ(as_root("bridle wait " + id).status, 124);

  // An earlier installation may have had a job of that id.
  const std::string query =
      fmt::format("journalctl --quiet --output json BRIDLE_ACTION=end BRIDLE_JOB_ID={} _PID={}", id,
                  service_property("MainPID"));
  ASSERT_TRUE(eventually([&] { return !must(query).empty(); }));
  const Json entry = Json::parse(must(query));
  EXPECT_EQ(entry["BRIDLE_RULE"], "cpu-time");
  EXPECT_EQ(entry["_SYSTEMD_UNIT"], "bridled.service");
  EXPECT_THAT(entry["MESSAGE"].get<std::string>(), HasSubstr("CPU"));
}

TEST_F(Package, ReloadTakesGoodSettingsAndRefusesBadOnes) {
  const std::string agent = service_property("MainPID");
  const auto default_applies = [] {
    return limits_of(record(detach("owner", "-- payload hold"))["pid"]).find("\n77\n") != std::string::npos;
  };
  must(R"(printf '[defaults]\npids = 77\n' >/etc/bridle/bridled.d/site.toml; systemctl reload bridled)");
  EXPECT_TRUE(eventually(default_applies, Seconds(10)));

  must(R"(printf '[defaults]\npdis = 88\n' >/etc/bridle/bridled.d/site.toml)");
  EXPECT_NE(as_root("systemctl reload bridled").status, 0);
  EXPECT_TRUE(eventually([] { return as_root("journalctl --unit bridled | grep site.toml:2").status == 0; }));
  EXPECT_TRUE(default_applies());
  EXPECT_EQ(service_property("MainPID"), agent);
}

TEST_F(Package, JobsAndLimitsOutliveRestartsAndReinstallation) {
  const std::string id = detach("owner", "--mem 64M --pids 20 --cpus 0.5 -- payload await go exit 7");
  const std::string overrun = detach("stranger", "--cpu-time 1s -- payload await go spin 300");
  const pid_t pid = record(id)["pid"];
  const std::string limits = limits_of(pid);
  EXPECT_THAT(limits, StartsWith("67108864\n20\n50000 "));

  for (const char* upset : {"systemctl daemon-reload; systemctl restart bridled",
                            "systemctl kill --signal=KILL bridled", "dpkg --install /opt/build/bridle_*.deb",
                            "dpkg --remove bridle; dpkg --install /opt/build/bridle_*.deb"}) {
    SCOPED_TRACE(upset);
    const std::string agent = service_property("MainPID");
    must(upset);
    ASSERT_TRUE(eventually(
        [&] { return service_property("MainPID") != agent && service_property("ActiveState") == "active"; }));
    EXPECT_EQ(record(id)["state"], "running");
    EXPECT_EQ(limits_of(pid), limits);
  }

  EXPECT_EQ(as_user("owner", "touch go; bridle wait " + id).status, 7);
  EXPECT_EQ(as_user("stranger", "touch go; bridle wait " + overrun).status, 124);
}

TEST_F(Package, AProcessThatLeavesThroughSystemdRunIsPutBack) {
  // If it is put back before its scope has started, systemd-run fails, and the second command runs.
  const std::string id = detach(
      "owner", "-- sh -c 'systemd-run --user --scope payload mark leaver hold || payload mark leaver hold'");
  expect_put_back(id, await_mark("leaver"));
}

TEST_F(Package, AProcessThatLeftWhileTheAgentWasDownIsPutBack) {
  const std::string id = detach(
      "owner", "-- sh -c 'payload await leave; systemd-run --user --scope payload mark absent hold; :'");
  must("systemctl stop bridled; touch ~owner/leave");
  const pid_t leaver = await_mark("absent");
  EXPECT_THAT(cgroup_of(leaver), HasSubstr("/user@"));
  must("systemctl start bridled");
  expect_put_back(id, leaver);
}

TEST_F(Package, PurgeEndsJobsAndLeavesNothing) {
  const pid_t polite = record(detach("owner", "--mem 64M -- payload hold"))["pid"];
  const pid_t stubborn = record(detach("stranger", "-- payload ignore TERM hold"))["pid"];
  const std::string instance = must("cat /var/lib/bridle/instance");
  ASSERT_THAT(kernel_leftovers(instance, "/var/lib/bridle"), Not(IsEmpty()));

  must("dpkg --purge bridle");
  EXPECT_FALSE(is_alive(polite));
  EXPECT_FALSE(is_alive(stubborn));
  EXPECT_THAT(kernel_leftovers(instance, "/var/lib/bridle"), IsEmpty());
  EXPECT_EQ(must(fmt::format("systemctl list-units --all --no-legend 'bridled*' 'bridle-{}*'", instance)),
            "");
  EXPECT_EQ(as_root("pgrep --list-full '^bridle'").out, "");
  EXPECT_EQ(must(R"(find /etc /run /var/lib /usr/lib/systemd /usr/libexec -name '*bridle*')"), "");
}

}  // namespace
}  // namespace bridle::test
