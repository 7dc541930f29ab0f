// The README and the guide to Slurm, as their readers follow them. The other guides need the VM or a cluster.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "common/util/files.h"
#include "tests/host/callers.h"
#include "tests/support/checked.h"
#include "tests/support/guide.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

class Manual : public OutsideTheVm {
 protected:
  static Args files_in(const std::string& folder, std::string_view extension) {
    Args names;
    for (const auto& file : std::filesystem::recursive_directory_iterator(manual_directory() / folder)) {
      if (file.path().extension() == extension) {
        names.push_back(file.path().lexically_relative(manual_directory()));
      }
    }
    return names;
  }

  static std::string text_of(const std::string& name) {
    return checked(read_file(manual_directory() / name));
  }
};

TEST_F(Manual, HasNoBlockInTheReadmeOrAGuideThatNoTestFollows) {
  for (const std::string& page : join({"README.md"}, files_in("docs/guides", ".md"))) {
    std::string tests;
    for (const std::string& file : files_in("tests", ".cpp")) {
      const std::string source = text_of(file);
      tests += source.find(fmt::format("(\"{}\"", page)) != std::string::npos ? source : "";
    }
    for (const GuideStep& step : guide_steps(text_of(page))) {
      const auto calls = [&](std::string_view method) {
        return tests.find(fmt::format(".{}(\"{}\")", method, step.section)) != std::string::npos;
      };
      EXPECT_TRUE(calls("follow") || calls("begin")) << page << ", under " << step.section;
    }
  }
}

TEST_F(Manual, IsHeldToWhatItShows) {
  EXPECT_TRUE(shows("job 2 used 1m 3s\n…\nraise …\n", "job  14 used 2.5s\nmore\nraise --cpu-time\n"));
  EXPECT_FALSE(shows("job 2 is running\n", "job 2 is suspended\n"));
  EXPECT_FALSE(shows("first\nsecond\n", "second\nfirst\n"));
  EXPECT_THROW(guide_steps("Run this:\n```sh\nbridle ls\n```\n"), std::runtime_error);
  EXPECT_THROW(guide_steps("```console\nbridle ls\n```\n"), std::runtime_error);
}

TEST_F(Manual, TheReadmesExampleAndToursRun) {
  Agent agent;
  agent.write("../bin/sudo", "#!/bin/sh\nexec \"$@\"\n", 0755);
  std::filesystem::create_directory_symlink(manual_directory() / "tools", agent.path("tools"));
  agent.set_env("BRIDLE_BIN", agent.root() / "bin");
  Guide guide("README.md", agent.complete({}));
  guide.follow("Bridle");
  guide.begin("Try it");
  guide.run_through("tools/try cluster");
  guide.pass_over("sudo tools/test");
}

TEST_F(Manual, ASlurmJobThatNeedsMoreThanItsTimeLimitFinishesByRequeueing) {
  Sandbox box;
  if (!box.exists("/sys/fs/cgroup/freezer")) {
    GTEST_SKIP() << "a private Slurm needs cgroup v1";
  }
  box.write("ocean", "#!/bin/sh\ncat /proc/self/cgroup >cgroups\nexec payload count 400 0.01\n", 0755);
  box.set_env("BRIDLE_SOCKET", box.path("agent.sock"));
  Process lab = box.background({build_directory() / "tests/bin/slurm_lab", "slurm", "--", "sh", "-ec", R"(
    touch settings; bridled --config settings --state-dir state --socket agent.sock & agent=$!
    until bridle ls >/dev/null 2>&1; do sleep 0.1; done
    mkfifo typed printed
    echo ready
    bash <typed >printed
    srun bridle run --requeue true 2>refused || true
    kill $agent; wait $agent)"},
                               {.timeout = Seconds(90)});
  lab.await_output("ready");
  const auto completed = [&](int job) {
    return box.run({"grep", "-q", fmt::format("^JobId={} .*JobState=COMPLETED", job), "slurm/completed"})
               .status == 0;
  };
  {
    const auto inside_the_lab = [](const std::string& /*prompt*/) {
      return Args{"sh", "-c", "cat printed & cat >typed"};
    };
    Guide guide("docs/guides/slurm.md", inside_the_lab, box.complete({}));
    guide.follow("Write the batch script");
    // Slurm's least is a minute, so the job is given only the first seconds of each.
    output_of(box.run({"sed", "-i", "s/bridle run/& --vacate-ahead 56s/", "ocean.sh"}));
    guide.begin("Rehearse");
    guide.run_through("sbatch");
    ASSERT_TRUE(eventually([&] { return completed(1); }, Seconds(150))) << box.read("slurm.out");
    guide.run_rest();
    EXPECT_EQ(box.read("ocean.out"), box.run({"payload", "count", "400", "0"}).out);
    EXPECT_THAT(box.read("cgroups"), testing::ContainsRegex("memory:/slurm[^\n]*/job_1/[^\n]*/bridle-"));

    guide.follow("Run it");
    EXPECT_TRUE(eventually([&] { return completed(2); })) << box.read("slurm.out");
  }
  EXPECT_EQ(lab.wait().status, 0);
  EXPECT_THAT(box.read("refused"), HasSubstr("other nodes cannot read"));
}

}  // namespace
}  // namespace bridle::test
