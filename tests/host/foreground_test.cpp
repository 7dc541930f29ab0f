// A foreground job behaves as it would under `env`.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "common/util/files.h"
#include "tests/support/agent.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kCtrlC = "\x03";
constexpr const char* kCtrlZ = "\x1a";
constexpr const char* kLoop = "echo ready; while :; do sleep 0.05; done";
constexpr const char* kOneSlot = "[node]\ncpus = 1\nwhen_full = \"wait\"\n";

RunOptions on_terminal() { return {.keep_input_open = true, .terminal = true}; }

bool is_stopped(pid_t pid) {
  const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  return keyed_text(status, "State:").value_or("").starts_with('T');
}

TEST(Foreground, PassesBytesThroughPipesAndAddsNothing) {
  Agent agent;
  const std::string bytes("a\0\xff\r\nb", 6);
  const Outcome outcome = agent.bridle({"run", "sh", "-c", "cat; echo oops >&2; exit 3"}, {.input = bytes});
  EXPECT_EQ(outcome.out, bytes);
  EXPECT_EQ(outcome.err, "oops\n");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_EQ(agent.shell("{ bridle run yes; echo $? >&2; } | head -n 1").err, "141\n");
}

TEST(Foreground, InheritsExactlyWhatEnvWouldPassOn) {
  Agent agent;
  agent.write("look", "ls /proc/$$/fd >&7; umask >&7; ulimit -n >&7; cut -d' ' -f5 /proc/$$/stat >&7\n");
  const auto seen_under = [&](const std::string& runner) {
    return fmt::format(
        "{0} sh look 7>&1 9</dev/null; {0} sh look 7>&1 <&- >&- 2>&-; "
        "env --ignore-signal=CHLD,HUP --block-signal=USR2 {0} grep -E '^Sig(Blk|Ign)' /proc/self/status",
        runner);
  };
  const Outcome outcome = agent.shell(fmt::format("set -e; umask 027; ulimit -n 99; ({}) >a; ({}) >b",
                                                  seen_under("env"), seen_under("bridle run")));
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(agent.read("a"), AllOf(HasSubstr("\n9\n"), HasSubstr("SigIgn")));
  EXPECT_EQ(agent.read("b"), agent.read("a"));
}

TEST(Foreground, AReaderSeesTheJobCloseItsPipes) {
  Agent agent;
  const Outcome outcome =
      agent.shell("bridle run sh -c 'exec >&- 5>&-; payload await seen' 5>&1 | { cat; touch seen; }");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(agent.last_record()["exit_code"], 0);
}

TEST(Foreground, FilesAreNamedFromTheCallersDirectory) {
  Agent agent;
  agent.shell("mkdir sub; echo data >in; echo 'a longer and older output' >out");
  agent.write("sub/tool", "#!/bin/sh\ncat; basename $(pwd -P); echo $A $(ulimit -n) >&2\n", 0755);
  const Outcome outcome =
      agent.bridle({"run", "--chdir", "sub", "--input", "in", "--output", "out", "--report", "report",
                    "--env", "A=b", "--rlimit", "nofile=50", "./tool"});
  EXPECT_EQ(outcome.out + outcome.err, "");
  EXPECT_EQ(agent.read("out"), "data\nsub\nb 50\n");
  EXPECT_EQ(Json::parse(agent.read("report")), agent.last_record());
}

TEST(Foreground, AnEndByBridleIsExplainedOnTheJobsErrorStream) {
  Agent agent;
  const Outcome outcome = agent.bridle({"run", "--wall-time", "100ms", "--error", "err", "payload", "hold"});
  EXPECT_EQ(outcome.status, 124);
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(agent.read("err"), AllOf(HasSubstr("was ended"), HasSubstr("100ms"), HasSubstr("--wall-time")));
  EXPECT_THAT(agent.bridle({"run", "--summary", "true"}).err,
              AllOf(HasSubstr("exit status 0"), HasSubstr("of CPU time")));
}

TEST(Foreground, ForwardsSignalsAndExitsAsTheJobDied) {
  Agent agent;
  for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGALRM, SIGRTMIN + 1}) {
    Process run = agent.background({"bridle", "run", "payload", "say", "ready", "hold"});
    run.await_output("ready");
    run.signal(number);
    const Outcome outcome = run.wait();
    EXPECT_EQ(outcome.status, 128 + number);
    EXPECT_EQ(outcome.signal, std::nullopt);
    EXPECT_EQ(outcome.err, "");
    EXPECT_EQ(agent.last_record()["signal"], number);
  }
}

TEST(Foreground, CtrlCArrivesOnce) {
  Agent agent;
  const std::string script = fmt::format("trap 'echo caught' INT; trap 'exit 5' USR1; {}", kLoop);
  Process run = agent.background({"bridle", "run", "sh", "-c", script}, on_terminal());
  run.await_output("ready");
  // A copy could merge with the terminal's own signal, so `bridle` is held until that has been handled.
  run.signal(SIGSTOP);
  ASSERT_TRUE(eventually([&] { return is_stopped(run.pid()); }));
  run.send(kCtrlC);
  run.await_output("caught");
  run.signal(SIGCONT);
  run.signal(SIGUSR1);
  const Outcome outcome = run.wait();
  EXPECT_EQ(outcome.status, 5);
  EXPECT_EQ(outcome.out.find("caught"), outcome.out.rfind("caught")) << outcome;
}

TEST(Foreground, CtrlCStopsAShellLoop) {
  Agent agent;
  for (const std::string wrapper : {"", "timeout 500"}) {
    const std::string loop = "for i in 1 2; do bridle run " + wrapper + " payload say ready$i hold; done";
    Process shell = agent.background({"bash", "-c", loop}, on_terminal());
    shell.await_output("ready1");
    shell.send(kCtrlC);
    EXPECT_EQ(shell.wait().signal, SIGINT) << wrapper;
    EXPECT_THAT(shell.out(), Not(HasSubstr("ready2")));
  }
}

TEST(Foreground, CtrlZGivesTheTerminalBackAndFgResumes) {
  Agent agent;
  agent.write("job", "echo $$ >pid; read line; echo \"got $line\"; exit 6\n");
  Process shell = agent.background({"bash", "--norc", "-i"}, on_terminal());
  shell.send("bridle run sh job\n");
  const pid_t job = agent.await_pid("pid");
  shell.send(kCtrlZ);
  shell.await_output("Stopped");
  EXPECT_TRUE(is_stopped(job));
  shell.send("fg; exit\n");
  ASSERT_TRUE(eventually([&] { return !shell.out().empty() && !is_stopped(job); }));
  shell.send("typed\n");
  shell.await_output("got typed");
  EXPECT_EQ(shell.wait().status, 6);
}

TEST(Foreground, AStoppedCommandStillReportsItsJobsEnd) {
  Agent agent;
  Process run = agent.background({"bridle", "run", "payload", "say", "ready", "hold"});
  run.await_output("ready");
  run.signal(SIGTSTP);
  ASSERT_TRUE(eventually([&] { return is_stopped(run.pid()); }));
  EXPECT_EQ(agent.bridle({"kill", agent.last_record()["id"]}).status, 0);
  EXPECT_EQ(run.wait().status, 143);
}

TEST(Foreground, TheJobKeepsItsLimitsWhenTheCommandIsKilled) {
  Agent agent;
  Process run = agent.background(
      {"bridle", "run", "--cpu-time", "1s", "payload", "say", "ready", "await", "go", "spin", "60"});
  run.await_output("ready");
  run.signal(SIGKILL);
  run.wait();
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(agent.last_record()["id"])["reason"], "cpu-time");
}

TEST(Foreground, OutlastsTheAgent) {
  Agent agent;
  Process run = agent.background(
      {"bridle", "run", "--report", "report", "payload", "mark", "pid", "await", "go", "exit", "7"});
  const pid_t job = agent.await_pid("pid");
  agent.restart();
  agent.crash();
  agent.write("go", "");
  ASSERT_TRUE(eventually([&] { return !is_alive(job); }));
  agent.start();
  EXPECT_EQ(run.wait().status, 7);
  EXPECT_EQ(Json::parse(agent.read("report"))["exit_code"], 7);
}

TEST(Foreground, AQueuedJobStartsWhenThereIsRoomOrIsCancelled) {
  Agent agent({.settings = kOneSlot});
  agent.detach({"payload", "await", "go"});
  Process cancelled = agent.background({"bridle", "run", "touch", "ran"}, on_terminal());
  cancelled.await_output("is queued");
  cancelled.send(kCtrlC);
  EXPECT_EQ(cancelled.wait().status, 143);
  EXPECT_EQ(agent.last_record()["reason"], "cancelled");

  Process patient = agent.background({"bridle", "run", "sh", "-c", "echo $BRIDLE_JOB_ID"});
  patient.await_output("is queued");
  agent.write("go", "");
  const std::string printed_id = output_of(patient.wait());
  EXPECT_EQ(agent.last_record()["id"], printed_id);
  EXPECT_FALSE(agent.exists("ran"));
}

TEST(Foreground, AFailedExecIsRecordedAsSuch) {
  Agent agent;
  agent.write("windows", "#!/bin/sh\r\necho hello\r\n", 0755);
  const Outcome outcome = agent.bridle({"run", "./windows"});
  EXPECT_EQ(outcome.status, 126);
  EXPECT_THAT(outcome.err, HasSubstr("CRLF"));
  EXPECT_EQ(agent.last_record()["reason"], "launch-failed");
  EXPECT_EQ(agent.bridle({"wait", agent.last_record()["id"]}).status, 126);
}

TEST(Foreground, ARefusalLeavesNothingBehind) {
  Agent agent({.settings = "[[limits]]\nwall_time = \"1h\"\n"});
  agent.write("old", "results", 0666);
  agent.write("plain", "");
  struct Case {
    Args args;
    int status;
    std::string cause;
  };
  for (const Case& refused : std::vector<Case>{{{"no-such-program"}, 127, "command not found"},
                                               {{"./plain"}, 126, "chmod"},
                                               {{"--chdir", "plain", "true"}, 125, "--chdir"},
                                               {{"--error", "absent/err", "true"}, 125, "absent/err"},
                                               {{"--rlimit", "nofile=2000000000", "true"}, 125, "nofile"},
                                               {{"--mem", "200", "true"}, 125, "200M"},
                                               {{"--wall-time", "2h", "touch", "ran"}, 125, "1h"}}) {
    const Outcome outcome = agent.bridle(join({"run", "--output", "old", "--report", "new"}, refused.args),
                                         {.user = User{kOwner}});
    EXPECT_EQ(outcome.status, refused.status) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(refused.cause));
  }
  EXPECT_EQ(agent.read("old"), "results");
  EXPECT_EQ(output_of(agent.run({"ls"})), "old\nplain");
  EXPECT_EQ(agent.json({"ls", "--all"}), Json::array());
}

}  // namespace
}  // namespace bridle::test
