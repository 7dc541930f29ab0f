#include <gmock/gmock.h>

#include "tests/support/process.h"

namespace bridle::test {
namespace {

// Without these the VM would cover nothing that the host does not.
TEST(Machine, HasSystemdSwapAndOnlyCgroupV2) {
  EXPECT_EQ(output_of(run_command({"systemctl", "is-system-running"})), "running");
  EXPECT_EQ(output_of(run_command({"findmnt", "-nt", "cgroup,cgroup2", "-o", "FSTYPE"})), "cgroup2");
  EXPECT_THAT(output_of(run_command({"swapon", "--show"})), testing::HasSubstr("partition"));
}

}  // namespace
}  // namespace bridle::test
