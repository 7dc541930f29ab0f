#include "controller/schedule/fair_share.h"

#include "tests/unit/schedule_site.h"

namespace bridle::schedule_test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;
using Numbers = std::vector<double>;

// For each job's user.
Numbers figures(const Site& site, double ShareTree::Node::*figure) {
  const ShareTree tree(site.situation());
  Numbers found;
  for (size_t request = 0; request < site.requests.size(); ++request) {
    found.push_back(tree.nodes().at(tree.account_of(request)).*figure);
  }
  return found;
}

// LCRM's published figures are rounded to two places before they are combined.
TEST(FairShare, GivesTheFiguresOfLcrmsExample) {
  Site site(1);
  site.bank("a", 82);
  site.bank("b", 18);
  site.bank("a1", 12, "a");
  site.bank("a2", 14, "a");
  for (const auto& [bank, user, usage] :
       {std::tuple("a1", "u1", 600), {"a1", "u2", 200}, {"a2", "u3", 100}, {"b", "u4", 100}}) {
    site.of(bank, user);
    site.used(bank, user, usage);
  }
  EXPECT_THAT(figures(site, &ShareTree::Node::normalised_shares),
              Pointwise(DoubleNear(0.002), Numbers{0.19, 0.19, 0.44, 0.18}));
  EXPECT_THAT(figures(site, &ShareTree::Node::normalised_usage),
              Pointwise(DoubleNear(1e-9), Numbers{0.6, 0.2, 0.1, 0.1}));
  EXPECT_THAT(figures(site, &ShareTree::Node::priority),
              Pointwise(DoubleNear(0.001), Numbers{0.295, 0.495, 0.670, 0.540}));
  EXPECT_THAT(site.plan(),
              ElementsAre("2 start n1", HasSubstr("3 wait"), HasSubstr("1 wait"), HasSubstr("0 wait")));

  site.requests.erase(site.requests.begin());
  EXPECT_NEAR(figures(site, &ShareTree::Node::normalised_shares).front(), 0.38, 0.002);
  EXPECT_NEAR(figures(site, &ShareTree::Node::priority).front(), 0.29, 0.001);
}

TEST(FairShare, AColleaguesUsageWeighsOnTheWholeGroupAsInPbs) {
  for (const bool is_still_active : {false, true}) {
    Site site(1);
    site.bank("A", 1);
    site.bank("B", 1);
    site.of("A", "user2");
    site.of("B", "user3");
    site.of("A", "user1");
    site.requests.resize(is_still_active ? 3 : 2);
    site.used("A", "user1", 4 * 30 * 86400);
    EXPECT_THAT(site.start_jobs(), ElementsAre("1"));
  }
}

TEST(FairShare, SharesDivideDownTheTreeAsInPbs) {
  Site site(1);
  site.bank("first", 10);
  site.bank("second", 20);
  site.bank("third", 10);
  site.of("first", "a");
  site.of("third", "b");
  for (const char* user : {"c", "d", "e", "f"}) {
    site.of("second", user);
  }
  EXPECT_THAT(figures(site, &ShareTree::Node::normalised_shares),
              ElementsAre(0.25, 0.25, 0.125, 0.125, 0.125, 0.125));
  EXPECT_THAT(figures(site, &ShareTree::Node::priority), testing::Each(0.5));
}

TEST(FairShare, EachWeightAndRateCounts) {
  FairShareSettings settings{
      .cpu_weight = 1, .memory_weight = 10, .connect_weight = 100, .standby_rate = 0.25};
  const Usage used{.cpu = 3s, .wall = 2s, .sampled = {.memory_byte_seconds = 5.0 * (1 << 30)}};
  EXPECT_EQ(cost_of(settings, used, Cpus::whole(4), JobClass::kNormal, kUsualChoice), 853);
  EXPECT_EQ(cost_of(settings, used, Cpus::whole(4), JobClass::kStandby, kUsualChoice), 853 * 0.25);
  EXPECT_EQ(cost_of(settings, used, Cpus::whole(4), JobClass::kExpedite, 1), 853 * 3);

  Account account{.usage = 800};
  charge(settings, account, 100, 2 * settings.half_life, Time(2 * settings.half_life));
  EXPECT_EQ(account.usage, 200 + 50);

  EXPECT_DOUBLE_EQ(fair_share_priority({.usage_weight = 0.5, .share_weight = 0.25}, 0.4, 0.2), 0.1 + 0.3);
  EXPECT_DOUBLE_EQ(fair_share_priority({.exponential_weight = 1}, 0.4, 0.2), 0.75);
  EXPECT_DOUBLE_EQ(fair_share_priority({.exponential_weight = 0.5}, 0.4, 0), 0.85);
}

TEST(FairShare, ARunningJobCostsBeforeItHasUsedAnything) {
  Site site(2);
  site.of("root", "ada").duration = 1h;
  site.start_jobs();
  site.of("root", "ada");
  site.of("root", "bob");
  EXPECT_EQ(figures(site, &ShareTree::Node::usage).front(), 4 * 1800);
  EXPECT_EQ(site.plan().front(), "2 start n2");
  site.settings.fair_share.anticipated_cost = 0;
  EXPECT_EQ(site.plan().front(), "1 start n2");
}

TEST(Priority, IsTheWeightedSumUnlessItIsForced) {
  Site site(2);
  site.settings.priority = {
      .fair_share = 2, .aging = 3, .size = 4, .choice = 5, .aging_time = 1h, .aging_jobs = 2};
  site.running({"n1", "n2"}, 4);
  site.queued(1, 2).aging_since = site.now - 30min;
  site.queued(1, 2).choice = 1;
  const Priority parts = site.decision_on(1).priority;
  EXPECT_THAT((Numbers{parts.fair_share, parts.aging, parts.size, parts.choice, parts.total()}),
              ElementsAre(1, 0.375, 1, 2.5, 4.875));
  EXPECT_EQ(site.decide().front().request, 2);
  site.queued(1, 1).forced_priority = 8;
  EXPECT_EQ(site.decide().front().request, 3);
  EXPECT_FALSE(site.decide().front().ages);

  site.requests.erase(site.requests.begin());
  site.requests.back().forced_priority = 0;
  EXPECT_EQ(site.plan().back(), "2 wait: its priority has been forced to 0");
}

TEST(Caps, EachHoldsBackByItsNameUnlessTheJobIsExempt) {
  const int64_t hour = Duration(1h).count();
  for (const CapRule& rule : {CapRule{Cap::kRunning, "", 1},
                              {Cap::kNodes, "*", 2},
                              {Cap::kNodeTime, "ada", 4 * hour},
                              {Cap::kJobNodes, "", 1},
                              {Cap::kJobSlots, "", 7},
                              {Cap::kJobTime, "", hour}}) {
    Site site(4);
    site.bank("lab", 1);
    site.bank("team", 1, "lab");
    site.of("lab", "ada").duration = 1h;
    site.start_jobs();
    site.accounts.banks.at("lab").caps = {rule};
    site.of("team", "ada", 2).duration = 2h;
    site.of("root", "ada");
    EXPECT_THAT(
        site.decision_on(1).reason,
        testing::AllOf(HasSubstr("bank lab allows"), HasSubstr(fmt::format("'{}'", word_for(rule.cap)))));
    EXPECT_EQ(site.decision_on(2).kind, Kind::kStart);
    site.requests[1].exempt = {rule.cap};
    EXPECT_EQ(site.decision_on(1).kind, Kind::kStart);
  }
}

TEST(Caps, AUsersOwnReplacesThatForEachUserAndEveryConditionIsGiven) {
  Site site(3);
  site.accounts.banks.at("root").caps = {
      {Cap::kRunning, "*", 1}, {Cap::kRunning, "bob", 2}, {Cap::kNodes, "", 3}};
  for (const char* user : {"ada", "ada", "bob", "bob"}) {
    site.of("root", user);
  }
  EXPECT_THAT(site.start_jobs(), ElementsAre("0", "2", "3"));
  EXPECT_EQ(site.decision_on(1).reason, "the cluster allows each user 1 running job (the limit 'running')");
  EXPECT_THAT(site.decision_on(1).further_reasons,
              ElementsAre(HasSubstr("3 nodes at once"), HasSubstr("and finds 0")));
}

TEST(Caps, SmallJobsDoNotGoOnTakingWhatAWideOneWaitsFor) {
  for (const bool by_stake : {false, true}) {
    Site site(4);
    site.settings.fair_share.stakeholders = by_stake;
    site.bank("a", 1).caps.resize(by_stake ? 0 : 1, {Cap::kNodes, "", 2});
    site.bank("b", 1);
    site.of("a", "ada");
    site.start_jobs();
    site.of("a", "ada", 2).forced_priority = 9;
    site.of("a", "ada").forced_priority = 8;
    site.of("b", "bob");
    EXPECT_THAT(site.start_jobs(), ElementsAre("3"));
  }
}

TEST(Caps, ALongGraceCountsAsTime) {
  Site site(1);
  site.accounts.banks.at("root").caps = {{Cap::kJobTime, "", Duration(1h).count()}};
  site.queued(1, 1).duration = 1h;
  site.requests[0].grace = 1min;
  EXPECT_EQ(site.decision_on(0).kind, Kind::kStart);
  site.requests[0].grace = 2min;
  EXPECT_THAT(site.decision_on(0).reason, HasSubstr("'job-time'"));
}

TEST(Stakeholders, LendWhatTheirOwnJobsCannotUseAndHaveAllThatIsKeptForThem) {
  Site site(2);
  site.settings.fair_share.stakeholders = true;
  site.bank("a", 1);
  site.bank("b", 1);
  site.of("a", "ada", 2);
  site.of("b", "bob").forced_priority = 0;
  EXPECT_EQ(site.decision_on(0).kind, Kind::kStart);
  for (Host& host : site.hosts) {
    host.draining = true;
    host.kept_bank = "a";
  }
  EXPECT_EQ(site.decision_on(0).kind, Kind::kStart);
}

TEST(Stakeholders, BorrowOnlyFromThoseWithNothingWaiting) {
  Site site(4);
  site.settings.fair_share.stakeholders = true;
  site.bank("a", 2);
  site.bank("b", 1);
  site.bank("c", 1);
  for (int count = 0; count < 4; ++count) {
    site.of("a", "ada").choice = 1;
  }
  Site alone = site;
  EXPECT_EQ(alone.start_jobs().size(), 4);
  site.used("b", "bob", 1000);
  site.of("b", "bob");
  EXPECT_THAT(site.decision_on(3).reason, HasSubstr("bank a would pass its share of 8 slots"));
  EXPECT_THAT(site.start_jobs(), ElementsAre("0", "1", "2", "4"));
}

TEST(Stakeholders, JobsWiderThanTheirSharesDoNotWaitForEachOther) {
  Site site(4);
  site.settings.fair_share.stakeholders = true;
  for (const char* name : {"a", "b"}) {
    site.bank(name, 1);
    site.of(name, name, 3);
  }
  EXPECT_THAT(site.start_jobs(), ElementsAre("0"));
}

TEST(GpuAllocation, IsNeededOnceThereAreBanksAndRunsOut) {
  Site site(1);
  site.hosts[0].offer.gpus = site.hosts[0].size.gpus = 1;
  EXPECT_EQ(refusal(check_gpu_allocation(site.accounts, "root")), "(accepted)");
  site.bank("lab", 1);
  site.bank("team", 1, "lab");
  site.of("team", "ada").demand.gpus = 1;
  EXPECT_THAT(site.decision_on(0).reason, HasSubstr("team has none"));
  site.accounts.banks.at("lab").gpu_time = 2h;
  EXPECT_EQ(site.decision_on(0).kind, Kind::kStart);
  site.accounts.balances[{"team", "bob"}] = {.bank = "team", .user = "bob", .gpu_time = 2h};
  EXPECT_THAT(site.decision_on(0).reason, HasSubstr("bank lab has used up its 2h"));
}

}  // namespace
}  // namespace bridle::schedule_test
