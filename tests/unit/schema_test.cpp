#include <gmock/gmock.h>

#include "agent/state/plans.h"
#include "agent/state/runtime_state.h"
#include "agent/state/standing.h"
#include "bridle.pb-c.h"
#include "checkpoint/formats/formats.h"
#include "common/proto/codec.h"
#include "controller/model/cluster_job.h"
#include "tools/stream/messages.h"

namespace bridle {
namespace {

template <typename... Messages>
void expect_agreement() {
  for (const auto& mismatches : {schema_mismatches<Messages>()...}) {
    EXPECT_THAT(mismatches, testing::IsEmpty());
  }
}

// These hold all the others.
TEST(Schema, HasAFieldForEachMemberAndNoOther) {
  expect_agreement<Request, Reply, ClusterMessage, Envelope>();
  expect_agreement<RuntimeState, Launch, ParentCgroupRecord, Drain, Plan, Penalty, SliceChange, ClosedGpu,
                   LocalAccounts>();
  expect_agreement<controller::ClusterRuntimeState, controller::KnownNode, Account>();
  expect_agreement<stream::Packet, stream::Control>();
  expect_agreement<checkpoint::Manifest, checkpoint::Order, checkpoint::Outcome>();
}

struct WrongRlimit {
  int resource = 0;
  Bytes soft;
  bool sticky = false;
  BRIDLE_FIELDS(resource, soft, sticky);
};

TEST(Schema, ADisagreementIsNamed) {
  std::vector<std::string> found;
  codec::compare<WrongRlimit>(bridle__rlimit__descriptor, found);
  EXPECT_THAT(found, testing::ElementsAre("Rlimit has no field for the member soft",
                                          "Rlimit has no field for the member sticky",
                                          "Rlimit has no member for the field soft",
                                          "Rlimit has no member for the field hard"));
}

template <typename Enum, typename Other>
void expect_has_the_words_of() {
  for (const std::string_view word : words_of(Other{})) {
    EXPECT_TRUE(from_word<Enum>(word)) << word;
  }
}

TEST(Schema, EventsHaveAKindOrARuleForAllThatIsSpeltLikeOne) {
  expect_has_the_words_of<EventKind, Action>();
  expect_has_the_words_of<EventKind, BankChange>();
  expect_has_the_words_of<Rule, EndReason>();
  expect_has_the_words_of<Rule, SuspendReason>();
  expect_has_the_words_of<Rule, StopCause>();
}

}  // namespace
}  // namespace bridle
