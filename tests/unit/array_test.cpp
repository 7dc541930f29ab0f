#include <gmock/gmock.h>

#include <set>

#include "common/store/job_rows.h"
#include "common/text/array_text.h"
#include "tests/unit/properties.h"

namespace bridle {
namespace {

TEST(Indexes, AreReadAsPeopleTypeThem) {
  for (const auto& [typed, meant] : {std::pair("1-100:2,200", "1-99:2,200"),
                                     {" [3, 1 - 2] ", "1-2,3"},
                                     {"1-5,3-8,", "1-8"},
                                     {"1-9:2,2-10:2", "1-10"},
                                     {"0-12:4,4", "0-12:4"},
                                     {"007", "7"}}) {
    EXPECT_EQ(format_indexes(parse_indexes(typed).value()), meant);
  }
  for (const char* typed :
       {"", "-1", "1-", "1:2", "1-4:0", "1..4", "1-10000000", "1-9999999:2,1-9999999:3"}) {
    EXPECT_FALSE(parse_indexes(typed)) << typed;
  }
}

TEST(Indexes, BehaveLikeASet) {
  expect_always([] {
    const IndexSet whole =
        parse_indexes(fmt::format("{}-20:{},{}-40:{}", pick(0, 9), pick(1, 4), pick(10, 30), pick(1, 4)))
            .value();
    IndexSet some;
    std::set<int64_t> model;
    for (int64_t steps = pick(0, 80); steps > 0; --steps) {
      if (const int64_t index = pick(0, 40); pick(0, 2) == 0) {
        RC_ASSERT(some.erase(index) == (model.erase(index) > 0));
      } else if (whole.contains(index)) {
        some.insert(index, whole);
        model.insert(index);
      }
    }
    RC_ASSERT(some.is_well_formed() && some.size() == std::ssize(model));
    RC_ASSERT(some.members() == std::vector(model.begin(), model.end()));
    RC_ASSERT(intersection(whole, some).members() == some.members());
  });
}

TEST(JobRows, GiveEachTaskAKeyOfItsOwnInOrder) {
  int64_t last = kBeforeAllRows;
  for (const char* text : {"c1_0", "c1_9999999", "c2_0", "c274877906944_7", "c1", "c2"}) {
    const int64_t key = row_key({text}, "c").value_or(kBeforeAllRows);
    EXPECT_GT(key, std::exchange(last, key)) << text;
    EXPECT_EQ(id_of_row(key, "c").text, text);
  }
  for (const char* text : {"c1_", "c1_01", "c1_1-2", "c1_10000000", "c_1", "c1_1_1", "c1_../x"}) {
    EXPECT_FALSE(row_key({text}, "c")) << text;
  }
}

}  // namespace
}  // namespace bridle
