#include <gmock/gmock.h>

#include "tests/vm/site.h"

namespace bridle::test {
namespace {

// The service sees homes as read-only and has a /tmp of its own, neither of which a restored job may inherit.
TEST_F(Site, AUsersJobIsVacatedAndRestoredAcrossARestartOfTheService) {
  // As on a real host, so that CRIU has to move the vDSO.
  must("sysctl kernel.randomize_va_space=2");
  const Json checks = Json::parse(as_user("owner", "bridle doctor --json").out).at("checks");
  const auto check = std::find_if(checks.begin(), checks.end(),
                                  [](const Json& each) { return each["name"] == "checkpoint"; });
  ASSERT_NE(check, checks.end());
  EXPECT_EQ((*check)["ok"], true) << *check;

  const std::string id =
      detach("owner",
             "--checkpoint criu --output saved -- sh -c "
             "'echo before; payload await restored; echo after; id -un >/tmp/restored; exit 7'");
  ASSERT_TRUE(eventually([] { return as_root("test -s ~owner/saved").status == 0; }));
  const std::string tables = must("nft list tables");
  output_of(as_user("owner", "bridle checkpoint --vacate " + id));
  EXPECT_EQ(must("nft list tables"), tables);
  must("systemctl restart bridled");
  EXPECT_EQ(record(id)["state"], "checkpointed");

  const Outcome ended = as_user("owner", "bridle restore " + id + "; touch restored; bridle wait " + id);
  EXPECT_EQ(ended.status, 7) << ended;
  EXPECT_EQ(must("cat ~owner/saved /tmp/restored"), "before\nafter\nowner");
  must("sysctl kernel.randomize_va_space=0");
}

}  // namespace
}  // namespace bridle::test
