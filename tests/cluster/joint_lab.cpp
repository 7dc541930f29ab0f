#include "tests/cluster/joint_lab.h"

#include <csignal>
#include <thread>

#include "common/util/cgroup_files.h"
#include "common/util/files.h"
#include "tests/support/leftovers.h"

namespace bridle::test {

JointLab::JointLab(int nodes, const std::map<std::string, std::string>& settings, const Args& options)
    : CompatLab({.nodes = nodes, .options = join({"--apart"}, options), .settings = settings}) {
  const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
  random.seed(std::hash<std::string>()(test != nullptr ? test->name() : "") + GTEST_FLAG_GET(random_seed));
  // Only root's processes can be saved where root lacks CAP_SYS_RESOURCE.
  set_env("OMPI_ALLOW_RUN_AS_ROOT", "1");
  set_env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
  set_env("OMPI_MCA_mpi_yield_when_idle", "1");
}

std::string JointLab::start_job(int nodes, const std::string& line, const Args& options) const {
  return running_job(
      join(join({"--nodes", std::to_string(nodes), "--checkpoint", "criu", "-o", "out"}, options),
           {"--", "sh", "-c", line}));
}

void JointLab::build_ranks(const std::string& library) const {
  output_of(
      run({"mpicc." + library, "-O2", "-o", "ranks", build_directory() / "tests/data/exchanging_ranks.c"}));
}

void JointLab::expect_uninterrupted_result(const std::string& id, int nodes, const std::string& line,
                                           const Args& options) const {
  ASSERT_TRUE(grows("out")) << must({"show", id});
  write("go", "");
  ASSERT_EQ(await_end(id)["exit_code"], 0) << must({"show", id}) << shell("tail out errors").out;
  EXPECT_THAT(must({"show", id}), testing::Not(HasSubstr("bridle-stepd")));
  output_of(shell("rm tally"));
  const std::string alone =
      submit(join(join({"--nodes", std::to_string(nodes), "-o", "alone"}, options),
                  {"--", "sh", "-c", fmt::format("UCX_TLS=self,tcp {} {}", line, lines("out").size())}));
  ASSERT_EQ(await_end(alone)["exit_code"], 0) << shell("tail alone").out;
  EXPECT_EQ(shell("diff alone out | head").out, "");
  EXPECT_TRUE(eventually([&] { return shell("ls " + file("checkpoints/bridle-0")).out.empty(); }));
}

int64_t JointLab::generation_of(const std::string& id) const {
  const Json generation = record(id)["checkpoint"]["generation"];
  return generation.is_null() ? 0 : generation.get<int64_t>();
}

std::vector<pid_t> JointLab::processes_on(const std::string& node, std::string_view word) const {
  std::set<pid_t> found;
  for (const std::string& cgroup : cgroups_named("bridle-" + lines(file(node + ".state/instance")).at(0))) {
    for (const pid_t pid : cgroup_processes(cgroup)) {
      if (read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("").find(word) != std::string::npos) {
        found.insert(pid);
      }
    }
  }
  return {found.begin(), found.end()};
}

void JointLab::destroy(const std::string& node) const {
  output_of(run(inside(node, {"ip", "link", "set", "eth0", "down"})));
  crash(node);
  EXPECT_TRUE(eventually([&] {
    const auto pids = processes_on(node);
    std::ranges::for_each(pids, [](pid_t pid) { kill(pid, SIGKILL); });
    return pids.empty();
  }));
}

Args JointLab::inside(const std::string& node, const Args& command) const {
  return join({"nsenter", "--net", "--target", lines(file(node + ".net.pid")).at(0)}, command);
}

void JointLab::let_pass(double most_seconds) {
  std::this_thread::sleep_for(Seconds(std::uniform_real_distribution(0.0, most_seconds)(random)));
}

}  // namespace bridle::test
