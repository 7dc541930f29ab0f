#include "tests/bench/slurm.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "common/util/files.h"

namespace bridle::test {
namespace {

Args slurm_lab_command(const Args& settings) {
  return join(join({build_directory() / "tests/bin/slurm_lab", "."}, settings), {"--", "bash"});
}

}  // namespace

Slurm::Slurm(const Args& settings)
    : lab_(sandbox_.background(slurm_lab_command(settings),
                               {.keep_input_open = true, .timeout = Seconds(300)})) {
  shell("true");
}

Slurm::~Slurm() {
  // Only if it ends by itself does it remove its cgroups.
  lab_.close_input();
  EXPECT_NO_THROW(output_of(lab_.wait()));
}

std::string Slurm::shell(const std::string& script) {
  sandbox_.write("script", script);
  const std::string mark = fmt::format("script {} is over", ++scripts_);
  lab_.send(fmt::format("bash -e script </dev/null >out 2>err; echo $? >status; echo {}\n", mark));
  lab_.await_output(mark);
  return output_of({.status = std::stoi(sandbox_.read("status")),
                    .out = sandbox_.read("out"),
                    .err = sandbox_.read("err")});
}

std::vector<pid_t> Slurm::processes(const Args& names) {
  const std::string space = shell("readlink /proc/self/ns/pid");
  std::vector<pid_t> found;
  for (const std::string& entry : list_directories("/proc").value_or(Args())) {
    std::error_code gone;
    const std::string name = read_file("/proc/" + entry + "/comm").value_or("");
    if (std::ranges::count(names, trim(name)) > 0 &&
        std::filesystem::read_symlink("/proc/" + entry + "/ns/pid", gone) == space) {
      found.push_back(std::stoi(entry));
    }
  }
  return found;
}

}  // namespace bridle::test
