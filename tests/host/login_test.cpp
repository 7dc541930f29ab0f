// The login policy without a slice to throttle, and the notices that go with it.
#include "common/util/files.h"
#include "tests/host/guard_fixture.h"

namespace bridle::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Users of these tests alone.
constexpr uid_t kVisitor = 61101;
constexpr uid_t kBystander = 61102;

std::string login_rule(const std::string& rest) {
  return fmt::format("[login]\nuids = '{}-{}'\nwindow = {}\n{}\n", kVisitor, kBystander, span_of(600), rest);
}

const std::string kWarnThenKill = "cpus = 0.1\nsteps = ['warn', 'kill']\n";

TEST(Login, WarnsFirstAndThenEndsOnlyTheHog) {
  const Agent agent({.settings = login_rule(kWarnThenKill + "exempt_jobs = true")});
  Process bystander = agent.background({"payload", "hold"}, by_user(kBystander));
  const std::string job = agent.detach({"payload", "spin", "300"}, by_user(kBystander));
  Process shell = agent.background(
      {"sh", "-c", "payload mark editor hold & payload name hog spin 300; echo hog: $?; read line"},
      {.user = User{kVisitor}, .keep_input_open = true, .terminal = true});
  shell.await_output("hog: 137");
  EXPECT_TRUE(is_alive(agent.await_pid("editor")));
  EXPECT_TRUE(shell.running() && bystander.running());
  EXPECT_EQ(state_of(agent, job), "running");
  const Json events = agent.json({"events", "--rule", "login"});
  EXPECT_EQ(events.at(0)["action"], "warn");
  EXPECT_EQ(events.at(1)["action"], "kill");
  EXPECT_EQ(agent.json({"events", "--user", std::to_string(kBystander)}), Json::array());
  EXPECT_THAT(agent.bridle({"why", "--user", std::to_string(kVisitor)}).out, HasSubstr("killed: hog"));
}

TEST(Login, RecordsUseOutsideJobsApartFromThatOfJobs) {
  const Agent agent({.settings = login_rule("cpus = 100\ndry_run = true")});
  const auto usage = [&](uid_t reader) { return agent.json({"usage"}, by_user(reader)); };
  // The first look only finds out where each user stands.
  ASSERT_TRUE(
      eventually([&] { return agent.run({"true"}, by_user(kBystander)), !usage(kBystander).empty(); }));
  output_of(agent.bridle({"run", "payload", "spin", "0.6"}, by_user(kVisitor)));
  output_of(agent.run({"payload", "spin", "0.3"}, by_user(kVisitor)));
  ASSERT_TRUE(eventually([&] { return usage(kVisitor).at(0)["outside_cpu_seconds"] > 0.29; }));
  if (!in_vm()) {
    EXPECT_LT(usage(kVisitor).at(0)["outside_cpu_seconds"], 0.88);
  }
  EXPECT_EQ(usage(kBystander).at(0)["outside_cpu_seconds"], nullptr);
}

TEST(Login, CountsAUsersOwnJobsHoweverTheyBegan) {
  const Agent agent({.settings = login_rule(kWarnThenKill)});
  const std::string id = agent.detach({"payload", "spin", "300"}, by_user(kBystander));
  Process hog = agent.background({"payload", "mark", "hog", "spin", "300"}, by_user(kVisitor));
  must_do(agent, {"adopt", std::to_string(agent.await_pid("hog"))}, by_user(kVisitor));
  EXPECT_EQ(hog.wait().signal, SIGKILL);
  EXPECT_EQ(agent.await_end(id)["signal"], SIGKILL);
  EXPECT_THAT(agent.bridle({"why", id}).out, HasSubstr("login node's limits"));
}

TEST(Login, CountsProcessesUnderSubordinateUids) {
  Agent agent({.settings = login_rule(kWarnThenKill + "[[limits]]\ntotal_slots = 1"), .start = false});
  agent.write("subuid", fmt::format("{}:3610001:1000\r\nunknown:1:5\n", kVisitor));
  agent.options().wrapper = {
      "unshare",           "--mount", "sh", "-c", R"(mount --bind "$0" /etc/subuid && exec "$@")",
      agent.path("subuid")};
  agent.start();
  EXPECT_THAT(agent.bridle({"run", "true"}, by_user(3611000)), IsRefusedFor("subordinate to 61101"));
  Process listed = agent.background({"payload", "spin", "300"}, by_user(3611000));
  Process unlisted = agent.background({"payload", "spin", "300"}, by_user(3611001));
  EXPECT_EQ(listed.wait().signal, SIGKILL);
  EXPECT_EQ(await_event(agent, "login", "kill")["uid"], kVisitor);
  EXPECT_TRUE(unlisted.running());
  unlisted.signal(SIGKILL);

  // As if a directory service had given out the range.
  Process inside =
      agent.background({"unshare", "--user", "--keep-caps", "sh", "-c",
                        "payload mark made await mapped; exec setpriv --reuid 5 payload spin 300"},
                       by_user(kBystander));
  agent.await_pid("made");
  output_of(agent.shell(fmt::format("echo 0 3620000 10 >/proc/{}/uid_map; touch mapped", inside.pid())));
  EXPECT_EQ(inside.wait().signal, SIGKILL);
}

TEST(Login, CountsProcessesTooBriefToBeSeenAlive) {
  const Agent agent({.settings = login_rule(kWarnThenKill)});
  // The children do the work: one that only forks and waits gets too little CPU on a busy host.
  Process storm = agent.background({"sh", "-c", "for _ in $(seq 100000); do payload spin 0.002; done"},
                                   by_user(kVisitor));
  EXPECT_GT(await_event(agent, "login", "warn")["evidence"]["cpus"], 0.1);
  EXPECT_EQ(storm.wait().signal, SIGKILL);
}

TEST(Login, ExemptsAProgramByWhatItIsAndNotByItsName) {
  Agent agent({.start = false});
  output_of(agent.shell("mkdir site mine; for place in site mine; do cp ../bin/payload $place/rsync; done"));
  agent.write(agent.config(),
              login_rule(kWarnThenKill + fmt::format("exempt_programs = ['{}']", agent.path("site/rsync"))));
  agent.start();
  Process copy = agent.background({agent.path("site/rsync"), "spin", "300"}, by_user(kVisitor));
  Process hog = agent.background({"payload", "spin", "300"}, by_user(kVisitor));
  Process disguised = agent.background({agent.path("mine/rsync"), "spin", "300"}, by_user(kVisitor));
  EXPECT_EQ(hog.wait().signal, SIGKILL);
  EXPECT_EQ(disguised.wait().signal, SIGKILL);
  await_event(agent, "login", "ease");
  EXPECT_TRUE(copy.running());
}

TEST(Login, MemoryIsATriggerToo) {
  const Agent agent({.settings = login_rule("memory = '50M'\nsteps = ['kill']")});
  Process small = agent.background({"payload", "touch", "10", "hold"}, by_user(kVisitor));
  Process large = agent.background({"payload", "touch", "80", "hold"}, by_user(kVisitor));
  EXPECT_EQ(large.wait().signal, SIGKILL);
  EXPECT_TRUE(small.running());
}

TEST(Login, ADryRunRecordsTheSameStepsAndAPardonEndsThem) {
  Agent agent({.settings = login_rule(kWarnThenKill + "dry_run = true\nrecovery = '1h'")});
  Process hog = agent.background({"payload", "spin", "300"}, by_user(kVisitor));
  EXPECT_EQ(await_event(agent, "login", "kill")["dry_run"], true);
  EXPECT_THAT(actions_of(agent, "login"), ElementsAre("warn", "kill"));
  EXPECT_TRUE(hog.running());
  hog.signal(SIGKILL);

  const std::string user = std::to_string(kVisitor);
  agent.restart();
  EXPECT_EQ(agent.json({"why", "--user", user})["level"], 2);
  EXPECT_THAT(agent.bridle({"pardon", user}, by_user(kVisitor)), IsRefusedFor("only an operator"));
  EXPECT_THAT(agent.bridle({"why", "--user", user}, by_user(kBystander)),
              IsRefusedFor("only the user or an operator"));
  EXPECT_EQ(agent.json({"events"}, by_user(kBystander)), Json::array());
  must_do(agent, {"pardon", user});
  EXPECT_EQ(agent.json({"why", "--user", user})["level"], 0);
}

TEST_F(OutsideTheVm, DoctorSaysThatThrottlingNeedsSystemd) {
  const Agent agent({.settings = login_rule("cpus = 1")});
  const bool has_systemd = agent.exists("/run/systemd/system");
  EXPECT_EQ(agent.bridle({"doctor"}).out.find("systemd") == std::string::npos, has_systemd);
}

TEST(Notices, ReachTheTerminalAndTheCommandAsText) {
  Agent agent({.start = false});
  agent.write(
      agent.config(),
      login_rule(kWarnThenKill) +
          fmt::format("[notify]\nadvice = 'Use the batch nodes'\ncommand = ['/usr/bin/tee', '-a', '{}']",
                      agent.path("told")));
  agent.start();
  // As Open MPI has one for each rank's output.
  const Fd master(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  ASSERT_EQ(unlockpt(master.get()), 0);
  ASSERT_EQ(chown(ptsname(master.get()), kVisitor, kVisitor), 0);
  Process login = agent.background(
      {"sh", "-c",
       fmt::format("chown {0} $(tty); setpriv --reuid {0} payload name \"$0\" spin 300; read line", kVisitor),
       "a\033[2J\nb"},
      {.keep_input_open = true, .terminal = true});
  login.await_output("some of your processes were killed");
  EXPECT_THAT(login.out(), HasSubstr("(the limit is 0.1)"));
  EXPECT_THAT(login.out(), HasSubstr("Use the batch nodes."));
  char letter = 0;
  EXPECT_EQ(read(master.get(), &letter, 1), -1);
  EXPECT_THAT(login.out(), Not(HasSubstr("\033")));
  ASSERT_TRUE(
      eventually([&] { return agent.exists("told") && agent.read("told").find('\n') != std::string::npos; }));
  const Json notice = Json::parse(split(agent.read("told"), "\n").at(0));
  EXPECT_EQ(notice["uid"], kVisitor);
  EXPECT_EQ(notice["site_advice"], "Use the batch nodes");
}

TEST(Notices, AMailerThatHangsDelaysNothingAndRepeatsAreHeldBack) {
  Agent agent({.start = false});
  agent.write("sendmail", fmt::format("#!/bin/sh\ncat >>{}\nexec sleep 600\n", agent.path("mail")), 0755);
  agent.write(agent.config(), fmt::format("[idle]\nafter = {}\naction = 'kill'\ncpu_per_slot = "
                                          "0.1\n[notify]\nterminals = false\nmail = true\nsendmail = '{}'",
                                          span_of(500), agent.path("sendmail")));
  agent.start();
  for (int job = 0; job < 2; ++job) {
    EXPECT_EQ(agent.await_end(idle_job(agent))["reason"], "idle");
  }
  const std::string mail = agent.read("mail");
  EXPECT_THAT(mail, testing::StartsWith("To: root\nSubject: Bridle on "));
  EXPECT_THAT(mail, HasSubstr("job 1 was ended"));
  EXPECT_THAT(mail, Not(HasSubstr("job 2")));
}

TEST_F(OutsideTheVm, TopShowsJobsOnATerminalAndShowChartsThem) {
  const Agent agent;
  const std::string id =
      agent.detach({"--name", "night\033[2Jly", "--mem", "100M", "payload", "touch", "50", "spin", "300"});
  const Args tmux{"tmux", "-S", agent.path("tmux")};
  output_of(
      agent.run(join(tmux, {"new-session", "-d", "-x", "120", "-y", "30", "bridle top --interval 100ms"})));
  EXPECT_TRUE(eventually([&] {
    return agent.run(join(tmux, {"capture-pane", "-p"})).out.find("night\\") != std::string::npos;
  }));
  output_of(agent.run(join(tmux, {"send-keys", "q"})));
  EXPECT_TRUE(eventually([&] { return agent.run(join(tmux, {"has-session"})).status != 0; }));
  EXPECT_EQ(agent.json({"top"})["jobs"].at(0)["id"], id);
  EXPECT_TRUE(eventually([&] { return agent.bridle({"show", id}).out.find("|####") != std::string::npos; }));
}

}  // namespace
}  // namespace bridle::test
