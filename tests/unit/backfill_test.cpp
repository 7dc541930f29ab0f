#include "controller/schedule/windows.h"
#include "tests/unit/schedule_site.h"

namespace bridle::schedule_test {
namespace {

using testing::IsEmpty;

TEST(Backfill, LetsJobsAheadOnlyIfTheyEndInTimeOrUseSpareRoom) {
  Site site(4);
  site.settings.priority = {0, 0, 0, 0};
  site.running({"n1", "n2"}, 4).duration = 1h;
  site.queued(3, 4).duration = 2h;
  site.queued(1, 4).duration = 1h;
  site.queued(1, 4).duration = 5h;
  EXPECT_THAT(site.plan(), ElementsAre(HasSubstr("1 wait"), "2 start n3", "3 start n4"));
  site.requests[2].grace = 10s;
  EXPECT_THAT(site.plan(), ElementsAre(HasSubstr("1 wait"), "2 start n4",
                                       "3 wait: job 1 is ahead of it, and it does not fit in before"));
  EXPECT_EQ(site.decision_on(1).time, site.now + 1h);
  EXPECT_EQ(site.decision_on(3).time, site.now + 1h + 10s);

  site.requests[0].duration = Duration::max();
  EXPECT_THAT(site.start_jobs(), IsEmpty());
  EXPECT_EQ(site.decision_on(1).time, std::nullopt);
}

TEST(Backfill, EstimatesTheStartOfEachJobInTheQueue) {
  Site site(2);
  site.running({"n1"}, 4).duration = 1h;
  site.running({"n2"}, 4).duration = 90min;
  for (int count = 0; count < 4; ++count) {
    site.queued(1, 4).duration = 2h;
  }
  std::vector<Duration> waits;
  for (const Decision& decision : site.decide()) {
    waits.push_back(decision.time.value() - site.now);
  }
  EXPECT_THAT(waits, ElementsAre(1h, 90min, 3h, 210min));
}

TEST(Backfill, LeavesTheFirstJobItsPartOfALimit) {
  for (const bool of_the_domain : {false, true}) {
    Site site(3);
    site.settings.priority = {0, 0, 0, 0};
    if (of_the_domain) {
      site.settings.domains = {{.name = "all", .nodes = {"n1", "n2", "n3"}, .each_user = {.jobs = 1}}};
    } else {
      site.accounts.banks.at("root").caps = {{Cap::kRunning, "*", 1}};
    }
    JobRequest& other = site.running({"n1", "n2"}, 4);
    other.owner = {1001, "bob"};
    other.duration = 1h;
    site.queued(2, 4);
    site.queued(1, 4).duration = 2h;
    EXPECT_EQ(site.decision_on(2).kind, Kind::kWait);
    site.requests[2].duration = 1h;
    EXPECT_EQ(site.decision_on(2).kind, Kind::kStart);
  }
}

Site site_with_reservation() {
  Site site(2);
  site.bank("forecast", 1);
  site.bank("night", 1, "forecast");
  site.accounts.reservations = {{.name = "run",
                                 .nodes = {"n1", "n2"},
                                 .start = site.now + 1h,
                                 .length = 30min,
                                 .every = 6h,
                                 .banks = {"forecast"}}};
  return site;
}

TEST(Reservations, KeepOutJobsThatWouldOverrun) {
  Site site = site_with_reservation();
  site.queued(1, 1).duration = 2h;
  site.queued(1, 1);
  site.queued(1, 1).duration = 59min;
  site.of("night", "eve", 1, 1).duration = 10min;
  site.queued(1, 1, JobClass::kStandby);
  EXPECT_THAT(site.decision_on(0).reason,
              testing::AllOf(HasSubstr("reservation run"), HasSubstr("would not end")));
  EXPECT_EQ(site.decision_on(0).time, site.now + 90min);
  EXPECT_THAT(site.decision_on(1).reason, HasSubstr("no --wall-time"));
  EXPECT_THAT(site.start_jobs(), testing::UnorderedElementsAre("2", "3", "4"));
}

TEST(Reservations, OweNothingToTheJobsThatTheyShutOut) {
  Site site = site_with_reservation();
  site.now += 7h + 1min;
  site.queued(2, 4).forced_priority = 9;
  site.requests[0].duration = 1h;
  site.of("night", "eve", 2);
  EXPECT_THAT(site.plan(), ElementsAre(HasSubstr("0 wait: reservation run has nodes that it needs until"),
                                       "1 start n1 n2"));
}

TEST(Reservations, WarnAndPreemptInTimeAndLetJobsGoOnAfterwards) {
  Site site = site_with_reservation();
  const Time start = site.now + 1h;
  site.running({"n1"}, 2);
  site.running({"n1"}, 1).duration = 59min;
  site.running({"n1"}, 1).bank = "night";
  JobRequest& killed = site.running({"n2"}, 1);
  killed.preempt_mode = OnPreempt::kKill;
  killed.grace = 10s;
  EXPECT_THAT(site.plan(), ElementsAre("0 announce", "3 announce"));
  EXPECT_EQ(site.requests[0].preempt_at = site.decision_on(0).time, start - 2s);
  EXPECT_EQ(site.requests[3].preempt_at = site.decision_on(3).time, start - 12s);
  EXPECT_THAT(site.plan(), IsEmpty());

  Site called_off = site;
  called_off.accounts.reservations.clear();
  EXPECT_EQ(called_off.decision_on(0).kind, Kind::kAnnounce);
  EXPECT_EQ(called_off.decision_on(0).time, std::nullopt);

  site.let_pass(1h - 12s);
  EXPECT_THAT(site.plan(), ElementsAre("2 preempt"));
  site.requests.resize(1);
  site.let_pass(10s);
  EXPECT_THAT(site.plan(), ElementsAre("0 preempt"));
  site.requests[0].standing = Standing::kPreempted;
  site.requests[0].was_displaced = true;
  EXPECT_THAT(site.plan(), ElementsAre(HasSubstr("0 wait: reservation run")));
  site.let_pass(30min + 2s);
  EXPECT_THAT(site.plan(), ElementsAre("0 resume"));
}

TEST(Reservations, CutShortTheGraceOfAJobThatIsLeaving) {
  Site site = site_with_reservation();
  site.running({"n1"}, 1).standing = Standing::kLeaving;
  EXPECT_THAT(site.plan(), IsEmpty());
  site.now += 1h - 1s;
  EXPECT_THAT(site.plan(), ElementsAre("0 hurry"));
  site.requests[0].preempt_at = site.decision_on(0).time;
  EXPECT_THAT(site.plan(), IsEmpty());
}

TEST(Reservations, DoNotHideAStartThatIsManyWindowsAway) {
  Site site = site_with_reservation();
  JobRequest& lasting = site.running({"n1", "n2"}, 4);
  lasting.bank = "forecast";
  lasting.duration = std::chrono::days(36000);
  site.queued(1, 1).duration = 2h;
  EXPECT_EQ(site.decision_on(1).time, site.now + std::chrono::days(36000) + 90min);
}

TEST(Reservations, TakeTheNodesWhereTheyDoLeastHarm) {
  Site site(4);
  site.running({"n1"}, 4);
  site.running({"n2"}, 4).duration = 1min;
  site.accounts.reservations = {
      {.name = "daily", .nodes = {"n3"}, .start = site.now, .length = 1h, .every = 24h}};
  Reservation wanted{.name = "new", .start = site.now + 48h + 30min, .length = 1h};
  EXPECT_THAT(choose_reserved_nodes(site.situation(), wanted, 2).value(), ElementsAre("n2", "n4"));
  EXPECT_THAT(refusal(choose_reserved_nodes(site.situation(), wanted, 4)), HasSubstr("finds 3"));
  wanted.start += 30min;
  EXPECT_EQ(choose_reserved_nodes(site.situation(), wanted, 4).value().size(), 4);
}

TEST(Drain, SparesTheSubtreeOfTheBankThatItKeeps) {
  Site site(1);
  site.bank("forecast", 1);
  site.bank("night", 1, "forecast");
  site.hosts[0].draining = true;
  site.hosts[0].kept_bank = "forecast";
  site.queued(1, 1).choice = 1;
  site.of("night", "eve");
  EXPECT_THAT(site.plan(), ElementsAre(HasSubstr("n1 is kept for bank forecast"), "1 start n1"));
}

TEST(ReservationProperties, TwoCoincideJustIfSomeMinuteIsInBoth) {
  expect_always([] {
    const auto any = [] {
      const auto length = std::chrono::minutes(pick(1, 5));
      return Reservation{.start = Time(std::chrono::minutes(pick(0, 30))),
                         .length = length,
                         .every = pick(0, 2) == 0
                                      ? std::nullopt
                                      : std::optional<Duration>(length + std::chrono::minutes(pick(1, 12)))};
    };
    const auto holds = [](const Reservation& each, Time time) {
      return time >= each.start && (time - each.start) % each.every.value_or(Duration::max()) < each.length;
    };
    const std::array both{any(), any()};
    bool shared = false;
    for (Time time; time < Time(6h); time += 1min) {
      shared |= holds(both[0], time) && holds(both[1], time);
    }
    RC_ASSERT(ever_coincide(both[0], both[1]) == shared);
  });
}

void submit_timed(Site& site) {
  JobRequest& request = site.of("root", pick(0, 1) == 0 ? "ada" : "bob",
                                pick(0, 1) == 0 ? pick(1, std::ssize(site.hosts)) : 1, pick(1, 4));
  request.demand.memory = mebibytes(1024 * pick(0, 3));
  request.duration = std::chrono::minutes(pick(1, 6));
}

void check_room(const Site& site) {
  for (const Host& host : site.hosts) {
    Resources held;
    for (const JobRequest& request : site.requests) {
      if (std::ranges::count(request.placed, host.name) > 0) {
        held = {held.slots + request.demand.slots, held.memory + request.demand.memory};
        for (const Reservation& reservation : site.accounts.reservations) {
          RC_ASSERT(reservation.nodes.front() != host.name ||
                    window_after(reservation, site.now) >= site.now + request.duration);
        }
      }
    }
    RC_ASSERT(held.slots <= host.offer.slots && held.memory <= host.offer.memory);
  }
}

// When the first job that must wait would start, if no job behind it were there.
Time start_without_backfill(Site site, const std::string& first) {
  for (bool behind = false; const Decision& decision : site.decide()) {
    site.requests[decision.request].duration *= behind ? 0 : 1;
    behind |= site.requests[decision.request].id.text == first;
  }
  for (site.let_pass(0s); std::ranges::count(site.start_jobs(), first) == 0; site.let_pass(1min)) {
    RC_ASSERT(site.now < Time(100h));
  }
  return site.now;
}

TEST(BackfillProperties, NeverDelaysTheFirstJobNorOvercommitsANode) {
  int64_t backfilled = 0;
  expect_always(
      [&] {
        Site site(pick(1, 4));
        site.settings.priority = {0, 0, 0, 0};
        if (pick(0, 2) == 0) {
          site.accounts.reservations = {{.name = "r",
                                         .nodes = {"n1"},
                                         .start = site.now + std::chrono::minutes(pick(0, 5)),
                                         .length = 2min,
                                         .every = 10min}};
        }
        std::map<std::string, Time> due;
        for (int64_t step = 0; step < 4 || !site.requests.empty(); ++step) {
          for (int64_t count = step < 4 ? pick(0, 3) : 0; count > 0; --count) {
            submit_timed(site);
          }
          const std::vector<Decision> decisions = site.decide();
          if (const auto first = std::ranges::find(decisions, Kind::kWait, &Decision::kind);
              first != decisions.end()) {
            const std::string id = site.requests[first->request].id.text;
            if (!due.contains(id)) {
              due[id] = start_without_backfill(site, id);
            }
            RC_ASSERT(site.now < due[id] && first->time == due[id]);
            backfilled += std::ranges::count(first, decisions.end(), Kind::kStart, &Decision::kind);
          }
          site.start_jobs();
          check_room(site);
          site.let_pass(1min);
        }
      },
      150);
  EXPECT_GT(backfilled, 50);
}

TEST(BackfillProperties, LeavingOutTheReasonsChangesNoStart) {
  expect_always(
      [] {
        Site site(pick(1, 4));
        for (int step = 0; step < 8; ++step) {
          submit_timed(site);
          submit_timed(site);
          Situation terse = site.situation();
          terse.explains = false;
          Names started;
          for (const Decision& decision : schedule(terse)) {
            if (decision.kind == Kind::kStart) {
              started.push_back(site.requests[decision.request].id.text);
            }
          }
          RC_ASSERT(site.start_jobs() == started);
          site.let_pass(1min);
        }
      },
      150);
}

// How long a wide job of a user with no claim to the machine waits, while others keep it full.
std::optional<Duration> wait_of_the_least_favoured(double aging) {
  Site site(pick(2, 3));
  site.settings.priority = {.aging = aging, .aging_time = 20min};
  site.used("root", "eve", 1e12);
  site.running({"n1"}, 1).duration = 2min;
  site.of("root", "eve", std::ssize(site.hosts)).choice = 0;
  site.requests.back().duration = 1min;
  for (Duration waited{}; waited < 150min; waited += 1min) {
    while (std::ranges::count(site.requests, Standing::kQueued, &JobRequest::standing) < 8) {
      submit_timed(site);
    }
    if (std::ranges::count(site.start_jobs(), "1") > 0) {
      return waited;
    }
    site.let_pass(1min);
  }
  return std::nullopt;
}

TEST(PriorityProperties, WithAgingNoJobStarves) {
  expect_always(
      [] {
        RC_ASSERT(wait_of_the_least_favoured(0.1).has_value());
        RC_ASSERT(!wait_of_the_least_favoured(0).has_value());
      },
      20);
}

}  // namespace
}  // namespace bridle::schedule_test
