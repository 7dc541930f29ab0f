// `exec` and `shell`: input, output, signals and terminals on another node.
#include <csignal>

#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

using testing::StartsWith;

// A job on node2, and commands from node1.
class Steps : public testing::Test {
 protected:
  [[nodiscard]] Args exec(const Args& command) const { return join({"bridle", "exec", id_, "--"}, command); }

  Lab lab_;
  RunOptions owner_ = lab_.on("node1", kOwner);
  std::string id_ = lab_.running_job({"--node", "node2", "--", "payload", "hold"}, owner_);
};

TEST_F(Steps, RunAsTheOwnerInsideTheJobWithInputAndAStatus) {
  owner_.input = "hello\n";
  const Outcome ran =
      lab_.run(exec({"sh", "-c", "wc -c; id -u; cat /proc/self/cgroup; echo oh >&2; exit 4"}), owner_);
  EXPECT_EQ(ran.status, 4) << ran;
  EXPECT_THAT(ran.out, AllOf(StartsWith(fmt::format("6\n{}\n", kOwner)),
                             HasSubstr(lab_.lines(lab_.file("node2.state/instance")).at(0))));
  EXPECT_EQ(ran.err, "oh\n");
  EXPECT_EQ(lab_.run(exec({"no-such-program"}), owner_).status, 127);
  EXPECT_EQ(lab_.run(exec({"sh", "-c", "sleep 600 & kill -SEGV $$"}), owner_).status, 139);
  EXPECT_EQ(output_of(lab_.shell(fmt::format("yes | bridle exec {} -- cat | head -n 1", id_), owner_)), "y");
  EXPECT_THAT(refusal(lab_.run(exec({"true"}), lab_.on("node1", kStranger))), HasSubstr("owner"));

  ASSERT_TRUE(eventually([&] { return lab_.record(id_)["steps"].size() == 4; }));
  const Json step = lab_.record(id_)["steps"][0];
  EXPECT_EQ(step["exit_status"], 4);
  EXPECT_THAT(step["nodes"], ElementsAre("node2"));
  EXPECT_GT(step["cpu_seconds"], 0);
}

TEST_F(Steps, GetSignalsWhileTheirInputIsStuckAndEndWithTheJob) {
  Process stuck = lab_.background(
      {"sh", "-c", fmt::format("exec bridle exec {} -- payload mark pid hold </dev/zero", id_)}, owner_);
  const pid_t first = lab_.await_pid("pid");
  stuck.signal(SIGINT);
  EXPECT_EQ(stuck.wait().signal, SIGINT);
  EXPECT_FALSE(is_alive(first));

  Process lasting = lab_.background(exec({"payload", "mark", "second", "hold"}), owner_);
  const pid_t second = lab_.await_pid("second");
  lab_.must({"kill", "--grace", "0", id_});
  EXPECT_FALSE(is_alive(second));
  EXPECT_THAT(lasting.wait().err, HasSubstr("cancelled"));
}

TEST_F(Steps, KnowTheirJobByItsClusterId) {
  EXPECT_EQ(Json::parse(output_of(lab_.run(exec({"bridle", "left", "--json"}), owner_)))["id"], id_);
}

TEST_F(Steps, SayThatTheyWereEndedForTheirJob) {
  Process lasting = lab_.background(exec({"payload", "mark", "pid", "hold"}), owner_);
  lab_.await_pid("pid");
  lab_.must({"kill", id_});
  const Outcome ended = lasting.wait();
  EXPECT_EQ(ended.status, 128 + SIGTERM);
  EXPECT_THAT(ended.err, HasSubstr("job " + id_));
}

TEST_F(Steps, LoseNoByteToARestartOfTheBrokerOrOfEitherAgent) {
  lab_.write("source", R"(import os, sys
count = 0
while not os.path.exists("enough"):
    sys.stdout.write("".join(f"{line}\n" for line in range(count, count + 10000)))
    count += 10000
print(count, file=sys.stderr))");
  Process copy =
      lab_.background({"sh", "-c",
                       fmt::format("python3 source | bridle exec {} -- cat | awk '$1 != NR - 1 {{ exit 1 }} "
                                   "NR % 10000 == 0 {{ print >>\"progress\"; fflush() }} END {{ print NR }}'",
                                   id_)},
                      owner_);
  for (const char* daemon : {"broker", "node2", "node1"}) {
    ASSERT_TRUE(lab_.grows("progress")) << "before " << daemon;
    lab_.crash(daemon);
    lab_.start(daemon);
  }
  ASSERT_TRUE(lab_.grows("progress"));
  lab_.write("enough", "");
  const Outcome copied = copy.wait();
  EXPECT_THAT(copied.err, testing::EndsWith(output_of(copied) + "\n"));
}

TEST_F(Steps, NeedNoControllerOnceTheyRun) {
  owner_.keep_input_open = true;
  Process echo = lab_.background(exec({"cat"}), owner_);
  echo.send("before\n");
  echo.await_output("before");
  lab_.stop("controller");
  echo.send("after\n");
  echo.close_input();
  EXPECT_EQ(output_of(echo.wait()), "before\nafter");
}

// Arguments: the token, and the node whose step it pretends to call. It sends SIGKILL to a step that listens.
constexpr std::string_view kPose = R"py(
import os, socket, struct, sys
def field(number, data): return bytes([number << 3 | 2, len(data)]) + data
def frame(data): return struct.pack(">I", len(data)) + data
token, node = (word.encode() for word in sys.argv[1:])
attach = field(1, token) + field(3, node)
agent = socket.socket(socket.AF_UNIX)
agent.connect(os.environ["BRIDLE_SOCKET"])
agent.sendall(frame(b"\xa2\x02" + bytes([len(attach)]) + attach))
agent.recv(100)
agent.close()
)py";

// An end that closes tells its peers that it has gone, which closes a step's streams.
TEST(Streams, TakeNothingFromAnotherUserOrNodeEvenWithTheToken) {
  const Lab lab({.nodes = 3});
  RunOptions owner = lab.on("node1", kOwner);
  const std::string id = lab.running_job({"--node", "node2", "--", "payload", "hold"}, owner);
  lab.must({"exec", id, "--", "true"}, lab.on("node3", kOwner));
  owner.keep_input_open = true;
  Process echo =
      lab.background({"bridle", "exec", id, "--", "sh", "-c", "echo $PPID >step; exec cat"}, owner);
  const std::string environment = lab.read(fmt::format("/proc/{}/environ", lab.await_pid("step")));
  const std::string token =
      environment.substr(environment.find("BRIDLE_STREAM=") + strlen("BRIDLE_STREAM="), 32);
  for (const RunOptions& poser : {lab.on("node1", kStranger), lab.on("node3", kOwner)}) {
    output_of(lab.run({"python3", "-c", std::string(kPose), token, "node2"}, poser));
    // This follows it through the broker.
    lab.must({"exec", id, "--", "true"}, {.user = User{kOwner}, .env = poser.env});
  }
  echo.send("still here\n");
  echo.close_input();
  EXPECT_EQ(output_of(echo.wait()), "still here");
}

// A real terminal, with a shell of the owner's on node1.
class Terminal : public testing::Test {
 protected:
  Terminal() { tmux({"new-session", "-d", "-x", "100", "-y", "30", "PS1='local$ ' exec bash --norc"}); }
  ~Terminal() override { lab_.run({"tmux", "-S", "tmux", "kill-server"}, owner_); }

  std::string tmux(const Args& args) const {
    return output_of(lab_.run(join({"tmux", "-S", "tmux"}, args), owner_));
  }
  void type(const Args& keys) const { tmux(join({"send-keys"}, keys)); }
  [[nodiscard]] testing::AssertionResult shows(std::string_view text) const {
    std::string screen;
    return testing::AssertionResult(eventually([&] {
             return (screen = tmux({"capture-pane", "-p"})).find(text) != std::string::npos;
           }))
           << screen;
  }

  Lab lab_;
  RunOptions owner_ = [&] {
    RunOptions options = lab_.on("node1", kOwner);
    options.env["SHELL"] = "/bin/bash";
    return options;
  }();
};

TEST_F(Terminal, OfAShellHasVimPythonJobControlAndItsSize) {
  type({"bridle shell --node node2 -- env PS1='$BRIDLE_NODE> ' bash --norc; echo left with $?", "Enter"});
  ASSERT_TRUE(shows("node2>"));
  type({"vim -u NONE notes", "Enter"});
  ASSERT_TRUE(shows("[New"));
  type({"ifirst", "Escape", "C-z"});
  ASSERT_TRUE(shows("Stopped"));
  type({"clear; fg", "Enter"});
  ASSERT_TRUE(shows("\n~"));
  type({":wq", "Enter"});
  ASSERT_TRUE(eventually([&] { return lab_.lines("notes") == Args{"first"}; }));
  ASSERT_TRUE(shows("node2>"));

  type({"python3 -q", "Enter"});
  ASSERT_TRUE(shows(">>>"));
  tmux({"resize-window", "-x", "120", "-y", "40"});
  type({"import os, time", "Enter", "while os.get_terminal_size() != (120, 40): time.sleep(0.01)", "Enter",
        "Enter", "print(6 * 7, 'is it'); time.sleep(600)", "Enter"});
  ASSERT_TRUE(shows("42 is it"));
  type({"C-c"});
  ASSERT_TRUE(shows("KeyboardInterrupt"));
  type({"import sys; sys.exit(3)", "Enter", "exit $?", "Enter"});
  EXPECT_TRUE(shows("left with 3"));
  EXPECT_EQ(lab_.record("c1")["exit_code"], 3);
  type({"stty -a | grep -o ' icanon' | tr a-z A-Z", "Enter"});
  EXPECT_TRUE(shows("ICANON"));
}

TEST_F(Terminal, ThatGoesTakesItsShellAlong) {
  const std::string id = lab_.running_job({"--node", "node2", "--", "payload", "hold"}, owner_);
  type({"bridle exec --pty " + id + " -- payload mark step hold", "Enter"});
  const pid_t step = lab_.await_pid("step");
  type({"Enter", "~."});
  EXPECT_TRUE(eventually([&] { return !is_alive(step); }));
  EXPECT_EQ(lab_.record(id)["state"], "running");

  type({"sh -c 'echo $$ >client; exec bridle shell -- payload mark shell hold'", "Enter"});
  lab_.await_pid("shell");
  ASSERT_EQ(kill(lab_.await_pid("client"), SIGKILL), 0);
  EXPECT_EQ(lab_.await_end("c2")["signal"], SIGHUP);
}

TEST(Interrupts, CancelTheJobOfAShellOrOfASubmitThatWaits) {
  const Lab lab({.nodes = 1});
  int number = 0;
  for (const auto& [command, state] : {std::pair(Args{"shell", "--begin", "+1h"}, "queued"),
                                       {{"shell"}, "running"},
                                       {{"submit", "--wait"}, "running"}}) {
    Process waiting = lab.background(join(join({"bridle"}, command), {"--", "payload", "hold"}));
    const std::string id = fmt::format("c{}", ++number);
    ASSERT_TRUE(eventually([&] { return lab.bridle({"show", id}).status == 0; }));
    ASSERT_TRUE(lab.comes_to(id, state));
    waiting.signal(SIGINT);
    EXPECT_EQ(waiting.wait().signal, SIGINT);
    EXPECT_EQ(lab.record(id)["reason"], "cancelled");
  }
}

TEST(Shell, WithoutATerminalIsAPipeAndSaysWhyItWasEnded) {
  const Lab lab({.nodes = 1});
  EXPECT_EQ(lab.must({"shell"}, {.input = "echo $BRIDLE_JOB_ID\n"}), "c1");
  EXPECT_THAT(refusal(lab.bridle({"requeue", "c1"})), HasSubstr("terminal"));
  const Outcome late = lab.bridle({"shell", "--wall-time", "300ms", "--", "payload", "hold"});
  EXPECT_EQ(late.status, 124);
  EXPECT_THAT(late.err, HasSubstr("--wall-time"));
}

}  // namespace
}  // namespace bridle::test
