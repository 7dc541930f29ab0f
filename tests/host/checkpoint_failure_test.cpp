// What goes wrong with checkpoints, by accident and on purpose.
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <random>
#include <thread>

#include "common/util/files.h"
#include "common/util/units.h"
#include "tests/host/checkpoint_fixture.h"
#include "tests/support/checked.h"
#include "tests/support/leftovers.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

Json checkpoint_check(const Agent& agent) {
  const Json checks = agent.json({"doctor"}, saver())["checks"];
  return *std::find_if(checks.begin(), checks.end(),
                       [](const Json& check) { return check["name"] == "checkpoint"; });
}

TEST(CheckpointFailure, ABrokenCriuIsNamedAndTheJobAndItsImageStand) {
  Agent agent;
  EXPECT_EQ(checkpoint_check(agent)["ok"], true) << checkpoint_check(agent);
  const std::string id = counting_job(agent);
  must_do(agent, {"checkpoint", id});
  agent.reload("[checkpoint]\ncriu = '/bin/false'");
  EXPECT_EQ(checkpoint_check(agent)["ok"], false);
  EXPECT_THAT(agent.bridle({"checkpoint", "--vacate", id}), IsRefusedFor("does not work on this host"));
  await_growth(agent, "out");
  agent.reload("");
  const std::string late = agent.detach(
      {"--wall-time", "1h", "--on-limit", "checkpoint", "python3", "-Sc",
       "import os, time; os.pidfd_open(os.getpid()); print(2, file=open('pid', 'w')); time.sleep(600)"});
  agent.await_pid("pid");
  must_do(agent, {"set", "--wall-time", "1s", late});
  const Outcome unsaved = agent.bridle({"wait", late});
  EXPECT_EQ(unsaved.status, 124) << unsaved.err;
  must_do(agent, {"kill", id});
  restore(agent, id);
}

TEST(CheckpointFailure, TheProcessAndTheSocketInTheWayAreNamed) {
  const Agent agent;
  const std::string other = idle_job(agent, {}, saver());
  const std::string script =
      "import os, socket, time; s = socket.socket(socket.AF_UNIX); s.connect(os.environ['BRIDLE_SOCKET']); "
      "print(2, file=open('pid', 'w')); time.sleep(600)";
  const std::string id = agent.detach({"--checkpoint", "criu", "python3", "-c", script}, saver());
  agent.await_pid("pid");
  const Outcome refused = agent.bridle({"checkpoint", id});
  EXPECT_THAT(refused, IsRefusedFor("python3 (pid"));
  EXPECT_THAT(refused, IsRefusedFor("agent.sock"));
  EXPECT_EQ(state_of(agent, id), "running");
  EXPECT_THAT(agent.bridle({"checkpoint", other}), IsRefusedFor("not started with --checkpoint"));
  EXPECT_THAT(agent.bridle({"checkpoint", id}, by_user(kStranger)), IsRefusedFor("only the job's owner"));
}

TEST(CheckpointFailure, AFullDiskLeavesThePreviousImage) {
  const Agent agent;
  output_of(agent.shell("mkdir images; mount -t tmpfs -o size=24M,mode=777 tmpfs images"));
  const std::string id = counting_job(agent, {"--checkpoint-dir", "images"});
  must_do(agent, {"checkpoint", id});
  agent.shell("cat /dev/zero >images/filler");
  EXPECT_THAT(agent.bridle({"checkpoint", "--vacate", id}), IsRefusedFor("no space"));
  await_growth(agent, "out");
  must_do(agent, {"kill", id});
  restore(agent, id);
}

TEST(CheckpointFailure, AnAlteredTruncatedOrForeignImageIsRefused) {
  const Agent agent;
  const Args options{"--checkpoint-dir", agent.path("images"), "--resume", "key"};
  const std::string id = counting_job(agent, options);
  vacate(agent, id);
  output_of(agent.shell("cp -a images whole"));
  const auto after = [&](const std::string& change) {
    output_of(agent.shell("cd images/*/*/1; pages=$(ls -S pages-* | head -n 1); " + change));
    Outcome outcome = agent.bridle({"restore", id}, saver());
    output_of(agent.shell("cp -a whole/* images"));
    return outcome;
  };
  EXPECT_THAT(after("echo altered | dd of=$pages conv=notrunc status=none"),
              IsRefusedFor("has been altered"));
  EXPECT_THAT(after("truncate -s -1 $pages"), IsRefusedFor("cut short"));
  EXPECT_THAT(after("echo >>manifest"), IsRefusedFor("manifest has been altered"));

  const Agent foreign;
  EXPECT_THAT(foreign.bridle(join(join({"run"}, options), {"true"}), saver()), IsRefusedFor("another key"));
  output_of(agent.shell("cd images/*; cp -a key-key key-other"));
  EXPECT_THAT(agent.bridle({"run", "--checkpoint-dir", "images", "--resume", "other", "true"}, saver()),
              IsRefusedFor("made for another job"));
  restore(agent, id);
}

TEST(CheckpointFailure, ALinkToRootsFileGainsItsOwnerNothing) {
  if (!in_vm()) {
    GTEST_SKIP() << "it needs an ordinary user's checkpoint";
  }
  const Agent agent;
  output_of(agent.shell("echo public >data", saver()));
  const std::string id = agent.detach(
      {"--checkpoint", "criu", "sh", "-c", "exec 3<data; payload mark pid await go; cat <&3"}, saver());
  agent.await_pid("pid");
  vacate(agent, id);
  agent.write("secret", "secret\n", 0600);
  output_of(agent.shell("touch -r data secret"));
  agent.write("go", "");
  output_of(agent.shell("rm data; ln -s secret data", saver()));
  EXPECT_THAT(agent.bridle({"restore", id}, saver()), IsRefusedFor(agent.path("data")));
  EXPECT_EQ(agent.read("bridle-1.out"), "");
}

// Those of the agent's errands, and of its job while it is being restored, that have that name.
void kill_named(const Agent& agent, std::string_view name) {
  for (const std::string& cgroup : agent.cgroups()) {
    const std::string members = read_file(cgroup + "/cgroup.procs").value_or("");
    for (const auto pid : split(members)) {
      if (trim(read_file(fmt::format("/proc/{}/comm", pid)).value_or("")) == name) {
        kill(to_number<pid_t>(pid).value(), SIGKILL);
      }
    }
  }
}

// With a firewall of its own, in which only this test's CRIU makes tables.
class OwnNetwork {
 public:
  OwnNetwork() {
    checked(unshare(CLONE_NEWNET), "unshare");
    // CRIU tries the kernel's features on it.
    ifreq loopback{.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
    checked(ioctl(Fd(socket(AF_INET, SOCK_DGRAM, 0)).get(), SIOCSIFFLAGS, &loopback), "ioctl");
  }
  OwnNetwork(const OwnNetwork&) = delete;
  OwnNetwork& operator=(const OwnNetwork&) = delete;
  ~OwnNetwork() { setns(former_.get(), CLONE_NEWNET); }

 private:
  Fd former_ = checked(open_file("/proc/thread-self/ns/net", O_RDONLY));
};

std::string firewall_tables(const Agent& agent) { return output_of(agent.run({"nft", "list", "tables"})); }

std::string connected_job(const Agent& agent, const Args& options = {}) {
  output_of(agent.shell("rm -f pid"));
  std::string id = agent.detach(join(options, {"--checkpoint", "criu", "python3", "-Sc", R"(
import socket, time
server = socket.create_server(("127.0.0.1", 0))
near = socket.create_connection(server.getsockname())
far = server.accept()[0]
print(2, file=open("pid", "w"), flush=True)
time.sleep(600)
)"}));
  agent.await_pid("pid");
  return id;
}

TEST_F(OutsideTheVm, RemovingAVacatedJobRemovesItsTableFromTheFirewall) {
  const OwnNetwork network;
  Agent agent;
  for (const Args& place : {Args{}, Args{"--checkpoint-dir", "images"}}) {
    const std::string id = connected_job(agent, place);
    vacate(agent, id);
    EXPECT_THAT(firewall_tables(agent), HasSubstr("CRIU-"));
    agent.restart();
    must_do(agent, {"checkpoints", "rm", id});
    EXPECT_EQ(firewall_tables(agent), "");
  }
}

TEST_F(OutsideTheVm, ACriuThatIsKilledLeavesNoTableInTheFirewall) {
  const OwnNetwork network;
  Agent agent;
  stall_criu_after_its_work(agent);
  for (const bool with_its_parent : {false, true}) {
    Process request = agent.background({"bridle", "checkpoint", connected_job(agent)});
    agent.await_pid("stalled");
    EXPECT_THAT(firewall_tables(agent), HasSubstr("CRIU-"));
    if (with_its_parent) {
      kill_named(agent, "bridle-ckpt");
    }
    kill_named(agent, "criu");
    kill_named(agent, "stall");
    EXPECT_THAT(request.wait(), IsRefusedFor("was not checkpointed"));
    EXPECT_EQ(firewall_tables(agent), "");
    output_of(agent.shell("rm stalled"));
  }
}

TEST(CheckpointFailure, AJobThatHoldsAFileOfTheKernelsIsNotStoppedForAnImage) {
  const Agent agent;
  const RunOptions owner = by_user(kOwner);
  for (const std::string file : {"/proc/kallsyms", "/proc/self/pagemap", "/sys/kernel/uevent_seqnum"}) {
    output_of(agent.shell("rm -f pid"));
    const std::string id =
        agent.detach({"--checkpoint", "criu", "sh", "-c", "exec payload mark pid hold 3<" + file}, owner);
    agent.await_pid("pid");
    EXPECT_THAT(agent.bridle({"checkpoint", "--vacate", id}, owner),
                IsRefusedFor(file.substr(file.rfind('/')) + ", a file of the kernel's"));
    EXPECT_EQ(state_of(agent, id), "running");
  }
}

TEST(CheckpointFailure, OnlyHarmlessFilesOfTheKernelsAreOpenedForARestoredJob) {
  if (!in_vm()) {
    GTEST_SKIP() << "it needs an ordinary user's checkpoint";
  }
  const Agent agent;
  output_of(agent.shell("touch data; chmod 444 data", saver()));
  const std::string id = agent.detach({"--checkpoint", "criu", "sh", "-c",
                                       R"(
    exec 3<data 4</proc/meminfo 5</proc/$$/status 6</proc; payload mark pid await go; head -n1 <&3; head -n1 <&4)"},
                                      saver());
  agent.await_pid("pid");
  vacate(agent, id);
  agent.write("go", "");
  // As if an earlier Bridle had saved it with that file.
  output_of(agent.shell("mount --bind /proc/kallsyms data"));
  EXPECT_THAT(agent.bridle({"restore", id}, saver()), IsRefusedFor("could give it root's rights"));
  output_of(agent.shell("umount data"));
  restore(agent, id);
  agent.await_end(id);
  EXPECT_THAT(agent.read("bridle-1.out"), testing::StartsWith("MemTotal"));
}

TEST(CheckpointFailure, NoUserCanHoldTheLockByWhichRestoresTakeTurns) {
  if (!in_vm()) {
    GTEST_SKIP() << "only the VM is sure to have CRIU 3, whose restores take turns";
  }
  const Agent agent;
  const std::string id = idle_job(agent, {"--checkpoint", "criu"}, saver());
  vacate(agent, id);
  const Process stranger = agent.background(
      {"sh", "-c", "exec 3</proc/self/ns/net; flock 3; payload mark locked hold"}, by_user(kStranger));
  agent.await_pid("locked");
  EXPECT_EQ(agent.bridle({"restore", id}, {.timeout = Seconds(5)}).status, 0);
  EXPECT_THAT(agent.run({"flock", "/run/bridle-restore.lock", "true"}, by_user(kStranger)),
              IsRefusedFor("Permission denied"));
}

// On the host, where `mark` would give the number that it has in the job's namespace.
pid_t await_live_process(const Agent& agent, const std::string& id, std::string_view name, int threads) {
  std::optional<pid_t> pid;
  std::ignore = eventually([&] {
    const Json processes = agent.record(id)["live_processes"];
    for (const Json& process : processes) {
      pid = process["name"] == name && process["threads"] == threads ? process["pid"].get<pid_t>() : pid;
    }
    return pid.has_value();
  });
  return pid.value();
}

TEST_F(OutsideTheVm, AJobWithThreadsEndsThoughItIsKilledAsCriuTakesHold) {
  Agent agent;
  // Its own alarm covers only some of its waits, and would hide this one.
  configure_criu(agent, "timeout 600");
  for (int round = 0; round < 3; ++round) {
    const std::string id =
        agent.detach({"--checkpoint", "criu", "--", "sh", "-c",
                      "payload fork 20 hold & payload name threaded threads 2 spin 60; wait"});
    const pid_t threaded = await_live_process(agent, id, "threaded", 2);
    const pid_t init = await_live_process(agent, id, "bridle-init", 1);
    Process request = agent.background({"bridle", "checkpoint", id});
    // With no pause between looks, since the moment is brief.
    const Instant deadline = instant_now() + std::chrono::seconds(30);
    while (read_file(fmt::format("/proc/{}/status", threaded)).value().find("TracerPid:\t0") !=
               std::string::npos &&
           instant_now() < deadline) {
    }
    kill(init, SIGKILL);
    request.wait();
    EXPECT_EQ(agent.await_end(id)["signal"], SIGKILL);
  }
}

TEST_F(OutsideTheVm, KillingTheAgentOrCriuAtAnyMomentNeitherLosesNorDoublesAJob) {
  const OwnNetwork network;
  Agent agent;
  const std::string id = counting_job(agent);
  const Instant began = instant_now();
  must_do(agent, {"checkpoint", id});
  std::uniform_int_distribution<int64_t> moments(0, (instant_now() - began).count());
  std::mt19937 random(20);
  for (int round = 0; round < 30; ++round) {
    const bool is_running = state_of(agent, id) == "running";
    Process request = agent.background(is_running ? Args{"bridle", "checkpoint", "--vacate", id}
                                                  : Args{"bridle", "restore", id});
    std::this_thread::sleep_for(Duration(moments(random)));
    if (round % 3 == 0) {
      agent.crash();
      agent.start();
    } else {
      kill_named(agent, round % 3 == 1 ? "criu" : "bridle-ckpt");
    }
    request.wait();
  }
  // A job that CRIU has harmed may yet die of it, and so goes back to its image in any case.
  must_do(agent, {"kill", id});
  restore(agent, id);
  await_growth(agent, "out");
  vacate(agent, id);
  EXPECT_TRUE(is_unbroken_count(agent, agent.read("out")));
}

}  // namespace
}  // namespace bridle::test
