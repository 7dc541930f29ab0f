#include "common/util/job_files.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>

#include "common/util/files.h"

namespace bridle {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class JobFilesTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(directory_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(directory_); }

  [[nodiscard]] std::string path(const std::string& name) const { return directory_ + "/" + name; }
  [[nodiscard]] bool exists(const std::string& name) const { return std::filesystem::exists(path(name)); }
  [[nodiscard]] std::string read(const std::string& name) const { return read_file(path(name)).value(); }
  void write(const std::string& name, std::string_view text, mode_t mode = 0644) const {
    ASSERT_TRUE(write_all(open_file(path(name), O_WRONLY | O_CREAT, mode).value().get(), text));
  }
  [[nodiscard]] Result<std::string> find(const std::string& command, const std::string& search_path) const {
    return find_program(command, path("."), std::vector{"PATH=" + search_path});
  }
  static std::string refusal(const JobPaths& paths) {
    const auto files = JobFiles::open(paths);
    return files ? "accepted" : files.error().message;
  }

 private:
  std::string directory_ = testing::TempDir() + "bridle-files-XXXXXX";
};

TEST_F(JobFilesTest, FilesThatAreNotKeptStayAsTheyWere) {
  write("old", "yesterday's results");
  std::filesystem::create_symlink(path("target"), path("link"));
  {
    const auto files = JobFiles::open({.output = path("old"), .error = path("new"), .report = path("link")});
    ASSERT_TRUE(files);
    EXPECT_TRUE(exists("new") && exists("target"));
  }
  EXPECT_EQ(read("old"), "yesterday's results");
  EXPECT_FALSE(exists("new"));
  EXPECT_FALSE(exists("target"));
  EXPECT_TRUE(std::filesystem::is_symlink(path("link")));
}

TEST_F(JobFilesTest, KeptFilesAreEmptiedAndErrorsFollowTheOutput) {
  write("out", "stale");
  {
    auto files = JobFiles::open({.output = path("out"), .report = path("report")});
    ASSERT_TRUE(files->keep());
    ASSERT_TRUE(write_all(files->error_fd(), "fresh"));
  }
  EXPECT_EQ(read("out"), "fresh");
  EXPECT_TRUE(exists("report"));
  EXPECT_TRUE(JobFiles::open({.input = "/dev/null", .output = "/dev/null"})->keep());
}

TEST_F(JobFilesTest, ARefusalNamesOptionFileAndRemedyAndLeavesNothing) {
  EXPECT_THAT(refusal({.output = path("out"), .report = path("absent/r.json")}),
              AllOf(HasSubstr("--report"), HasSubstr("absent/r.json"), HasSubstr("make its directory")));
  EXPECT_FALSE(exists("out"));
  EXPECT_THAT(refusal({.input = path(".")}), AllOf(HasSubstr("--input"), HasSubstr("not a directory")));
  EXPECT_THAT(refusal({.input = path("a\x1b[2Jb")}), HasSubstr("a\\x1b[2Jb"));
}

TEST_F(JobFilesTest, TheInputIsNeverOverwritten) {
  write("data", "precious");
  std::filesystem::create_hard_link(path("data"), path("alias"));
  EXPECT_THAT(refusal({.input = path("data"), .output = path("alias")}), HasSubstr("the same file"));
  EXPECT_THAT(refusal({.output = path("data"), .report = path("data")}), HasSubstr("the same file"));
  EXPECT_EQ(refusal({.output = path("data"), .error = path("data")}), "accepted");
  EXPECT_EQ(read("data"), "precious");
}

TEST_F(JobFilesTest, ProgramsAreFoundAsExecvpFindsThem) {
  std::filesystem::create_directories(path("plain"));
  std::filesystem::create_directories(path("folder/tool"));
  write("plain/tool", "");
  write("tool", "", 0755);
  EXPECT_EQ(find("tool", "plain:folder:" + path(".")).value(), path("./tool"));
  EXPECT_EQ(find("tool", "plain:").value(), "./tool");
  EXPECT_EQ(find("./tool", "/nowhere").value(), "./tool");
  EXPECT_EQ(find_program("sh", "/", {}).value(), "/bin/sh");

  EXPECT_EQ(launch_exit_status(find("tool", "plain").error()), kExitCannotRun);
  EXPECT_EQ(launch_exit_status(find("./plain", "").error()), kExitCannotRun);
  EXPECT_EQ(launch_exit_status(find("tool", "folder").error()), kExitNotFound);
  EXPECT_EQ(launch_exit_status(find("", "").error()), kExitNotFound);
}

TEST_F(JobFilesTest, CommonMistakesInACommandGetTheirRemedy) {
  write("tool", "", 0755);
  EXPECT_THAT(find("tool", "/nowhere").error().message, HasSubstr("./tool"));
  EXPECT_THAT(find("make -j4", "/bin").error().message, HasSubstr("sh -c"));
  EXPECT_THAT(find("CC=clang", "/bin").error().message, HasSubstr("--env"));
}

TEST_F(JobFilesTest, AScriptThatCannotStartIsExplained) {
  write("windows", "#!/bin/sh\r\necho hello\r\n", 0755);
  write("orphan", "#! /no/such/python -u\n", 0755);
  const std::vector<std::string> command{"script"};
  EXPECT_THAT(exec_program(path("windows"), command, {}).message, HasSubstr("CRLF"));
  const Error error = exec_program(path("orphan"), command, {});
  EXPECT_THAT(error.message, HasSubstr("interpreter '/no/such/python'"));
  EXPECT_EQ(launch_exit_status(error), kExitCannotRun);
}

TEST(MergeEnvironment, ReplacesWholeNamesOnly) {
  const std::vector<std::string> changes{"A=2", "C=x=y", "A=3"};
  EXPECT_THAT(merge_environment({"A=1", "AB=1", "A=again"}, changes), ElementsAre("AB=1", "C=x=y", "A=3"));
}

}  // namespace
}  // namespace bridle
