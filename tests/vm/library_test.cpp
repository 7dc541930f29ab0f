#include <gmock/gmock.h>

#include "tests/vm/site.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

class PackagedLibrary : public Site {};

TEST_F(PackagedLibrary, IsFoundByTheCompilerTheLoaderAndMan) {
  EXPECT_THAT(must("ldconfig --print-cache"), HasSubstr("libbridle.so.1"));
  EXPECT_THAT(must("man libbridle"), HasSubstr("lrmsig_register"));
  const Outcome outcome = as_user("owner", R"(set -e
    cc /opt/build/examples/lrmwarn.c -llrm -o lrmwarn
    bridle run --wall-time 31s -- ./lrmwarn
    bridle run --wall-time 31s -- python3 /opt/build/examples/wait.py)");
  EXPECT_THAT(output_of(outcome), HasSubstr("warned of: time\nwarned of: time\n"));
}

}  // namespace
}  // namespace bridle::test
