#include "tools/bridle/command_line.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace bridle::cli {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

Invocation parse(const Words& words) {
  const auto parsed = parse_command_line(words);
  if (!parsed) {
    ADD_FAILURE() << parsed.error().message;
    return {};
  }
  return std::get<Call>(*parsed).invocation;
}

std::string refusal(const Words& words) {
  const auto parsed = parse_command_line(words);
  return parsed ? "accepted" : parsed.error().message;
}

std::string help(const Words& words) { return std::get<std::string>(parse_command_line(words).value()); }

TEST(CommandLine, EverythingFromTheFirstOperandIsTheJobs) {
  const Words job{"ls", "--mem", "--help", "-h", "--", "[a,b]", "", "++", "--output=", "-d", "\xff"};
  for (Words words : {Words{"run", "--mem", "1G"}, Words{"run", "--mem=1G", "--"}}) {
    words.insert(words.end(), job.begin(), job.end());
    const Invocation invocation = parse(words);
    EXPECT_EQ(invocation.operands, job);
    EXPECT_EQ(invocation.job.limits.memory, mebibytes(1024));
    EXPECT_FALSE(invocation.has("detach"));
  }
  EXPECT_THAT(parse({"run", "--", "--odd-name", "--"}).operands, ElementsAre("--odd-name", "--"));
}

TEST(CommandLine, ListsAccumulateAndOtherwiseTheLastValueCounts) {
  const Invocation invocation = parse({"run", "--env", "A=[1,2]", "--wall-time", "1s", "--env",
                                       "B=", "--wall-time", "1d 2h", "-do", "log", "true"});
  EXPECT_THAT(invocation.job.environment, ElementsAre("A=[1,2]", "B="));
  EXPECT_EQ(invocation.job.limits.wall_time, 26h);
  EXPECT_EQ(invocation.value("output"), "log");
  EXPECT_TRUE(invocation.has("detach"));
}

TEST(CommandLine, OtherVerbsTakeOptionsAnywhere) {
  const Invocation invocation = parse({"kill", "1", "--grace", "0", "2", "--json"});
  EXPECT_THAT(invocation.operands, ElementsAre("1", "2"));
  EXPECT_EQ(invocation.job.limits.grace, 0s);
  EXPECT_EQ(parse({"usage", "--since", "-7d"}).value("since"), "-7d");
}

TEST(CommandLine, AMissingValueNeverSwallowsTheNextWord) {
  for (const Words& words :
       {Words{"run", "--output=", "./program", "input"}, Words{"run", "--output", "--", "true"},
        Words{"run", "--output", "--detach", "true"}, Words{"run", "--output", "", "true"},
        Words{"run", "--output"}}) {
    EXPECT_THAT(refusal(words), HasSubstr("--output needs a value")) << testing::PrintToString(words);
  }
}

TEST(CommandLine, MistakesGetCauseAndRemedy) {
  EXPECT_THAT(refusal({}), HasSubstr("bridle --help"));
  EXPECT_THAT(refusal({"shwo", "1"}), HasSubstr("did you mean 'show'"));
  EXPECT_THAT(refusal({"--mem", "1G", "true"}), HasSubstr("must follow a command"));
  EXPECT_THAT(refusal({"run", "--walltime=1h", "true"}), HasSubstr("did you mean --wall-time?"));
  EXPECT_THAT(refusal({"run", "--time=1h", "true"}), HasSubstr("did you mean --wall-time?"));
  EXPECT_THAT(refusal({"run", "--bank", "b", "true"}), HasSubstr("'run' does not take --bank"));
  EXPECT_THAT(refusal({"run", "--memory", "1G", "true"}), HasSubstr("did you mean --mem?"));
  EXPECT_THAT(refusal({"run", "-mem", "1G", "true"}), HasSubstr("did you mean --mem?"));
  EXPECT_THAT(refusal({"run", "--wall-time", "90", "true"}),
              AllOf(HasSubstr("--wall-time"), HasSubstr("90s")));
  EXPECT_THAT(refusal({"run", "--detach=no", "true"}), HasSubstr("--detach takes no value"));
  EXPECT_THAT(refusal({"signal", "-HUP", "1"}), HasSubstr("no dash"));
  EXPECT_THAT(refusal({"run", "--mem", "1G", "--"}), HasSubstr("needs a command"));
  EXPECT_THAT(refusal({"set", "1", "--env", "A=1"}), HasSubstr("'set' does not take --env"));
  EXPECT_THAT(refusal({"show", "1", "2"}), HasSubstr("unexpected '2'"));
  EXPECT_THAT(refusal({"signal", "TERM"}), HasSubstr("SIG ID..."));
}

TEST(CommandLine, HelpCoversEveryVerbAndOption) {
  for (const Command& command : commands()) {
    if (command.summary.empty()) {
      EXPECT_THAT(help({"--help"}), Not(HasSubstr(std::string(command.name))));
      continue;
    }
    EXPECT_THAT(help({"--help"}), HasSubstr(std::string(command.summary)));
    const std::string text = help({std::string(command.name), "--help"});
    EXPECT_EQ(text, help({"help", std::string(command.name)}));
    for (const Option& option : options_of(command)) {
      EXPECT_THAT(text, HasSubstr(fmt::format("--{} {}", option.name, option.value_name)));
    }
  }
  EXPECT_EQ(help({"--version"}), "bridle " BRIDLE_VERSION "\n");
}

}  // namespace
}  // namespace bridle::cli
