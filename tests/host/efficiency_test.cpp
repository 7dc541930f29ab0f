// Efficiency and advice, from real programs.
#include "tests/host/callers.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Efficiency : public OutsideTheVm {
 protected:
  Agent agent;
};

TEST_F(Efficiency, AWastefulJobIsToldWhatToAskForAndThatIsEnough) {
  const Args work{"--", "payload", "touch", "20", "sleep", "0.6"};
  const Outcome first =
      agent.bridle(join({"run", "--summary", "--slots", "2", "--mem", "1G", "--wall-time", "4h"}, work));
  EXPECT_THAT(first.err,
              AllOf(HasSubstr("efficiency: CPU "), HasSubstr("memory 2%"), HasSubstr("ask for --mem ")));
  const Json record = agent.last_record();
  EXPECT_NEAR(record["efficiency"]["memory"], 0.02, 0.005);
  EXPECT_EQ(record["efficiency"]["gpu"], nullptr);
  EXPECT_EQ(record["attempts"].at(0)["outcome"], "exited");
  EXPECT_THAT(agent.bridle({"show", record["id"]}).out, HasSubstr("Next time, ask for:\n  --slots 1 "));
  Args again{"run"};
  for (const Json& advice : record["advice"]) {
    again = join(again, {advice["option"], advice["value"]});
  }
  ASSERT_EQ(again.size(), 7);
  output_of(agent.bridle(join(again, work)));
  EXPECT_EQ(agent.last_record()["advice"], Json::array());
}

TEST_F(Efficiency, AJobThatOthersStarvedIsNotCalledWasteful) {
  agent.detach({"--cores", "0", "--", "payload", "threads", "4", "spin", "600"});
  output_of(agent.bridle({"run", "--cores", "0", "--slots", "0.9", "--", "payload", "spin", "1.2"}));
  const Json starved = agent.last_record();
  EXPECT_EQ(starved["cpu_verdict"], "starved") << starved["cpu_wait_seconds"];
  EXPECT_EQ(starved["advice"], Json::array());
}

TEST_F(Efficiency, AJobThatItsCapHeldBackIsToldToRaiseIt) {
  const Outcome outcome = agent.bridle({"run", "--summary", "--cpus", "0.1", "--", "payload", "spin", "0.4"});
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("throttled by its --cpus"), HasSubstr("ask for --cpus 1")));
}

}  // namespace
}  // namespace bridle::test
