#include "tests/support/guide.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <sstream>
#include <stdexcept>

#include "common/util/files.h"
#include "tests/support/checked.h"
#include "tests/support/sandbox.h"

namespace bridle::test {
namespace {

using Kind = GuideStep::Kind;

constexpr std::string_view kFence = "```";
constexpr std::string_view kExits = "# exits ";

// Empty for a line of output.
std::string prompt_of(const std::string& line) {
  const size_t end = line.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789");
  const std::string_view rest = std::string_view(line).substr(std::min(end, line.size()));
  return rest.starts_with("$ ") || (end > 0 && rest.starts_with("# ")) ? line.substr(0, end + 1) : "";
}

void add_session(std::vector<GuideStep>& steps, const std::string& section, const std::string& block) {
  const size_t first = steps.size();
  std::istringstream lines(block);
  for (std::string line; std::getline(lines, line);) {
    if (const std::string prompt = prompt_of(line); !prompt.empty()) {
      steps.push_back({Kind::kCommand, section, prompt, line.substr(prompt.size() + 1)});
    } else if (steps.size() == first) {
      throw std::runtime_error("a console block begins with no prompt: " + line);
    } else if (steps.back().text.ends_with('\\') && steps.back().body.empty()) {
      steps.back().text += "\n" + line;
    } else {
      steps.back().body += line + "\n";
    }
  }
}

std::string file_named_by(const std::string& sentence) {
  if (!sentence.ends_with("`:")) {
    throw std::runtime_error("a block is neither a session nor text, and no `FILE`: ends this: " + sentence);
  }
  const std::string start = sentence.substr(0, sentence.size() - 2);
  return start.substr(start.rfind('`') + 1);
}

// A file is written by whoever types the next command.
void assign_files(std::vector<GuideStep>& steps) {
  std::string prompt = "$";
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    prompt = step->prompt = step->kind == Kind::kCommand ? step->prompt : prompt;
  }
}

// Each run of words with digits, such as "1m 30s", becomes one "N".
std::string without_figures(std::string_view line) {
  Args words;
  for (const std::string_view word : split(line, " \t\r(),")) {
    if (word.find_first_of("0123456789") == std::string_view::npos) {
      words.emplace_back(word);
    } else if (words.empty() || words.back() != "N") {
      words.emplace_back("N");
    }
  }
  return fmt::format("{}", fmt::join(words, " "));
}

std::string pattern_for(std::string_view shown) {
  constexpr std::string_view kAnything = "…";
  std::string pattern = without_figures(shown);
  for (size_t at = 0; (at = pattern.find(kAnything)) != std::string::npos;) {
    pattern.replace(at, kAnything.size(), "*");
  }
  return pattern;
}

std::string writing(const GuideStep& file) {
  const bool needs_sudo = file.text.starts_with('/') && file.prompt.ends_with('$');
  return fmt::format("{}tee {} >/dev/null <<'END_OF_FILE'\n{}END_OF_FILE", needs_sudo ? "sudo " : "",
                     file.text, file.body);
}

int expected_status(const std::string& command) {
  const size_t remark = command.find(kExits);
  return remark == std::string::npos ? 0 : std::stoi(command.substr(remark + kExits.size()));
}

}  // namespace

std::filesystem::path manual_directory() { return in_vm() ? build_directory() : BRIDLE_SOURCE_DIR; }

std::vector<GuideStep> guide_steps(std::string_view markdown) {
  std::vector<GuideStep> steps;
  std::string section;
  std::string sentence;
  std::istringstream lines{std::string(markdown)};
  for (std::string line; std::getline(lines, line);) {
    if (!trim(line).starts_with(kFence)) {
      section = line.starts_with('#') ? line.substr(line.find(' ') + 1) : section;
      sentence = line.empty() ? sentence : line;
      continue;
    }
    std::string block;
    for (std::string inner; std::getline(lines, inner) && trim(inner) != kFence;) {
      block += inner + "\n";
    }
    if (line == "```console") {
      add_session(steps, section, block);
    } else if (line == "```text") {
      steps.push_back({Kind::kText, section, "", "", block});
    } else {
      steps.push_back({Kind::kFile, section, "", file_named_by(sentence), block});
    }
    sentence.clear();
  }
  assign_files(steps);
  return steps;
}

bool shows(std::string_view shown, std::string_view printed) {
  const auto lines = split(printed, "\n");
  auto line = lines.begin();
  for (const std::string_view wanted : split(shown, "\n")) {
    const std::string pattern = pattern_for(wanted);
    if (pattern == "*") {
      continue;
    }
    line = std::find_if(line, lines.end(), [&](std::string_view each) {
      return fnmatch(pattern.c_str(), without_figures(each).c_str(), FNM_NOESCAPE) == 0;
    });
    if (line == lines.end()) {
      return false;
    }
    ++line;
  }
  return true;
}

Guide::Guide(const std::string& page, Login login, RunOptions options)
    : steps_(guide_steps(checked(read_file(manual_directory() / page)))),
      login_(std::move(login)),
      options_(std::move(options)) {
  options_.keep_input_open = true;
}

Guide::Guide(const std::string& page, RunOptions options)
    : Guide(
          page, [](const std::string& /*prompt*/) { return Args{"bash"}; }, std::move(options)) {}

Guide::~Guide() {
  if (!pending_.empty()) {
    ADD_FAILURE() << "the guide was not followed from here: " << pending_.front().text;
  }
}

void Guide::follow(std::string_view section) {
  begin(section);
  run_rest();
}

void Guide::begin(std::string_view section) {
  if (!pending_.empty()) {
    throw std::runtime_error("the section before is not finished");
  }
  std::ranges::copy_if(steps_, std::back_inserter(pending_),
                       [&](const GuideStep& step) { return step.section == section; });
  if (pending_.empty()) {
    throw std::runtime_error(fmt::format("the page has no steps under \"{}\"", section));
  }
}

std::string Guide::run_through(std::string_view text) {
  while (true) {
    const GuideStep step = next();
    std::string output = take(step);
    if (step.text.find(text) != std::string::npos) {
      return output;
    }
  }
}

void Guide::run_rest() {
  while (!pending_.empty()) {
    take(next());
  }
}

void Guide::expect_text(std::string_view printed) {
  const GuideStep step = next();
  ASSERT_EQ(step.kind, Kind::kText) << step.text;
  EXPECT_TRUE(shows(step.body, printed)) << "the page shows\n" << step.body << "in place of\n" << printed;
}

void Guide::pass_over(std::string_view command) { EXPECT_EQ(next().text, command); }

GuideStep Guide::next() {
  if (pending_.empty()) {
    throw std::runtime_error("the section has no such step");
  }
  GuideStep step = std::move(pending_.front());
  pending_.pop_front();
  return step;
}

std::string Guide::take(const GuideStep& step) {
  if (step.kind == Kind::kText) {
    throw std::runtime_error("nothing was compared with this text:\n" + step.body);
  }
  const bool is_file = step.kind == Kind::kFile;
  const auto [status, output] = type(step.prompt, is_file ? writing(step) : step.text);
  const std::string transcript = fmt::format("{} {}\n{}", step.prompt, step.text, output);
  if (std::getenv("BRIDLE_TEST_TRANSCRIPT") != nullptr) {
    fmt::print("{}", transcript);
  }
  if (status != expected_status(step.text)) {
    throw std::runtime_error(fmt::format("this exited with {}:\n{}", status, transcript));
  }
  EXPECT_TRUE(is_file || shows(step.body, output)) << transcript << "but the page shows\n" << step.body;
  return output;
}

Guide::Answer Guide::type(const std::string& prompt, const std::string& command) {
  Process& shell = shells_.try_emplace(prompt, login_(prompt), options_).first->second;
  const size_t start = shell.out().size();
  const std::string mark = fmt::format(" ends step {}\n", ++typed_);
  shell.send(fmt::format("{{ {}\n}} </dev/null 2>&1; printf '\\n%s{}' $?\n", command, mark));
  shell.await_output(mark);
  const std::string printed = shell.out().substr(start, shell.out().find(mark) - start);
  const size_t last_line = printed.rfind('\n');
  return {std::stoi(printed.substr(last_line)), printed.substr(0, last_line)};
}

}  // namespace bridle::test
