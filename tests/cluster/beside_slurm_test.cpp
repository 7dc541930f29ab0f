// The cases in tests/compat/cases must print the same with Debian's Slurm and with our commands.
#include "tests/cluster/compat_lab.h"

namespace bridle::test {
namespace {

constexpr Seconds kPatience{900};

// The same site as that of `slurm_lab --site`.
const LabOptions kSite{
    .settings = {
        {"nodes", "[node]\nmemory = '4G'\n[cluster]\nfeatures = ['fast']\n"},
        {"controller",
         "[[queue]]\nname = 'main'\ndefault = true\n[[queue]]\nname = 'debug'\nwall_time = '30m'\n"}}};

std::map<std::string, std::string> by_title(const std::string& transcript) {
  std::map<std::string, std::string> cases;
  for (size_t start = 0, end = 0; start < transcript.size(); start = end) {
    end = std::min(transcript.find("\n## ", start), transcript.size() - 1) + 1;
    const size_t body = transcript.find('\n', start);
    cases[transcript.substr(start, body - start)] = transcript.substr(body, end - body);
  }
  return cases;
}

class BesideSlurm : public testing::TestWithParam<std::string> {};

TEST_P(BesideSlurm, EachCasePrintsTheSame) {
  CompatLab lab(kSite);
  if (!lab.exists("/sys/fs/cgroup/freezer")) {
    GTEST_SKIP() << "a private Slurm needs cgroup v1";
  }
  lab.copy_in("run_cases");
  lab.copy_in("cases/" + GetParam());
  output_of(lab.shell("mkdir -m 777 theirs ours"));
  const Args cases{"setpriv",        "--reuid=nobody", "--regid=nogroup",
                   "--clear-groups", "../run_cases",   "../" + GetParam()};
  Process slurm =
      lab.background(join({build_directory() / "tests/bin/slurm_lab", lab.path("slurm"), "--site",
                           "FirstJobId=7001", "KillWait=2", "--"},
                          cases),
                     {.directory = "theirs", .env = {{"PATH", "/usr/bin:/bin"}}, .timeout = kPatience});

  // Ids of the same width, so that the columns can be compared.
  lab.stop("controller");
  output_of(lab.run({"sqlite3", lab.file("controller.state/cluster.db"),
                     "DELETE FROM sqlite_sequence WHERE name = 'jobs'; INSERT INTO sqlite_sequence VALUES "
                     "('jobs', 7000)"}));
  lab.start("controller");
  lab.must({"bank", "add", "physics"});
  lab.must({"bank", "grant", "physics", "nobody"});
  EXPECT_TRUE(lab.node_comes_to("node1", "up") && lab.node_comes_to("node2", "up"));
  const auto ours = by_title(output_of(lab.run(cases, {.directory = "ours", .timeout = kPatience})));
  const auto theirs = by_title(output_of(slurm.wait()));

  EXPECT_EQ(std::to_string(theirs.size()), output_of(lab.run({"grep", "-c", "^## ", GetParam()})));
  for (const auto& [title, printed] : theirs) {
    EXPECT_THAT(printed, testing::Not(HasSubstr("\nexit 124"))) << title;
    EXPECT_EQ(ours.at(title), printed) << title;
  }
}

INSTANTIATE_TEST_SUITE_P(Commands, BesideSlurm, testing::Values("sbatch", "arrays", "srun", "queries"),
                         [](const testing::TestParamInfo<std::string>& file) { return file.param; });

}  // namespace
}  // namespace bridle::test
