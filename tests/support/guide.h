#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/process.h"

// Follows a page of the manual as its reader would. docs/testing.md says how such a page is written.
namespace bridle::test {

// The folder that holds README.md and docs/.
std::filesystem::path manual_directory();

struct GuideStep {
  enum class Kind { kCommand, kFile, kText };

  Kind kind = Kind::kCommand;
  std::string section;
  std::string prompt;  // of the shell that takes it, such as "ada$"
  std::string text;    // the command, or the file's name
  std::string body;    // the output that is shown, or the file's content
};

// One for each command and each other fenced block. It throws at a block that could not be followed.
std::vector<GuideStep> guide_steps(std::string_view markdown);

// Whether the lines that are shown are among those printed, in that order. Spacing and figures may differ,
// and "…" stands for any text.
bool shows(std::string_view shown, std::string_view printed);

// A step that goes wrong throws, since those after it depend on it.
class Guide {
 public:
  // Gives the command that opens a shell for a prompt. Each shell lasts as long as the guide.
  using Login = std::function<Args(const std::string& prompt)>;

  Guide(const std::string& page, Login login, RunOptions options = {});
  // Every prompt is the caller's.
  Guide(const std::string& page, RunOptions options);
  Guide(const Guide&) = delete;
  Guide& operator=(const Guide&) = delete;
  // Fails the test if a section was begun and not finished.
  ~Guide();

  void follow(std::string_view section);

  // For a test that acts between a section's steps.
  void begin(std::string_view section);
  // Takes the steps up to the first that holds this text, and that one. Returns its output.
  std::string run_through(std::string_view text);
  void run_rest();
  // The next step is a block of text, which must show this.
  void expect_text(std::string_view printed);
  // The next step is this command, which is one of those that start the tests.
  void pass_over(std::string_view command);

 private:
  struct Answer {
    int status;
    std::string output;
  };

  GuideStep next();
  std::string take(const GuideStep& step);
  Answer type(const std::string& prompt, const std::string& command);

  std::vector<GuideStep> steps_;
  Login login_;
  RunOptions options_;
  std::deque<GuideStep> pending_;
  std::map<std::string, Process> shells_;
  int typed_ = 0;
};

}  // namespace bridle::test
