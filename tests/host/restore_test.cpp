// What a job keeps when it is vacated or requeued, and comes back.
#include "common/util/files.h"
#include "tests/host/checkpoint_fixture.h"
#include "tests/host/library_fixture.h"
#include "tests/support/checked.h"

namespace bridle::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST_F(OutsideTheVm, ASaveAndARestoreFillABarOnATerminal) {
  Agent agent;
  stall_criu_after_its_work(agent);
  const std::string id =
      agent.detach({"--checkpoint", "criu", "payload", "touch", "100", "mark", "pid", "hold"});
  agent.await_pid("pid");
  const auto expect_bar = [&](const Args& command, std::string_view stage) {
    Process shown = agent.background(command, {.terminal = true});
    shown.await_output(fmt::format("{:<10} [{}", stage, std::string(25, '#')));
    agent.write("go", "");
    EXPECT_EQ(shown.wait().status, 0);
  };
  expect_bar({"bridle", "checkpoint", "--vacate", id}, "syncing");
  expect_bar({"bridle", "restore", id}, "restoring");
}

TEST(Restore, FitsAJobThatFillsItsLimitsAndLeavesThemAsTheyWere) {
  const Agent agent;
  const std::string id = agent.detach({"--checkpoint", "criu", "--pids", "2", "--mem", "22M", "payload",
                                       "touch", "20", "mark", "full", "hold"},
                                      saver());
  const auto limits = [&] {
    const auto memory = agent.control(id, "memory.max");
    return Args{agent.control(id, "pids.max").value(),
                memory ? *memory : agent.control(id, "memory.limit_in_bytes").value()};
  };
  agent.await_pid("full");
  EXPECT_THAT(limits(), ElementsAre("2", "23068672"));
  vacate(agent, id);
  restore(agent, id);
  EXPECT_THAT(limits(), ElementsAre("2", "23068672"));
  EXPECT_EQ(state_of(agent, id), "running");
}

TEST(Restore, UnderTooSmallALimitNamesItAndKeepsTheImage) {
  const Agent agent;
  const auto resume = [&](const std::string& memory) {
    return agent.bridle({"run", "--detach", "--resume", "big", "--mem", memory, "payload", "touch", "100",
                         "mark", "full", "hold"},
                        saver());
  };
  const std::string id = output_of(resume("200M"));
  agent.await_pid("full");
  vacate(agent, id);
  EXPECT_THAT(resume("10M").err, HasSubstr("it does not fit in --mem 10M"));
  // This would do with the room that CRIU is given.
  output_of(resume("80M"));
  EXPECT_EQ(agent.await_end(id)["reason"], "memory");
  EXPECT_EQ(output_of(resume("200M")), id);
  EXPECT_EQ(state_of(agent, id), "running");
}

TEST(Restore, AKeyDoesNotWidenTheLimitsOfAFirstRun) {
  const Agent agent;
  const std::string id = idle_job(agent, {"--resume", "new", "--pids", "5"}, saver());
  EXPECT_EQ(agent.control(id, "pids.max"), "5");
}

TEST(Restore, SaysThatAJobGoesOnWritingToItsOldFile) {
  const Agent agent;
  const std::string id = counting_job(agent, {"--resume", "count"});
  vacate(agent, id);
  const Outcome resumed = agent.bridle(
      {"run", "--detach", "--resume", "count", "--output", "other", "payload", "count", "50000", "0.01"},
      saver());
  EXPECT_THAT(resumed.err, HasSubstr("it goes on writing to " + agent.path("out")));
  EXPECT_EQ(agent.record(id)["output"], agent.path("out"));
  await_growth(agent, "out");
}

TEST(Restore, KeepsAWarningsDescriptorQuietUntilItIsDueAndReadableAfterwards) {
  const Agent agent;
  output_of(agent.shell("mkfifo questions", saver()));
  std::filesystem::copy_file(build_directory() / "tests/bin/caller", agent.root() / "bin/caller");
  const std::string id = agent.detach({"--checkpoint", "criu", "--wall-time", "1h", "--output", "answers",
                                       "sh", "-c", "exec caller <>questions"},
                                      saver());
  size_t asked = 0;
  const auto ask = [&](const std::string& question) {
    output_of(agent.shell(fmt::format("echo {} >questions", question), saver()));
    const std::string ending = fmt::format("\"answer\":{}}}\n", ++asked);
    EXPECT_TRUE(eventually([&] { return agent.read("answers").ends_with(ending); })) << question;
    const std::string answers = agent.read("answers");
    return Json::parse(answers.substr(answers.rfind('{')));
  };
  const std::string descriptor = ask("warn_descriptor 600")["result"].dump();
  vacate(agent, id);
  restore(agent, id);
  EXPECT_EQ(ask("poll " + descriptor)["events"], 0);

  must_do(agent, {"set", id, "--wall-time", "10m"});
  ASSERT_EQ(warned(agent, id, 1).size(), 1);
  vacate(agent, id);
  restore(agent, id);
  EXPECT_EQ(ask("read_cause " + descriptor)["cause"], "time");
  EXPECT_EQ(ask("poll " + descriptor)["events"], 0);
}

TEST(Restore, NoWarningGoesToAFileThatHasTakenItsDescriptorsPlace) {
  const Agent agent;
  agent.write("swap.py", R"(
import ctypes, os, sys, time
warning = ctypes.CDLL(sys.argv[1]).bridle_warn_descriptor(ctypes.c_double(600), 0)
os.dup2(os.open("theirs", os.O_RDONLY | os.O_NONBLOCK), warning)
print(warning, file=open("descriptor", "w"), flush=True)
time.sleep(600)
)");
  output_of(agent.shell("mkfifo -m 644 theirs"));
  const std::string id = agent.detach({"--checkpoint", "criu", "--wall-time", "1h", "python3", "-S",
                                       "swap.py", build_directory() / "lib/libbridle.so"});
  ASSERT_GT(agent.await_pid("descriptor"), 0);
  must_do(agent, {"checkpoint", "--vacate", id});
  must_do(agent, {"restore", id});
  const Fd reader = checked(open_file(agent.path("theirs"), O_RDONLY | O_NONBLOCK));
  must_do(agent, {"set", id, "--wall-time", "10m"});
  ASSERT_EQ(warned(agent, id, 1).size(), 1);
  EXPECT_THAT(events_with_action(agent.record(id), "warn").at(0)["message"].dump(),
              HasSubstr("could not be warned"));
  EXPECT_EQ(read_all(reader.get()).value_or(""), "");
}

TEST(Restore, NoProcessIsAdoptedThatAnImageWouldLeaveOut) {
  const Agent agent;
  const std::string id = idle_job(agent, {"--checkpoint", "criu"}, saver());
  const Process outsider = agent.background({"payload", "mark", "pid", "hold"}, saver());
  const Outcome outcome =
      agent.bridle({"adopt", std::to_string(agent.await_pid("pid")), "--into", id}, saver());
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("a vacate would kill it"));
}

TEST(Restore, OnlyAnOperatorsLiftsAnOperatorsSuspension) {
  const Agent agent;
  const RunOptions owner = by_user(kOwner);
  const std::string id =
      agent.detach({"--checkpoint", "signal", "--resume", "key", "--grace", "1m", "sh", "-c",
                    "trap 'exit 159' TSTP; echo $$ >pid; while :; do sleep 0.05; done"},
                   owner);
  agent.await_pid("pid");
  must_do(agent, {"suspend", id});
  must_do(agent, {"checkpoint", "--vacate", id}, owner);
  for (const Args& args :
       {Args{"restore", id}, Args{"run", "--checkpoint", "signal", "--resume", "key", "true"}}) {
    EXPECT_THAT(agent.bridle(args, owner).err, HasSubstr("only an operator may restore it"));
  }
  must_do(agent, {"restore", id});
  EXPECT_THAT(suspend_reasons_of(agent, id), IsEmpty());
}

TEST(Restore, AllThatADrainStoppedComeBackAsTheyWereOnANodeThatMayBeOverfilled) {
  const Agent agent({.settings = "[node]\ncpus = 1\n"});
  const std::string saved = idle_job(agent, {"--checkpoint", "criu"}, saver());
  const std::string requeued = idle_job(agent, {"--on-preempt", "requeue"}, by_user(kOwner));
  const std::string suspended = idle_job(agent, {"--on-preempt", "requeue"}, by_user(kOwner));
  must_do(agent, {"suspend", suspended});
  must_do(agent, {"drain", "--in", "0"});
  ASSERT_TRUE(comes_to(agent, saved, "checkpointed") && comes_to(agent, requeued, "queued") &&
              comes_to(agent, suspended, "queued"));
  must_do(agent, {"undrain"});
  EXPECT_TRUE(comes_to(agent, saved, "running") && comes_to(agent, requeued, "running"));
  ASSERT_TRUE(comes_to(agent, suspended, "suspended"));
  EXPECT_THAT(suspend_reasons_of(agent, suspended), ElementsAre("operator"));
  must_do(agent, {"resume", suspended});
  EXPECT_EQ(state_of(agent, suspended), "running");
}

}  // namespace
}  // namespace bridle::test
