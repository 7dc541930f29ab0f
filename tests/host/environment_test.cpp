// What a node's own job sees of its share.
#include <gmock/gmock.h>

#include "tests/support/agent.h"

namespace bridle::test {
namespace {

TEST(Share, SetsThreadCountsOnlyWhereOneWasAskedForAndTheUserSetNone) {
  const Agent agent;
  const auto seen = [&](const std::string& before, const std::string& options) {
    return output_of(agent.shell(fmt::format(
        "{} bridle run {} -- sh -c 'echo $OMP_NUM_THREADS,$JAVA_TOOL_OPTIONS'", before, options)));
  };
  EXPECT_EQ(seen("", ""), ",");
  EXPECT_EQ(seen("", "--slots 1"), "1,-XX:ActiveProcessorCount=1");
  EXPECT_EQ(seen("", "--cpus 2"), "2,");
  EXPECT_EQ(seen("OMP_NUM_THREADS=7 JAVA_TOOL_OPTIONS=-ea", "--slots 1"), "7,-ea");
  EXPECT_EQ(seen("bridle run --slots 2", "--slots 1"), "1,-XX:ActiveProcessorCount=1");
}

TEST(FilePatterns, NameTheFilesOfADetachedJobInAnyDirectory) {
  const Agent agent;
  const std::string id =
      output_of(agent.shell("mkdir 100%j; cd 100%j; bridle run --detach --output %x-%j.log echo hello"));
  output_of(agent.bridle({"wait", id}));
  EXPECT_EQ(agent.read(fmt::format("100%j/echo-{}.log", id)), "hello\n");
  EXPECT_EQ(output_of(agent.bridle({"logs", id})), "hello");
  EXPECT_THAT(agent.bridle({"run", "--output", "%j.log", "true"}).err, testing::HasSubstr("--detach"));
}

}  // namespace
}  // namespace bridle::test
