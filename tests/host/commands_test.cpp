// The verbs other than a foreground `run`, as scripts and shells meet them.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/support/agent.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Commands, HostileNamesStayText) {
  Agent agent;
  const std::string name = "\x1b]0;x\x07\nrow\xc2\x9b\x7f\xff";
  const std::string program = "=1+1,\"\x1b[2J";
  std::filesystem::create_symlink(agent.root() / "bin/payload", agent.path(program));
  const Outcome run =
      agent.bridle({"run", "--name", name, "--cpu-time", "50ms", "./" + program, "name", name, "spin", "60"});
  const std::string id = agent.last_record()["id"];
  std::string shown = run.err;
  for (const Args& args : std::vector<Args>{{"ls", "--all"},
                                            {"ls", "--all", "--json"},
                                            {"show", id},
                                            {"why", id},
                                            {"why", id, "--json"},
                                            {"usage", "--by", "command"},
                                            {"usage", "--by", "command", "--csv"},
                                            {"complete", "--", "show", ""}}) {
    shown += output_of(agent.bridle(args));
  }
  shown += agent.bridle({"show", name}).err;
  EXPECT_TRUE(std::all_of(shown.begin(), shown.end(), [](char c) {
    return c == '\n' || c == '\t' || (c >= ' ' && c <= '~');
  })) << shown;
  EXPECT_EQ(agent.record(id)["name"], "\x1b]0;x\x07\nrow\u009b\x7f\ufffd");
  EXPECT_EQ(output_of(agent.shell("bridle ls --all | wc -l")), "2");
  EXPECT_THAT(agent.bridle({"usage", "--by", "command", "--csv"}).out,
              HasSubstr("\n\"'=1+1,\"\"\\x1b[2J\",1,1,"));
}

TEST(Commands, StatusesTellMisuseFromFailure) {
  Agent agent;
  for (const Args& args : std::vector<Args>{{"show", "99"},
                                            {"why", "99"},
                                            {"kill", "99"},
                                            {"signal", "HUP", "99"},
                                            {"set", "99", "--mem", "1G"}}) {
    const Outcome outcome = agent.bridle(args);
    EXPECT_EQ(outcome.status, 1) << args[0];
    EXPECT_THAT(outcome.err, HasSubstr("99"));
  }
  for (const Args& args : std::vector<Args>{{"wait", "99"},
                                            {"lss"},
                                            {"set", "1"},
                                            {"signal", "NOPE", "1"},
                                            {"kill", "-9", "1"},
                                            {"adopt", "me"},
                                            {"usage", "--by", "colour"},
                                            {"usage", "--since", "soon"},
                                            {"ls", "--since", "soon"},
                                            {"ls", "--state", "asleep"},
                                            {"run", "--detach", "--output", "/dev/stdout", "true"}}) {
    const Outcome outcome = agent.bridle(args);
    EXPECT_EQ(outcome.status, 125) << args[0];
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, StartsWith("bridle: "));
  }
}

TEST(Commands, OutputThatIsLostIsNoSuccess) {
  Agent agent;
  EXPECT_EQ(agent.shell("bridle ls >/dev/full").status, 1);
  EXPECT_EQ(agent.shell("bridle ls >&-").status, 1);
  EXPECT_EQ(agent.shell("bridle --help >/dev/full").status, 1);
  EXPECT_EQ(agent.shell("bridle run --report /dev/full true").status, 125);
  const Outcome detached = agent.shell("bridle run --detach true >/dev/full");
  EXPECT_EQ(detached.status, 125);
  EXPECT_THAT(detached.err, HasSubstr("its id is " + agent.last_record()["id"].get<std::string>()));
}

TEST(Commands, OldOutputIsReplacedButTheCallersOwnLogIsNot) {
  Agent agent;
  agent.write("out", "older output\n");
  agent.await_end(agent.detach({"--output", "out", "echo", "new"}));
  EXPECT_EQ(agent.read("out"), "new\n");
  agent.shell("bridle run --report /dev/stdout echo newer >>out");
  EXPECT_THAT(agent.read("out"), StartsWith("new\nnewer\n{"));
}

TEST(Commands, KillEndsItsJobsSideBySide) {
  Agent agent;
  // Each can leave only once the other has had its SIGTERM. The child itself says that it is ready, since a
  // shell's fork loses a signal that comes before its exec.
  const auto start = [&](const std::string& self, const std::string& other) {
    const std::string script = fmt::format(
        "trap 'touch {0}; payload await {1}; exit 4' TERM; payload mark {0}.pid hold & wait", self, other);
    std::string id = agent.detach({"--grace", "1h", "sh", "-c", script});
    agent.await_pid(self + ".pid");
    return id;
  };
  const Outcome outcome = agent.bridle({"kill", "--json", start("a", "b"), "99", start("b", "a")});
  EXPECT_EQ(outcome.status, 1);
  const Json records = Json::parse(outcome.out);
  ASSERT_EQ(records.size(), 2);
  for (const Json& record : records) {
    EXPECT_EQ(record["reason"], "cancelled");
    EXPECT_EQ(record["exit_code"], 4);
  }
}

TEST(Commands, WhyAndShowFollowALiveJob) {
  Agent agent;
  const std::string id =
      agent.detach({"--wall-time", "1h", "payload", "name", "worker", "mark", "pid", "hold"});
  agent.await_pid("pid");
  EXPECT_EQ(output_of(agent.bridle({"set", id, "--wall-time", "2h"})), "");
  EXPECT_THAT(agent.bridle({"why", id}).out, AllOf(HasSubstr("is running"), HasSubstr(" of 2h ")));
  EXPECT_THAT(agent.bridle({"show", id}).out, AllOf(HasSubstr("worker\n"), HasSubstr("--wall-time 2h")));
  EXPECT_EQ(agent.bridle({"ls", "-q"}).out, id + "\n");
  EXPECT_EQ(agent.bridle({"ls", "-q", "--user", "nobody"}).out, "");
  EXPECT_EQ(agent.bridle({"complete", "--", "signal", "TERM", ""}).out, "words\n" + id + "\tpayload\n");
  EXPECT_EQ(agent.bridle({"signal", "usr1", id}).status, 0);
  EXPECT_EQ(agent.bridle({"wait", id}).status, 138);
  EXPECT_THAT(agent.bridle({"why", id}).out, HasSubstr("SIGUSR1"));
}

TEST(Commands, ARefusalThatComesBeforeTheRequestIsSentIsShown) {
  Agent agent;
  const std::string script =
      "ulimit -s 32768; w=$(printf %0100000d 0); bridle run true $(yes $w | head -n 50)";
  const Outcome outcome = agent.shell(script);
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("limit of 4 MiB"));
}

TEST(Commands, WithoutAnAgentTheySayWhatToDo) {
  const Agent agent({.start = false});
  const Outcome run = agent.bridle({"run", "--output", "out", "touch", "ran"});
  EXPECT_EQ(run.status, 125);
  EXPECT_THAT(run.err, AllOf(HasSubstr(agent.socket()), HasSubstr("BRIDLE_SOCKET")));
  EXPECT_EQ(output_of(agent.run({"ls"})), "");
  const Outcome doctor = agent.bridle({"doctor", "--json"});
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(Json::parse(doctor.out)["checks"][0]["remedy"].dump(), HasSubstr("BRIDLE_SOCKET"));
}

TEST(Commands, CompletionFollowsTheCommandLine) {
  const Agent agent({.start = false});
  const auto complete = [&](const Args& words) { return agent.bridle(join({"complete", "--"}, words)).out; };
  EXPECT_THAT(complete({"do"}), StartsWith("words\ndoctor\t"));
  EXPECT_EQ(complete({"comp"}), "words\n");
  EXPECT_THAT(complete({"run", "--mem", "=", "1G", "--wall"}), StartsWith("words\n--wall-time\t"));
  EXPECT_EQ(complete({"set", "1", "--en"}), "words\n");
  EXPECT_EQ(complete({"run", "--output", "x"}), "files\n");
  EXPECT_EQ(complete({"run", "--chdir", "="}), "directories\n");
  EXPECT_EQ(complete({"run", "--env", "A", "=", "b", "ma"}), "command 6\n");
  EXPECT_EQ(complete({"run", "--detach", "--", "make", "--me"}), "command 4\n");
  EXPECT_EQ(complete({"usage", "--by", "c"}), "words\ncommand\t\n");
  EXPECT_EQ(complete({"signal", "USR"}), "words\nUSR1\t\nUSR2\t\n");
  EXPECT_EQ(complete({"kill", ""}), "words\n");
}

}  // namespace
}  // namespace bridle::test
