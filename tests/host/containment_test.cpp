// What a job keeps of the cgroups that it comes from, and which of them it trusts.

#include <fmt/format.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

#include "common/util/files.h"
#include "tests/host/callers.h"
#include "tests/host/kernel_limits.h"
#include "tests/support/checked.h"
#include "tests/support/leftovers.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// Another manager's cgroup beneath the test's own: on cgroup2, or in the v1 hierarchy that is named.
class ForeignCgroup {
 public:
  explicit ForeignCgroup(const std::string& below = "unit", const std::string& hierarchy = "") {
    const std::string table = checked(read_file("/proc/self/cgroup"));
    const std::string label = ":" + hierarchy + ":";
    const std::string_view own =
        split(std::string_view(table).substr(table.find(label) + label.size()), "\n")[0];
    const std::string mount = hierarchy.empty() && uses_cgroup_v1() ? "unified" : hierarchy;
    top_ = fmt::format("/sys/fs/cgroup/{}{}/foreign-{}", mount, own, getpid());
    path_ = top_ + "/" + below;
    std::filesystem::create_directories(path_);
  }
  ForeignCgroup(const ForeignCgroup&) = delete;
  ForeignCgroup& operator=(const ForeignCgroup&) = delete;
  ~ForeignCgroup() {
    EXPECT_TRUE(eventually([&] {
      return run_command({"find", top_, "-depth", "-type", "d", "-delete"}).status == 0;
    }));
  }

  [[nodiscard]] const std::string& top() const { return top_; }
  [[nodiscard]] const std::string& path() const { return path_; }

  // The command, as an ordinary user who is in this cgroup.
  [[nodiscard]] Args inside(const Args& command) const {
    const std::string user = std::to_string(kOwner);
    return join({"sh", "-c", R"(echo 0 >"$0"/cgroup.procs && exec "$@")", path_, "setpriv", "--reuid", user,
                 "--regid", user, "--clear-groups"},
                command);
  }

  // Attaches a program that refuses every packet, as IPAddressDeny=any does.
  void deny_packets() const {
    attach(BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_EGRESS, {exit_with(0), kExit});
  }

  void deny_dev_full() const {
    constexpr int kMinorOfFull = 7;
    attach(BPF_PROG_TYPE_CGROUP_DEVICE, BPF_CGROUP_DEVICE,
           {{.code = BPF_LDX | BPF_MEM | BPF_W,
             .dst_reg = BPF_REG_2,
             .src_reg = BPF_REG_1,
             .off = offsetof(bpf_cgroup_dev_ctx, minor)},
            exit_with(1),
            {.code = BPF_JMP | BPF_JNE | BPF_K, .dst_reg = BPF_REG_2, .off = 1, .imm = kMinorOfFull},
            exit_with(0),
            kExit});
  }

 private:
  static constexpr bpf_insn kExit{.code = BPF_JMP | BPF_EXIT};
  static bpf_insn exit_with(int verdict) { return {.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = verdict}; }

  void attach(bpf_prog_type kind, bpf_attach_type hook, const std::vector<bpf_insn>& text) const {
    bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.prog_type = kind;
    request.insn_cnt = static_cast<uint32_t>(text.size());
    request.insns = reinterpret_cast<uintptr_t>(text.data());
    request.license = reinterpret_cast<uintptr_t>("");
    const Fd program(checked(static_cast<int>(syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof(request))),
                             "BPF_PROG_LOAD"));
    const Fd cgroup = checked(open_file(path_, O_RDONLY | O_DIRECTORY));
    memset(&request, 0, sizeof(request));
    request.target_fd = cgroup.get();
    request.attach_bpf_fd = program.get();
    request.attach_type = hook;
    request.attach_flags = BPF_F_ALLOW_MULTI;
    checked(static_cast<int>(syscall(SYS_bpf, BPF_PROG_ATTACH, &request, sizeof(request))),
            "BPF_PROG_ATTACH");
  }

  std::string top_;
  std::string path_;
};

constexpr const char* kLikeSlurms = "slurmstepd.scope/job_7/step_0";

std::string cgroup_table(const Agent& agent, pid_t pid) {
  return agent.read(fmt::format("/proc/{}/cgroup", pid));
}

TEST(Containment, OnlyACgroupThatRootOwnsPassesForSlurms) {
  const ForeignCgroup origin(kLikeSlurms);
  const Agent agent;
  const Args look = origin.inside({"bridle", "run", "cat", "/proc/self/cgroup"});
  EXPECT_THAT(output_of(agent.run(look)), HasSubstr("/job_7/step_0/bridle-"));

  // Whoever owns a directory above could have made all beneath it.
  for (const std::string& delegated : {origin.top(), origin.top() + "/slurmstepd.scope/job_7"}) {
    checked(chown(delegated.c_str(), kOwner, kOwner), "chown");
    EXPECT_THAT(output_of(agent.run(look)), Not(HasSubstr("/job_7/"))) << delegated;
    checked(chown(delegated.c_str(), 0, 0), "chown");
  }
}

TEST(Containment, AGuestTakesNoCgroupThatAUserHasMadeForIt) {
  const ForeignCgroup origin(kLikeSlurms);
  const Agent agent;
  // On cgroup v1, Slurm gives a step's directory to its user.
  checked(chown(origin.path().c_str(), kOwner, kOwner), "chown");
  const std::string planted =
      fmt::format("{}/bridle-{}-job-1", origin.path(), trim(agent.read(agent.state() + "/instance")));
  output_of(agent.run({"mkdir", planted}, by_user(kOwner)));
  EXPECT_THAT(agent.run(origin.inside({"bridle", "run", "true"})), IsRefusedFor("another user has made it"));
}

TEST(Containment, AGuestIsRefusedWhereItsCallerHasMovedToACgroupOfTheirOwn) {
  if (!uses_cgroup_v1()) {
    GTEST_SKIP() << "only on cgroup v1 can a process be in Slurm's cgroups and in others";
  }
  const ForeignCgroup slurms("slurm/uid_61001/job_7", "pids");
  const ForeignCgroup delegated;
  checked(chown(delegated.path().c_str(), kOwner, kOwner), "chown");
  const Agent agent;
  const Args enter{"sh", "-c", R"(echo 0 >"$0"/cgroup.procs && exec "$@")", slurms.path()};
  EXPECT_THAT(agent.run(join(enter, delegated.inside({"bridle", "run", "true"}))),
              IsRefusedFor("is a user's own"));
}

TEST(Containment, AJobKeepsTheBpfProgramsOfItsCallersCgroup) {
  const ForeignCgroup origin;
  origin.deny_packets();
  const Agent agent;
  const Args send{"bash", "-c", "exec 3<>/dev/udp/127.0.0.1/9 && echo >&3"};
  const Args run = join({"bridle", "run"}, send);
  EXPECT_EQ(agent.run(run).status, 0);
  EXPECT_THAT(agent.run(origin.inside(run)), IsRefusedFor("not permitted"));
  agent.await_end(
      output_of(agent.run(origin.inside(join({"bridle", "run", "--detach", "--output", "out"}, send)))));
  EXPECT_THAT(agent.read("out"), HasSubstr("not permitted"));
}

TEST(Containment, AQueuedJobKeepsTheDeviceFilterOfACgroupThatHasGone) {
  Agent agent({.settings = "[node]\nwhen_full = \"wait\"\n"});
  const auto queue_from_a_passing_cgroup = [&] {
    output_of(agent.bridle({"drain"}));
    const ForeignCgroup origin;
    origin.deny_dev_full();
    return output_of(
        agent.run(origin.inside({"bridle", "run", "--detach", "-o", "out", "head", "-c1", "/dev/full"})));
  };
  const std::string kept = queue_from_a_passing_cgroup();
  output_of(agent.bridle({"undrain"}));
  EXPECT_EQ(agent.await_end(kept)["exit_code"], 1);
  EXPECT_THAT(agent.read("out"), HasSubstr("not permitted"));

  const std::string lost = queue_from_a_passing_cgroup();
  agent.restart();
  output_of(agent.bridle({"undrain"}));
  EXPECT_EQ(agent.await_end(lost)["reason"], "launch-failed");
  EXPECT_THAT(agent.bridle({"why", lost}).out, HasSubstr("device filter"));
}

TEST(Containment, AnAdoptedProcessKeepsItsDeviceFilterOrIsRefused) {
  const ForeignCgroup origin;
  origin.deny_dev_full();
  const Agent agent;
  const RunOptions owner = by_user(kOwner);
  Process process =
      agent.background(origin.inside({"sh", "-c", "payload mark pid await go; true </dev/full"}));
  agent.await_pid("pid");
  const std::string pid = std::to_string(process.pid());
  EXPECT_THAT(agent.bridle({"adopt", pid, "--into", agent.detach({"payload", "hold"}, owner)}, owner),
              IsRefusedFor("device filter"));
  output_of(agent.bridle({"adopt", pid}, owner));
  agent.write("go", "");
  EXPECT_THAT(process.wait(), IsRefusedFor("not permitted"));
}

TEST(Containment, NoProcessIsAdoptedOutOfSlurmsJob) {
  const ForeignCgroup origin(kLikeSlurms);
  const Agent agent;
  const RunOptions owner = by_user(kOwner);
  const Process process = agent.background(origin.inside({"payload", "mark", "pid", "hold"}));
  const std::string pid = std::to_string(agent.await_pid("pid"));
  EXPECT_THAT(agent.bridle({"adopt", pid}, owner), IsRefusedFor("Slurm"));
  EXPECT_THAT(agent.bridle({"adopt", pid, "--into", agent.detach({"payload", "hold"}, owner)}, owner),
              IsRefusedFor("Slurm"));
  EXPECT_THAT(cgroup_table(agent, process.pid()), HasSubstr("/job_7/step_0"));
}

TEST(Containment, AChildThatOnlyAV1CgroupHoldsStaysThereWhenItsParentIsAdopted) {
  if (!uses_cgroup_v1()) {
    GTEST_SKIP() << "it needs cgroup v1";
  }
  const ForeignCgroup slurms("slurm/uid_61001/job_7", "pids");
  const Agent agent;
  const Process parent = agent.background({"payload", "fork", "1", "mark", "child", "hold"}, by_user(kOwner));
  const pid_t child = agent.await_pid("child");
  checked(write_control(slurms.path() + "/cgroup.procs", std::to_string(child)));
  output_of(agent.bridle({"adopt", std::to_string(parent.pid())}, by_user(kOwner)));
  EXPECT_THAT(cgroup_table(agent, child), HasSubstr("/job_7"));
}

// Holds the agent between its look at a process and the move.
constexpr const char* kStallAtJobsCgroup = R"(
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
int mkdir(const char* path, mode_t mode) {
  if (strstr(path, "/job-")) {
    close(creat("work/stalled", 0644));
    for (int tries = 0; tries < 6000 && access("work/changed", F_OK) != 0; ++tries) usleep(10000);
  }
  return mkdirat(AT_FDCWD, path, mode);
}
)";

TEST(Containment, AProcessThatChangesOwnerWhileItIsAdoptedIsRefused) {
  Agent agent({.start = false});
  agent.preload(kStallAtJobsCgroup);
  agent.start();
  output_of(agent.shell(fmt::format("install -o {} -g {} -m 4750 /bin/sleep strangers", kStranger, kOwner)));
  const Process process =
      agent.background({"sh", "-c", "payload mark pid await stalled; exec ./strangers 600"}, by_user(kOwner));
  agent.await_pid("pid");
  Process adopt = agent.background({"bridle", "adopt", std::to_string(process.pid())}, by_user(kOwner));
  ASSERT_TRUE(eventually([&] {
    const std::string status = agent.read(fmt::format("/proc/{}/status", process.pid()));
    return split(keyed_text(status, "Uid:").value()).at(1) == std::to_string(kStranger);
  }));
  agent.write("changed", "");
  EXPECT_THAT(adopt.wait(), IsRefusedFor("is not yours"));
  EXPECT_THAT(cgroup_table(agent, process.pid()), Not(HasSubstr("/job-")));
}

TEST(Containment, NoProcessBringsAManagedDeviceThatItsJobLacks) {
  const Agent agent({.settings = "[access]\ndevices = [61001]\n[devices]\ngpus = ['/dev/full']\n"});
  const RunOptions owner = by_user(kOwner);
  const Process parent = agent.background({"sh", "-c", "payload mark child hold 3</dev/full & wait"}, owner);
  agent.await_pid("child");
  const std::string pid = std::to_string(parent.pid());
  const std::string before = cgroup_table(agent, parent.pid());
  EXPECT_THAT(agent.bridle({"adopt", pid}, owner), IsRefusedFor("has /dev/full open"));
  EXPECT_THAT(agent.bridle({"adopt", pid, "--into", agent.detach({"payload", "hold"}, owner)}, owner),
              IsRefusedFor("has /dev/full open"));
  EXPECT_EQ(cgroup_table(agent, parent.pid()), before);
  EXPECT_THAT(agent.shell("bridle run true 3</dev/full", owner), IsRefusedFor("has /dev/full open"));
  EXPECT_EQ(agent.bridle({"adopt", pid, "--device", "/dev/full"}, owner).status, 0);
}

TEST(Containment, AJobThatIsRefusedForAReadOnlyHierarchyLeavesNoCgroup) {
  if (!uses_cgroup_v1()) {
    GTEST_SKIP() << "it needs several hierarchies";
  }
  const Agent agent({.wrapper = {"unshare", "--mount"}});
  const auto remount = [&](const char* mode) {
    output_of(agent.shell(
        fmt::format("nsenter -m -t {} mount -o remount,bind,{} /sys/fs/cgroup/pids", agent.pid(), mode)));
  };
  const auto expect_refusal = [&] {
    const Args before = agent.cgroups();
    remount("ro");
    EXPECT_THAT(agent.bridle({"run", "true"}, {.timeout = Seconds(20)}), IsRefusedFor("Read-only"));
    EXPECT_THAT(agent.cgroups(), testing::UnorderedElementsAreArray(before));
    remount("rw");
  };
  expect_refusal();
  // Now the job has a parent cgroup already, and only its own is missing.
  ASSERT_TRUE(eventually([&] { return agent.bridle({"run", "true"}).status == 0; }));
  expect_refusal();
}

}  // namespace
}  // namespace bridle::test
