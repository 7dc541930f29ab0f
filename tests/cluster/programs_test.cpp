// Real programs, interrupted at random moments, must give what they give when left alone. They are in
// tests/programs.
#include <random>
#include <thread>

#include "common/util/files.h"
#include "tests/cluster/lab.h"
#include "tests/support/guide.h"

namespace bridle::test {
namespace {

using Cell = std::tuple<std::string, std::string>;  // a program, and what happens to it

Args command_of(const std::string& program) {
  const std::string folder = manual_directory() / "tests/programs";
  return program.starts_with("pool_")
             ? Args{"python3", folder + "/pool.py", program.substr(program.find('_') + 1)}
             : Args{"bash", fmt::format("{}/{}.sh", folder, program)};
}

class Programs : public testing::TestWithParam<Cell> {
 protected:
  // The moment is what is on trial, so these are no waits for anything.
  void let_run(double least, double most) {
    std::this_thread::sleep_for(whole_run_ * std::uniform_real_distribution(least, most)(random_));
  }

  void interrupt(const std::string& id) {
    const std::string& how = std::get<1>(GetParam());
    let_run(0.05, 0.4);
    if (how == "migrated") {
      lab_.must({"migrate", id});
      return;
    }
    lab_.must(how == "vacated" ? Args{"checkpoint", "--vacate", id} : Args{"checkpoint", id});
    if (how == "killed") {
      let_run(0.05, 0.5);
      lab_.must({"kill", "--grace", "0", id});
    }
    lab_.must({"restore", id});
    ASSERT_TRUE(lab_.comes_to(id, "running")) << lab_.must({"why", id});
  }

  Lab lab_;
  Seconds whole_run_{};
  std::mt19937 random_{
      static_cast<unsigned>(std::hash<std::string>()(std::get<0>(GetParam())) + GTEST_FLAG_GET(random_seed))};
};

TEST_P(Programs, GiveTheUninterruptedResult) {
  const Args command = command_of(std::get<0>(GetParam()));
  output_of(lab_.shell("mkdir alone job"));
  const auto began = std::chrono::steady_clock::now();
  const std::string expected = output_of(lab_.run(command, {.directory = lab_.path("alone")}));
  whole_run_ = std::chrono::steady_clock::now() - began;

  // It cannot end before it is told to, however late a moment comes.
  const std::string id =
      lab_.running_job(join({"--checkpoint", "criu", "-o", "../out", "--error", "../errors", "--", "sh", "-c",
                             R"("$@" && payload await ../may-end)", "sh"},
                            command),
                       {.directory = lab_.path("job")});
  for (int round = 0; round < 2; ++round) {
    ASSERT_NO_FATAL_FAILURE(interrupt(id)) << lab_.read("errors");
  }
  lab_.write("may-end", "");
  EXPECT_EQ(lab_.await_end(id)["exit_code"], 0) << lab_.must({"show", id});
  EXPECT_EQ(trim(lab_.read("out")), expected);
  EXPECT_EQ(lab_.read("errors"), "");
}

const Args kPrograms{"bash",   "sort", "make", "xz",   "pool_fork", "pool_spawn", "pool_forkserver", "numpy",
                     "sqlite", "hdf5", "r",    "java", "node",      "perl",       "fortran"};
INSTANTIATE_TEST_SUITE_P(Matrix, Programs,
                         testing::Combine(testing::ValuesIn(kPrograms),
                                          testing::Values("vacated", "killed", "migrated")),
                         [](const testing::TestParamInfo<Cell>& cell) {
                           return std::get<0>(cell.param) + "_" + std::get<1>(cell.param);
                         });

}  // namespace
}  // namespace bridle::test
