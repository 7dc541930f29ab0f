#include "enforce/policy/cores.h"

#include <gmock/gmock.h>

namespace bridle {
namespace {

using testing::ElementsAre;

// Two packages of two cores, each with two threads, numbered as Linux does.
const Topology kHost{{0, 1, 2, 3, 4, 5, 6, 7}, {0, 1, 4, 5}, {2, 3, 6, 7}, {0, 4}, {1, 5}, {2, 6}, {3, 7}};

TEST(Cores, OfAJobShareAsMuchAsTheyCan) {
  EXPECT_THAT(choose_cores(kHost, kHost[0], 2), ElementsAre(0, 4));
  EXPECT_THAT(choose_cores(kHost, {1, 2, 3, 4, 5, 6, 7}, 4), ElementsAre(2, 3, 6, 7));
  EXPECT_THAT(choose_cores(kHost, {1, 2, 3, 5, 6, 7}, 5), ElementsAre(1, 2, 3, 6, 7));
}

TEST(Cores, ThatAreWholeAreLeftForWiderJobs) {
  EXPECT_THAT(choose_cores(kHost, {0, 1, 2, 3, 4, 5, 6}, 1), ElementsAre(3));
  EXPECT_THAT(choose_cores(kHost, {0, 1, 2, 4, 5, 6}, 2), ElementsAre(2, 6));
  EXPECT_THAT(choose_cores(kHost, {0, 1}, 3), testing::IsEmpty());
}

}  // namespace
}  // namespace bridle
