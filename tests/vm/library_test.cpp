#include <gmock/gmock.h>

#include "tests/vm/site.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

class PackagedLibrary : public Site {};

TEST_F(PackagedLibrary, IsFoundByTheCompilerTheLoaderAndMan) {
  EXPECT_THAT(must("ldconfig --print-cache"), HasSubstr("libbridle.so.1"));
  EXPECT_THAT(must("man libbridle"), HasSubstr("lrmsig_register"));
  must("dpkg --install /opt/build/python3-bridle_*.deb");
  const Outcome outcome = as_user("owner", R"(set -e
    cc /opt/build/examples/lrmwarn.c -llrm -o lrmwarn
    bridle run --wall-time 31s -- ./lrmwarn
    bridle run --wall-time 31s -- python3 /opt/build/examples/train.py || test $? = 75)");
  EXPECT_THAT(output_of(outcome), HasSubstr("warned of: time\nstarting at step 0\nwarned of: time\n"));
}

}  // namespace
}  // namespace bridle::test
