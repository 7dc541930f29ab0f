// What a save leaves alone, what it refuses, and what happens when it fails.
#include "tests/host/checkpoint_fixture.h"
#include "tests/host/troubles.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

TEST(Saving, LeavesSleepsAndPollsUndisturbed) {
  const Agent agent;
  agent.write("naps.c", R"(
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}
static void* nap(void* kind) {
  const double began = now();
  const int result = kind == (void*)0 ? sleep(3) : kind == (void*)1 ? usleep(3000000) : poll(NULL, 0, 3000);
  printf("%d %d\n", result, now() - began >= 3);
  return NULL;
}
int main(void) {
  pthread_t threads[3];
  for (long kind = 0; kind < 3; ++kind) pthread_create(&threads[kind], NULL, nap, (void*)kind);
  for (long kind = 0; kind < 3; ++kind) pthread_join(threads[kind], NULL);
}
)");
  output_of(agent.shell("cc -pthread -o naps naps.c; touch log"));
  const std::string id = agent.detach({"--checkpoint-every", "300ms", "-o", "out", "sh", "-c",
                                       "tail -f log | cat & ./naps; payload await end; kill $!"},
                                      saver());
  ASSERT_TRUE(eventually([&] { return size_of(agent, "out") > 0; }));
  must_do(agent, {"suspend", id});
  vacate(agent, id);
  must_do(agent, {"restore", id});
  output_of(agent.shell("echo followed >>log"));
  EXPECT_TRUE(eventually([&] { return agent.read("out") == "0 1\n0 1\n0 1\nfollowed\n"; }))
      << agent.read("out");
}

TEST(Saving, KeepsDeletedFilesAndWhatElseTheKernelHolds) {
  const Agent agent;
  const std::string id = agent.detach({"--checkpoint", "criu", "-o", "out", "python3", "-Sc", R"(
import ctypes, mmap, os, select, time
libc = ctypes.CDLL(None)
os.mkdir("gone")
deleted = os.open("gone/file", os.O_RDWR | os.O_CREAT)
os.write(deleted, b"kept")
mapped = mmap.mmap(deleted, 4)
os.link("gone/file", "gone/other")
os.unlink("gone/file")
os.unlink("gone/other")
os.rmdir("gone")
renamed = os.open("first", os.O_RDWR | os.O_CREAT)
os.link("first", "second")
os.unlink("first")
counter, memory, poller = os.eventfd(5), os.memfd_create("m"), select.epoll()
os.write(memory, b"memory")
poller.register(counter, select.EPOLLIN)
others = libc.timerfd_create(1, 0), libc.signalfd(-1, bytes(128), 0), libc.inotify_init()
print("ready", flush=True)
while not os.path.exists("go"): time.sleep(0.01)
os.write(renamed, b"named")
print(mapped[:], open("second").read(), os.pread(memory, 9, 0), len(poller.poll(0)), os.eventfd_read(counter), sorted(os.listdir()))
)"},
                                      saver());
  ASSERT_TRUE(eventually([&] { return size_of(agent, "out") > 0; }));
  for (int round = 0; round < 2; ++round) {
    vacate(agent, id);
    restore(agent, id);
  }
  agent.write("go", "");
  agent.await_end(id);
  EXPECT_EQ(agent.read("out"), "ready\nb'kept' named b'memory' 1 5 ['go', 'out', 'second']\n");
}

// Each key is what a Python program does before it is saved.
TEST(Saving, RestoresWhatItDoesNotRefuse) {
  const std::map<std::string, std::string> printed{
      {"os.mkdir('d'); s = socket.socket(1); s.bind(os.getcwd() + '/d/s'); s.listen()",
       "s.getsockname()[-3:] == 'd/s'"},
      {"s = socket.socket(2, 2); s.bind(('127.0.0.1', 0))",
       "s.sendto(b'x', s.getsockname()) == len(s.recv(9))"},
      {"m, s = os.openpty(); os.write(m, b'x\\n')", "os.read(s, 9) == b'x\\n'"},
      {"os.mkfifo('f'); f = os.open('f', os.O_RDWR); os.write(f, b'x')", "os.read(f, 9) == b'x'"},
      {"c = ctypes.c_ulong(); libc.syscall(206, 8, ctypes.byref(c))", "libc.syscall(207, c) == 0"},
      {"s = libc.semget(77, 1, 0o1600)", "libc.semget(77, 1, 0) == s"}};
  const std::map<std::string, std::string> refused{
      {"libc.mq_open(b'/q', os.O_RDWR | os.O_CREAT, 0o600, None)", "the message queue /q"},
      {"i = libc.inotify_init(); libc.inotify_add_watch(i, b'.', 0x100)", "inotify"}};
  const Agent agent;
  const auto start = [&](const std::string& before, const std::string& after) {
    output_of(agent.shell("rm -f go out"));
    std::string id = agent.detach({"--checkpoint", "criu", "-o", "out", "python3", "-Sc",
                                   fmt::format(R"(
import ctypes, os, socket
libc = ctypes.CDLL(None)
{}
os.system("payload mark ready await go")
print({}))",
                                               before, after)},
                                  saver());
    agent.await_pid("ready");
    return id;
  };
  for (const auto& [before, after] : printed) {
    const std::string id = start(before, after);
    vacate(agent, id);
    output_of(agent.shell("rm -rf d f"));
    restore(agent, id);
    agent.write("go", "");
    agent.await_end(id);
    EXPECT_EQ(agent.read("out"), "True\n") << before;
    output_of(agent.shell("rm ready"));
  }
  for (const auto& [before, reason] : refused) {
    const std::string id = start(before, "");
    EXPECT_THAT(agent.bridle({"checkpoint", "--vacate", id}), IsRefusedFor(reason));
    EXPECT_EQ(state_of(agent, id), "running");
    must_do(agent, {"kill", id});
    output_of(agent.shell("rm ready"));
  }
}

TEST(Saving, RefusesAProcessWithMountsOfItsOwn) {
  const Agent agent;
  const std::string id =
      agent.detach({"--checkpoint", "criu", "sh", "-c", "unshare --mount payload mark pid hold; true"});
  agent.await_pid("pid");
  EXPECT_THAT(agent.bridle({"checkpoint", "--vacate", id}), IsRefusedFor("mnt namespace of its own"));
  EXPECT_EQ(state_of(agent, id), "running");
}

TEST(Saving, PutsNoDeletedFileInAnImageThatItsOwnerCouldNotRead) {
  if (!in_vm()) {
    GTEST_SKIP() << "it needs an ordinary user's checkpoint";
  }
  const Agent agent;
  agent.write("secret", "hidden words", 0600);
  const std::string id =
      agent.detach({"--checkpoint-dir", "images", "-o", "out", "python3", "-Sc",
                    "import os, time; os.open('secret', os.O_PATH); print(flush=True); time.sleep(600)"},
                   saver());
  ASSERT_TRUE(eventually([&] { return size_of(agent, "out") > 0; }));
  std::filesystem::remove(agent.path("secret"));
  EXPECT_THAT(agent.bridle({"checkpoint", "--vacate", id}, saver()), IsRefusedFor("secret"));
  EXPECT_EQ(state_of(agent, id), "running");
  EXPECT_EQ(agent.shell("grep -rl 'hidden word[s]' images").out, "");
}

TEST(Saving, LendsTheOwnerNothingOfCriuOrOfRootsFiles) {
  if (!in_vm()) {
    GTEST_SKIP() << "it needs an ordinary user's checkpoint";
  }
  const Agent agent;
  const std::string local = idle_job(agent, {"--checkpoint", "criu"}, saver());
  Process prier =
      agent.background({"sh", "-c", R"(echo looking; until [ -e enough ]; do for pid in $(pgrep -x criu); do
      grep -qsE "^Uid:.0.0.0.$(id -u)$" /proc/$pid/status || continue
      echo seen; kill -0 $pid && echo signalled; ls /proc/$pid/fd && echo entered
    done; done 2>/dev/null)"},
                       saver());
  prier.await_output("looking");
  ASSERT_TRUE(eventually([&] {
    must_do(agent, {"checkpoint", local});
    return prier.out().find("seen") != std::string::npos;
  }));
  agent.write("enough", "");
  EXPECT_THAT(prier.wait().out, testing::Not(testing::ContainsRegex("signalled|entered")));
  EXPECT_EQ(output_of(agent.shell("find ../state/checkpoints/bridle-* -type f ! -user root")), "");

  const std::string shared = idle_job(agent, {"--checkpoint-dir", "images"}, saver());
  vacate(agent, shared);
  output_of(agent.shell("install -m 600 images/*/*/1/pages-2.img roots"));
  output_of(agent.shell("ln -sf $PWD/roots images/*/*/1/pages-2.img", saver()));
  EXPECT_THAT(agent.bridle({"restore", shared}, saver()), IsRefusedFor("Permission denied"));
}

TEST(Saving, GivesEachJobProcessNumbersOfItsOwn) {
  const Agent agent;
  Args ids;
  for (int count = 0; count < 2; ++count) {
    ids.push_back(agent.detach(
        {"--checkpoint", "criu", "sh", "-c", "echo $$ >>pids; payload await go; payload mark pids; true"},
        saver()));
    ASSERT_TRUE(
        eventually([&] { return agent.exists("pids") && split(agent.read("pids")).size() == ids.size(); }));
    vacate(agent, ids.back());
  }
  agent.write("go", "");
  for (const std::string& id : ids) {
    restore(agent, id);
    EXPECT_EQ(agent.await_end(id)["exit_code"], 0);
  }
  EXPECT_EQ(output_of(agent.shell("sort -u pids | wc -l")), "4");
}

TEST(Saving, AKeyIsRefusedToAnotherCommandOrDirectoryOnAnyNode) {
  Agent first;
  Agent second;
  first.write("key", "a key that both nodes have", 0600);
  for (Agent* agent : {&first, &second}) {
    agent->reload(
        fmt::format("[checkpoint]\nkey_file = '{}'\ndir = '{}'", first.path("key"), first.path("images")));
  }
  const RunOptions there{.directory = first.path()};
  const Args run{"run", "--detach", "--resume", "ocean", "sleep"};
  const std::string id = output_of(first.bridle(join(run, {"600"})));
  must_do(first, {"checkpoint", "--vacate", id});
  for (const Agent* agent : {&first, &second}) {
    EXPECT_THAT(agent->bridle(join(run, {"5"}), there),
                IsRefusedFor(fmt::format("`sleep 600` in {}", first.root().string())));
    EXPECT_THAT(agent->bridle(join(run, {"600"}), {.directory = "/"}),
                IsRefusedFor("and this is `sleep 600` in /"));
  }
  must_do(first, join(run, {"600"}));
  first.restart();
  EXPECT_THAT(second.bridle(join(run, {"600"}), there), IsRefusedFor("running elsewhere"));
}

TEST(Saving, DeliversPipedInputThatHasEndedAndRefusesToLoseMore) {
  const Agent agent;
  const Args run{
      "bridle", "run", "--resume", "key", "sh", "-c", "read first; payload mark pid await go; cat"};
  RunOptions caller = saver();
  caller.input = "one\ntwo\n";
  caller.keep_input_open = true;
  Process piped = agent.background(run, caller);
  agent.await_pid("pid");
  EXPECT_THAT(agent.bridle({"checkpoint", "--vacate", "1"}), IsRefusedFor("piped input"));
  piped.close_input();
  ASSERT_TRUE(eventually([&] { return agent.bridle({"checkpoint", "--vacate", "1"}).status == 0; }));
  EXPECT_EQ(piped.wait().status, 159);
  agent.write("go", "");
  caller.keep_input_open = false;
  EXPECT_EQ(agent.run(run, caller).out, "two\n");
}

TEST(Saving, TellsTheOwnerOfTheFirstFailureAndKeepsAJobAtItsLimitUntilItCan) {
  Agent agent;
  const std::string notify = "[notify]\n" + hook_setting(agent, "command", "cat >>notices");
  agent.reload(notify + "[checkpoint]\ncriu = '/bin/false'");
  const std::string id = agent.detach({"--checkpoint-every", "100ms", "--wall-time", "1s", "--on-limit",
                                       "checkpoint", "-o", "out", "payload", "hold"},
                                      saver());
  ASSERT_TRUE(comes_to(agent, id, "suspended"));
  EXPECT_TRUE(kernel_froze(agent, id));
  EXPECT_THAT(agent.bridle({"why", id}).out, HasSubstr("tried again"));
  EXPECT_EQ(output_of(agent.shell("grep -c 'could not be checkpointed' out notices")), "out:1\nnotices:1");
  agent.reload(notify);
  EXPECT_TRUE(comes_to(agent, id, "checkpointed"));
}

TEST(Saving, OneUsersImagesLeaveRoomForAnothers) {
  Agent agent({.start = false});
  mount_small_disk(agent.state(), 100);
  agent.start();
  const Args job{"--checkpoint", "criu", "payload", "touch", "15", "mark", "pids", "hold"};
  Outcome last;
  size_t saved = 0;
  for (; last.status == 0 && saved < 6; ++saved) {
    const std::string id = agent.detach(job, saver());
    ASSERT_TRUE(eventually([&] { return agent.exists("pids") && split(agent.read("pids")).size() > saved; }));
    last = agent.bridle({"checkpoint", "--vacate", id});
  }
  EXPECT_GE(saved, 3);
  EXPECT_THAT(last, IsRefusedFor("for everyone else"));
  EXPECT_GT(std::filesystem::space(agent.state()).available, 40 << 20);
}

}  // namespace
}  // namespace bridle::test
