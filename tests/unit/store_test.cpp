// The controller's store, in both databases.
#include <gmock/gmock.h>

#include "common/rpc/session_filter.h"
#include "common/store/event_query.h"
#include "common/store/job_pages.h"
#include "controller/store/copy.h"
#include "controller/store/leadership.h"
#include "tests/support/checked.h"
#include "tests/support/waiting.h"
#include "tests/unit/either_store.h"

namespace bridle::controller {
namespace {

using namespace std::chrono_literals;
using test::checked;
using testing::ElementsAre;

class Store : public test::EitherStore {
 protected:
  JobRecord add(const std::string& token, uid_t uid = 1000, std::optional<int64_t> row = std::nullopt) {
    JobRecord record{{.name = token, .user = fmt::format("user{}", uid), .uid = uid, .command = {token}}};
    record.events = {
        {.time = time_now(), .action = EventKind::kHold, .rule = Rule::kRequest, .message = token}};
    checked(store.add(
        record, token, "launch", [] { return "runtime"; }, row));
    record.events.clear();
    return record;
  }

  void end(JobRecord record, Time time = time_now()) {
    record.state = JobState::kEnded;
    record.reason = EndReason::kExited;
    record.ended_at = time;
    record.usage.cpu = 90s;
    checked(store.keep_for_rerun(record, "runtime"));
    checked(store.amend(record, "runtime"));
  }

  std::vector<std::string> column(const char* query) {
    std::vector<std::string> texts;
    checked(store.database().run(query, {}, [&](const Row& row) {
      texts.emplace_back(row.bytes(0));
      return Status();
    }));
    return texts;
  }

  int64_t footprint() {
    return checked(store.database().integer("SELECT bytes FROM footprints")).value_or(0);
  }

  ClusterStore store = open_store();
};
INSTANTIATE_TEST_SUITE_P(Both, Store, test::both_stores(), test::name_of_store);

TEST_P(Store, GivesNoIdTwiceAndSkipsNoneForAFailedRound) {
  checked(store.erase(add("a").id));
  EXPECT_FALSE(store.batch([&] { return add("b"), Status(fail("undone")); }));
  EXPECT_EQ(add("c").id.text, "c2");
  EXPECT_EQ(add("d", 1000, 7).id.text, "c7");
  checked(store.give_no_number_up_to(5));
  EXPECT_EQ(add("e").id.text, "c8");
}

TEST_P(Store, KeepsAnyBytesOfAUsersText) {
  for (const std::string text : {"caf\xc3\xa9", "\xff\xfe", "\\x41", "'; DROP TABLE jobs; --", "?1$1\n"}) {
    const JobId id = add(text).id;
    EXPECT_EQ(checked(store.token_of(id)), text);
    EXPECT_EQ(checked(store.job_with_token(1000, text)), id);
    EXPECT_EQ(checked(store.events(id)).at(0).message, text);
  }
}

TEST_P(Store, CountsWhatAUserTakesUntilItIsPurged) {
  const JobRecord record = add("a");
  const int64_t taken = footprint();
  EXPECT_GT(taken, std::ssize(encode(record)));
  EXPECT_TRUE(store.check_share(1000, "ada", {1}, {taken + 1}));
  EXPECT_FALSE(store.check_share(1000, "ada", {2}, {taken + 1}));
  end(record);
  EXPECT_TRUE(checked(store.job_to_run_again(record.id)));
  EXPECT_EQ(checked(store.purge({.user = "someone"})).count, 0);
  EXPECT_EQ(checked(store.purge({.user = "1000"})).count, 1);
  EXPECT_EQ(footprint(), 0);
}

TEST_P(Store, ExpiresOnlyOldJobsThatHaveNoImage) {
  end(add("old"), time_now() - 2400h);
  JobRecord saved = add("saved");
  saved.image = Image{1};
  end(saved, time_now() - 2400h);
  end(add("new"));
  EXPECT_EQ(checked(store.expire_reruns(10)), 2);
  EXPECT_EQ(checked(store.expire(time_now() - 1h, 10)), 1);
  EXPECT_THAT(column("SELECT name FROM job_records ORDER BY job"), ElementsAre("saved", "new"));
  EXPECT_EQ(checked(store.jobs_with_images()).size(), 1);
  EXPECT_EQ(checked(read_page(store.reader(), "c", {.all = true, .with_image = true}, {})).entries.size(), 1);
}

TEST_P(Store, ShowsAReaderOnlyWhatIsTheirs) {
  end(add("mine"));
  end(add("theirs", 1001));
  add("live");
  const JobPage page = checked(read_page(store.reader(), "c", {.all = true, .without_events = true}, 1000));
  EXPECT_THAT(page.live_ids(), ElementsAre(JobId{"c3"}));
  JobList list = fill_page(page, {});
  checked(list.unpack());
  ASSERT_EQ(list.records.size(), 2);
  EXPECT_THAT(list.records[0].command, ElementsAre("mine"));
  EXPECT_THAT(list.records[1].command, ElementsAre());
  EXPECT_EQ(checked(find_events(store.reader(), {.reader = 1001, .most = 10})).events.size(), 1);
}

TEST_P(Store, HasViewsThatNameTasksAsTheCommandsDo) {
  end(add("a"));
  end(add("b", 1000, row_key({"c1_12"}, "c")));
  EXPECT_THAT(
      column("SELECT job FROM job_records WHERE cpu_seconds = 90 AND ended_at > '2020-01-01' ORDER BY job"),
      ElementsAre("c1", "c1_12"));
}

TEST_P(Store, IsCopiedWholeToAFileAndOnToAServer) {
  end(add("\xff"));
  add("live");
  store.put(Bank{.name = "physics", .parent = "root"});
  store.put("debug", {.stopped = true});
  checked(store.give_no_number_up_to(40));
  const int64_t taken = footprint();
  checked(copy_to_file(*checked(store.reader()()), directory + "/copy.db"));
  const std::string server = test::make_database();
  store = checked(ClusterStore::open(checked(connect_as_controller(server, "test"))));
  add("replaced");
  checked(copy_to_server(checked(ClusterStore::open(directory + "/copy.db")).database(),
                         *checked(Postgres::connect(server, "test"))));
  EXPECT_EQ(footprint(), taken);
  EXPECT_EQ(checked(store.job_with_token(1000, "\xff")), JobId{"c1"});
  EXPECT_EQ(checked(store.live_jobs()).at(0).record.name, "live");
  EXPECT_TRUE(checked(store.accounts()).banks.contains("physics"));
  EXPECT_TRUE(checked(store.queue_states()).at("debug").stopped);
  EXPECT_EQ(add("next").id.text, "c41");
}

TEST(Leadership, PassesFromASilentLeaderWhichThenCannotWrite) {
  const std::string server = test::make_database();
  auto first = checked(connect_as_controller(server, "first"));
  // As try_to_lead does, but with no thread to speak for it.
  ASSERT_EQ(checked(first->integer("SELECT pg_try_advisory_lock(1114794340)")), 1);
  ClusterStore store = checked(ClusterStore::open(std::move(first)));
  const auto second = checked(connect_as_controller(server, "second"));
  EXPECT_FALSE(checked(try_to_lead(*second)));
  EXPECT_THAT(checked(find_standbys(store.database())), ElementsAre("second"));
  const int64_t epoch = checked(take_epoch(store.database()));
  EXPECT_FALSE(store.batch([&] {
    store.put(Bank{.name = "late"});
    EXPECT_TRUE(test::eventually(
        [&] { return checked(depose_silent_leader(*second)), checked(try_to_lead(*second)); }));
    return Status();
  }));
  EXPECT_EQ(checked(second->integer("SELECT count(*) FROM banks")), 0);
  EXPECT_GT(checked(take_epoch(*second)), epoch);
}

TEST(Leadership, AnEarlierEpochIsHeardOnlyIfItGoesOnSpeakingAlone) {
  SessionFilter filter;
  const Instant start = instant_now();
  EXPECT_TRUE(filter.admits(1, start));
  EXPECT_TRUE(filter.admits(2, start + 1s));
  EXPECT_FALSE(filter.admits(1, start + 2s));
  EXPECT_TRUE(filter.admits(2, start + 3s));
  EXPECT_FALSE(filter.admits(1, start + 1min));
  EXPECT_FALSE(filter.admits(1, start + 1min + 1s));
  EXPECT_TRUE(filter.admits(1, start + 1min + 4s));
}

}  // namespace
}  // namespace bridle::controller
