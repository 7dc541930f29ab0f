// Checkpoints as their owner uses them.
#include <fmt/ranges.h>

#include "tests/host/checkpoint_fixture.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

// The script must not end before `go` exists, and leaves its result in `result`.
void expect_same_after_three_restores(const Agent& agent, const std::string& script) {
  output_of(agent.shell("mkdir plain; cp -p input* plain; cd plain; touch go; " + script, saver()));
  const std::string id = agent.detach({"--checkpoint", "criu", "--", "sh", "-c", script}, saver());
  for (int round = 0; round < 3; ++round) {
    const double before = agent.record(id)["cpu_seconds"];
    ASSERT_TRUE(eventually([&] { return agent.record(id)["cpu_seconds"] > before + 0.05; }));
    vacate(agent, id);
    restore(agent, id);
  }
  agent.write("go", "");
  const Json record = agent.await_end(id);
  EXPECT_EQ(record["exit_code"], 0);
  EXPECT_EQ(agent.read("bridle-1.out"), "");
  EXPECT_EQ(record["restarts"], 3);
  EXPECT_GT(size_of(agent, "result"), 0);
  EXPECT_TRUE(agent.read("result") == agent.read("plain/result"));
  EXPECT_EQ(agent.json({"checkpoints", "ls"}), Json::array());
}

const std::string kUntilGo = "; while [ ! -e go ]; do :; done";

TEST(Checkpoint, XzInAPipelineGivesTheSameBytes) {
  const Agent agent;
  output_of(agent.shell(fmt::format("seq {} >input", in_vm() ? 120000 : 400000)));
  expect_same_after_three_restores(agent, "xz -4 <input | cat >result" + kUntilGo);
}

TEST(Checkpoint, AParallelBuildGivesTheSameBytes) {
  const Agent agent;
  agent.write("input.c", "#include <stdio.h>\n#include <stdlib.h>\nint NAME(void) { return puts(\"x\"); }\n");
  agent.write("input.mk", fmt::format("result: $(patsubst %,f%.o,$(shell seq {}))\n\tcat $^ >$@\n%.o:\n\tcc "
                                      "-DNAME=$* -O2 -c input.c -o $@\n",
                                      in_vm() ? 6 : 60));
  expect_same_after_three_restores(agent, "make -s -j2 -f input.mk" + kUntilGo);
}

TEST(Checkpoint, PythonWithSocketsAndSharedMemoryGivesTheSameBytes) {
  const Agent agent;
  agent.write("input.py", R"(
import hashlib, mmap, os, socket
server = socket.create_server(("127.0.0.1", 0))
near = socket.create_connection(server.getsockname())
far = server.accept()[0]
left, right = socket.socketpair()
shared = mmap.mmap(-1, 32)
def step(value):
    near.sendall(value); left.sendall(far.recv(32)); shared[:] = right.recv(32)
    return hashlib.sha256(shared).digest()
value = bytes(32)
with open("result", "w") as result:
    for _ in range(2000):
        value = step(value)
        print(value.hex(), file=result)
    while not os.path.exists("go"):
        assert step(value) == hashlib.sha256(value).digest()
    print(step(value).hex(), file=result)
)");
  expect_same_after_three_restores(agent, "python3 input.py");
}

TEST(Checkpoint, ThreadsAndADaemonGiveTheSameBytes) {
  const Agent agent;
  agent.write("input", "");
  expect_same_after_three_restores(
      agent,
      fmt::format("payload daemon await go say last >daemon; payload threads 4 share 4 count {} 0 >result{}; "
                  "until [ -s daemon ]; do :; done; cat daemon >>result",
                  in_vm() ? 300 : 4000, kUntilGo));
}

// As the dynamic loader has each library, whenever a program starts.
TEST(Checkpoint, AProgramThatIsOpenForReadingKeepsItsPosition) {
  const Agent agent;
  const std::string id = agent.detach(
      {"--checkpoint", "criu", "sh", "-c", "exec </bin/sh; payload mark pid await go; cmp - /bin/sh"},
      saver());
  agent.await_pid("pid");
  vacate(agent, id);
  restore(agent, id);
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(id)["exit_code"], 0) << agent.read("bridle-1.out");
}

TEST(Checkpoint, AProgramMayBeInstalledAgainButNotAsAnotherBuild) {
  const Agent agent;
  output_of(agent.shell("cp ../bin/payload mine", saver()));
  const std::string id = agent.detach({"--checkpoint", "criu", "./mine", "mark", "pid", "hold"}, saver());
  agent.await_pid("pid");
  vacate(agent, id);
  // The last bytes of an ELF file's identification are padding.
  output_of(agent.shell("printf x | dd of=mine bs=1 seek=15 conv=notrunc status=none"));
  EXPECT_THAT(agent.bridle({"restore", id}, saver()), IsRefusedFor(agent.path("mine")));
  output_of(agent.shell("rm mine; cp ../bin/payload mine", saver()));
  restore(agent, id);
}

// Left to CRIU, the job would be held for ten seconds in most dumps, and more than half of the requests would
// fail.
TEST(Checkpoint, AJobThatIsMostlyInAVforkIsSaved) {
  const Agent agent;
  const std::string id =
      agent.detach({"--checkpoint", "criu", "payload", "mark", "pid", "vforks", "0.2"}, saver());
  agent.await_pid("pid");
  for (int round = 0; round < 3; ++round) {
    must_do(agent, {"checkpoint", id});
  }
  EXPECT_EQ(agent.control(id, "main/cgroup.freeze"), "0");
  vacate(agent, id);
  restore(agent, id);
}

TEST(Checkpoint, OutputSinceTheImageIsRolledBackAndKept) {
  const Agent agent;
  const std::string id = counting_job(agent);
  must_do(agent, {"checkpoint", id}, saver());
  await_growth(agent, "out");
  must_do(agent, {"signal", "KILL", id});
  EXPECT_EQ(agent.await_end(id)["signal"], SIGKILL);
  EXPECT_THAT(agent.bridle({"restore", id}, saver()).err, HasSubstr("out.after-checkpoint-1"));
  await_growth(agent, "out");
  vacate(agent, id);
  EXPECT_TRUE(is_unbroken_count(agent, agent.read("out")));
  EXPECT_GT(size_of(agent, "out.after-checkpoint-1"), 0);
}

TEST(Checkpoint, AFileThatCannotBeRolledBackStopsTheRestore) {
  const Agent agent;
  const std::string id = counting_job(agent);
  vacate(agent, id);
  const std::string whole = agent.read("out");
  output_of(agent.shell(": >out"));
  EXPECT_THAT(agent.bridle({"restore", id}, saver()), IsRefusedFor(agent.path("out")));
  EXPECT_EQ(state_of(agent, id), "checkpointed");
  agent.write("out", whole);
  restore(agent, id);
}

TEST(Checkpoint, ThreeRoundsStayLimitedAndTrackedWhoeverHasTheOldPids) {
  Agent agent;
  const std::string id = agent.detach({"--checkpoint", "criu", "--mem", "60M", "payload", "touch", "20",
                                       "mark", "pid", "spin", "0.3", "await", "go", "touch", "100"},
                                      saver());
  ASSERT_TRUE(eventually([&] { return agent.record(id)["cpu_seconds"] > 0.3; }));
  // The host may give its number to any process.
  EXPECT_NE(agent.await_pid("pid"), agent.record(id)["pid"]);
  for (int round = 0; round < 3; ++round) {
    vacate(agent, id);
    EXPECT_EQ(agent.bridle({"wait", id}).status, 159);
    agent.restart();
    EXPECT_EQ(agent.json({"ls"}).at(0)["state"], "checkpointed");
    restore(agent, id);
    EXPECT_GT(agent.record(id)["cpu_seconds"], 0.3);
    EXPECT_GT(agent.record(id)["memory_bytes"], 19 << 20);
  }
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(id)["reason"], "memory");
}

TEST(Checkpoint, AWallTimeShorterThanTheStartEndsTheJobAndDoesNotRefuseIt) {
  const Agent agent;
  const Outcome outcome =
      agent.bridle({"run", "--checkpoint", "criu", "--wall-time", "1ms", "payload", "hold"}, saver());
  EXPECT_EQ(outcome.status, 124) << outcome.err;
  EXPECT_EQ(agent.last_record()["reason"], "wall-time");
}

TEST(Checkpoint, SeveralJobsAreRestoredAtOnce) {
  const Agent agent;
  Args ids;
  for (const char* name : {"one", "two", "three"}) {
    ids.push_back(agent.detach({"--checkpoint", "criu", "payload", "mark", name, "hold"}, saver()));
    agent.await_pid(name);
    vacate(agent, ids.back());
  }
  const Outcome outcome =
      agent.shell(fmt::format("echo {} | xargs -n1 -P3 bridle restore", fmt::join(ids, " ")), saver());
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  for (const std::string& id : ids) {
    EXPECT_EQ(state_of(agent, id), "running");
  }
}

TEST(Checkpoint, AForegroundJobGoesOnInAnotherTerminalOrAFile) {
  const Agent agent;
  const Args command{
      "bridle", "run", "--resume", "my work", "--vacate-on",
      "USR1",   "--",  "sh",       "-c",      "while read line; do echo got $line; done; exit 7"};
  RunOptions options = saver();
  options.keep_input_open = true;
  for (const std::string word : {"one", "two"}) {
    Process run = agent.background(command, options);
    run.send(word + "\n");
    run.await_output("got " + word);
    EXPECT_THAT(agent.run(command, saver()), IsRefusedFor("in use by job 1"));
    run.signal(SIGUSR1);
    EXPECT_EQ(run.wait().status, 159);
    options.terminal = true;
  }
  restore(agent, "1");
  EXPECT_EQ(agent.await_end("1")["exit_code"], 7);
}

TEST(Checkpoint, ATimeLimitVacatesAndEachRestoreGrantsItAgainWithinTheCeiling) {
  const Agent agent({.settings = fmt::format("[[limits]]\ncpu_time = '{}s'", in_vm() ? 9 : 1.2)});
  const Args command{"run",        "--cpu-time", in_vm() ? "5s" : "700ms",
                     "--on-limit", "checkpoint", "--resume",
                     "key",        "payload",    "spin",
                     "300"};
  const Outcome first = agent.bridle(command, saver());
  EXPECT_EQ(first.status, 159);
  EXPECT_THAT(first.err, HasSubstr("--resume key continues it"));
  EXPECT_EQ(agent.bridle(command, saver()).status, 159);
  EXPECT_THAT(agent.bridle(command, saver()), IsRefusedFor("all of the site's ceiling"));
  must_do(agent, {"checkpoints", "rm", "key"}, saver());
  EXPECT_EQ(agent.record("1")["reason"], "cancelled");
}

TEST(Checkpoint, APreemptedOrDrainedJobComesBackByItself) {
  Agent agent({.settings = "[node]\ncpus = 1"});
  const std::string id = counting_job(agent, {"--class", "standby"});
  const std::string urgent = idle_job(agent);
  ASSERT_TRUE(comes_to(agent, urgent, "running"));
  EXPECT_EQ(state_of(agent, id), "checkpointed");
  agent.restart();
  must_do(agent, {"kill", urgent});
  ASSERT_TRUE(comes_to(agent, id, "running"));
  must_do(agent, {"drain", "--in", "0"});
  ASSERT_TRUE(comes_to(agent, id, "checkpointed"));
  must_do(agent, {"undrain"});
  await_growth(agent, "out");
  vacate(agent, id);
  EXPECT_TRUE(is_unbroken_count(agent, agent.read("out")));
}

TEST_F(OutsideTheVm, ACpuOffenderIsVacatedUntilTheLoadHasFallen) {
  Agent agent({.settings = "[cpu_offender]\ncontrol = '0:0:0.2'\naction = 'checkpoint'"});
  // More threads than whatever else the host runs, and too little CPU time to be in its way.
  const std::string id =
      agent.detach({"--checkpoint", "criu", "--cpus", "0.2", "payload", "threads", "24", "spin", "300"});
  ASSERT_TRUE(comes_to(agent, id, "checkpointed"));
  EXPECT_THAT(agent.bridle({"why", id}).out, HasSubstr("when the load has fallen"));
  agent.reload("[cpu_offender]\ncontrol = '10000:1:0.2'");
  EXPECT_TRUE(comes_to(agent, id, "running"));
}

TEST(Checkpoint, PeriodicImagesReplaceOneAnotherAndASuspendedJobStaysSo) {
  const Agent agent;
  const std::string id =
      agent.detach({"--checkpoint-every", "300ms", "payload", "touch", "40", "hold"}, saver());
  ASSERT_TRUE(eventually([&] { return agent.record(id)["checkpoint"]["generation"] >= 2; }));
  must_do(agent, {"suspend", id}, saver());
  must_do(agent, {"checkpoint", id});
  EXPECT_TRUE(eventually([&] { return kernel_froze(agent, id); }));
  EXPECT_EQ(output_of(agent.shell("ls -d ../state/checkpoints/bridle-*/*/*/ | wc -l")), "1");
  if (in_vm()) {
    EXPECT_EQ(events_with_action(agent.record(id), "checkpoint").at(1)["evidence"]["pre_dumps"], 1);
  }
  must_do(agent, {"kill", id});
  restore(agent, id);
}

TEST(Checkpoint, AProgramMaySaveItself) {
  const Agent agent;
  agent.write("saver.py", R"(
import ctypes, os, signal, sys
def save(number, _):
    open("saved", "a").write("x")
    if number == signal.SIGTSTP:
        sys.exit(159)
    ctypes.CDLL(sys.argv[1]).bridle_checkpoint_done()
signal.signal(signal.SIGUSR2, save); signal.signal(signal.SIGTSTP, save)
print("run", os.environ["BRIDLE_RESTARTS"], flush=True)
while os.environ["BRIDLE_RESTARTS"] == "0":
    signal.pause()
)");
  const std::string id =
      agent.detach({"--checkpoint", "signal", "--grace", "2m", "--output", "out", "sh", "-c",
                    "python3 saver.py $0; exit $?", build_directory() / "lib/libbridle.so"});
  ASSERT_TRUE(eventually([&] { return size_of(agent, "out") > 0; }));
  must_do(agent, {"checkpoint", id});
  ASSERT_TRUE(eventually([&] { return agent.record(id)["checkpoint"]["generation"] == 1; }));
  must_do(agent, {"checkpoint", "--vacate", id});
  EXPECT_EQ(agent.read("saved"), "xx");
  must_do(agent, {"restore", id});
  EXPECT_EQ(agent.await_end(id)["exit_code"], 0);
  EXPECT_EQ(agent.read("out"), "run 0\nrun 1\n");

  const std::string deaf = idle_job(agent, {"--checkpoint", "signal"});
  EXPECT_THAT(agent.bridle({"checkpoint", "--vacate", deaf}),
              IsRefusedFor("none of its processes handles SIGTSTP"));
}

TEST(Checkpoint, AJobAsksForItsOwnAndKeepsItsExitStatusWithoutBpf) {
  const Agent agent({.settings = "[sampler]\nbpf = false"});
  const std::string id = agent.detach({"--checkpoint", "criu", "sh", "-c",
                                       "bridle checkpoint --vacate $BRIDLE_JOB_ID; payload await go exit 3"},
                                      saver());
  EXPECT_EQ(agent.bridle({"wait", id}).status, 159);
  restore(agent, id);
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(id)["exit_code"], 3);
}

}  // namespace
}  // namespace bridle::test
