#include "tests/unit/schedule_site.h"

namespace bridle::schedule_test {
namespace {

TEST(Schedule, PacksToKeepNodesWholeAndGpusFree) {
  Site site(4);
  site.hosts[0].offer.gpus = site.hosts[0].size.gpus = 1;
  site.running({"n3"}, 1);
  site.running({"n4"}, 2);
  site.queued(1, 2);
  site.queued(1, 1);
  site.queued(1, 4);
  EXPECT_THAT(site.plan(), ElementsAre("2 start n4", "3 start n3", "4 start n2"));
}

TEST(Schedule, ABlockedJobKeepsTheNodesThatItCouldUseAndNoOthers) {
  Site site(3);
  site.hosts[0].features = site.hosts[1].features = {"ib"};
  site.running({"n1"}, 3);
  site.queued(2, 2).features = {"ib"};
  site.queued(1, 1).features = {"ib"};
  site.queued(1, 1);
  EXPECT_THAT(site.plan(), ElementsAre("1 wait: it needs 2 nodes with 2 free slots, and finds 1",
                                       "2 wait: job 1 is ahead of it", "3 start n3"));
}

TEST(Schedule, AJobThatMoreRoomWouldNotHelpBlocksNoOne) {
  Site site(3);
  site.hosts[2].up = false;
  site.settings.domains = {{.name = "all", .nodes = {"n1", "n2", "n3"}, .each_user = {.jobs = 1}}};
  site.queued(3, 1);
  site.queued(1, 1);
  site.queued(1, 1);
  site.queued(1, 1).owner.uid = 1001;
  EXPECT_THAT(site.plan(),
              ElementsAre("0 wait: it needs 3 nodes, and finds 2 in service: n3 is down", "1 start n1",
                          "2 wait: domain all allows each user 1 job at once (user_jobs)", "3 start n1"));
}

TEST(Schedule, AJobSpansRegionsWithinTheirLimitsButNeverDomains) {
  Site site(5);
  site.settings.domains = {{.name = "a", .nodes = {"n4"}}, {.name = "b", .nodes = {"n5"}}};
  site.settings.regions = {
      {.name = "r", .domain = "a", .nodes = {"n1", "n2", "n3"}, .in_all = {.slots = Cpus::whole(5)}}};
  site.queued(3, 2);
  site.queued(2, 2);
  EXPECT_THAT(site.plan(),
              ElementsAre("0 start n1 n2 n4", "1 wait: region r allows 5 slots at once (total_slots)"));
  EXPECT_EQ(site.refusal_of(site.queued(5, 1)),
            "it needs 5 nodes, and domain a has 4; it needs 5 nodes, and domain b has 1");
  EXPECT_EQ(site.refusal_of(site.queued(3, 4)), "region r allows 5 slots at once (total_slots)");
}

TEST(Schedule, OverflowNodesTakeOnlyJobsWiderThanTheRest) {
  Site site(3);
  site.settings.domains = {{.name = "all", .nodes = {"n2", "n3"}, .overflow = {"n1"}}};
  site.queued(3, 2);
  site.queued(1, 2);
  site.queued(2, 2);
  EXPECT_THAT(site.plan(), ElementsAre("0 start n1 n2 n3", "1 start n2", HasSubstr("finds 1")));
}

TEST(Schedule, EachGateRefusesByItsKey) {
  const std::pair<Gate, const char*> rows[] = {
      {{.users = {"bob"}}, "does not admit user ada (users)"},
      {{.groups = {"wheel"}}, "(groups)"},
      {{.users = {"bob"}, .groups = {"staff"}}, "(accepted)"},
      {{.users = {"1000"}}, "(accepted)"},
      {{.min_nodes = 3}, "at least 3 nodes (min_nodes)"},
      {{.max_nodes = 1}, "at most 1 node (max_nodes)"},
      {{.min_slots = Cpus::whole(5)}, "(min_slots)"},
      {{.max_slots = Cpus::whole(3)}, "(max_slots)"},
      {{.features = {"ib"}}, "ask for ib (features)"},
      {{.gpus = true}, "ask for GPUs (gpus)"},
      {{.manner = JobManner::kInteractive}, "only interactive jobs (kind)"}};
  for (const auto& row : rows) {
    for (const auto zones : {&PlacementSettings::domains, &PlacementSettings::regions}) {
      Site site(2);
      site.settings.*zones = {{.name = "z", .nodes = {"n1", "n2"}, .gate = row.first}};
      EXPECT_THAT(site.refusal_of(site.queued(2, 2)), HasSubstr(row.second));
    }
  }
}

TEST(Schedule, RefusesBySizeWhateverIsDownOrBusy) {
  Site site(2);
  site.hosts[0].up = false;
  site.hosts[1].offer = {};
  EXPECT_EQ(site.refusal_of(site.queued(2, 4)), "(accepted)");
  EXPECT_EQ(site.refusal_of(site.queued(1, 8)),
            "it needs 8 slots on a node, and 4 is the most on any in the cluster");
  EXPECT_EQ(site.refusal_of({.features = {"ib"}}),
            "it needs 1 node with the feature ib, and the cluster has 0");
  EXPECT_THAT(site.refusal_of({.demand = {.memory = mebibytes(8192)}}), HasSubstr("8G of memory"));
  EXPECT_THAT(site.refusal_of({.demand = {.gpus = 1}}), HasSubstr("1 GPU"));
  EXPECT_THAT(Site(0).refusal_of({}), HasSubstr("no node"));
}

TEST(Schedule, GangsShareNodesOnlyWhenTheyMustAndWithinTheLimit) {
  Site site(2);
  site.settings.gang.cpu_oversubscription = 2;
  for (int count = 0; count < 5; ++count) {
    site.queued(1, 4).gang = true;
  }
  EXPECT_THAT(site.plan(), ElementsAre("0 start n1", "1 start n2", "2 start n1", "3 start n2",
                                       HasSubstr("cpu_oversubscription")));
}

TEST(Schedule, PreemptsTheLowestAndLatestAndResumesThem) {
  Site site(3);
  site.running({"n1"}, 4);
  site.running({"n2"}, 4);
  site.running({"n3"}, 4, JobClass::kStandby);
  site.queued(2, 4, JobClass::kExpedite);
  EXPECT_THAT(site.plan(), ElementsAre("1 preempt", "2 preempt", HasSubstr("3 wait")));
  EXPECT_EQ(site.decide().front().evidence.back().text, "2 (standby), 1 (normal), 0 (normal)");
  const std::string waiting = site.plan().back();

  site.requests[1].standing = Standing::kPreempted;
  site.requests[2].standing = Standing::kLeaving;
  EXPECT_THAT(site.plan(), ElementsAre(waiting, HasSubstr("1 wait: to resume")));
  site.requests.resize(2);
  EXPECT_THAT(site.plan(), ElementsAre("1 resume"));
}

TEST(Schedule, SuspendsNoOneForMemory) {
  Site site(1);
  site.running({"n1"}, 4).demand.memory = mebibytes(3072);
  site.queued(1, 1, JobClass::kExpedite).demand.memory = mebibytes(2048);
  EXPECT_THAT(site.plan(), ElementsAre(HasSubstr("2G of free memory")));
  site.requests[0].preempt_mode = OnPreempt::kRequeue;
  EXPECT_EQ(site.plan().front(), "0 preempt");
}

TEST(Schedule, TheBalancerClearsRoomOnlyIfThatIsEnough) {
  Site site(3);
  site.running({"n1"}, 2);
  site.running({"n2"}, 1).movable = true;
  site.queued(2, 4);
  EXPECT_THAT(site.plan(), ElementsAre(HasSubstr("2 wait")));
  site.settings.balancer.on = true;
  EXPECT_THAT(site.plan(), ElementsAre("1 move n1", HasSubstr("2 wait")));
  site.requests[1].placed_at = site.now - 1min;
  EXPECT_THAT(site.plan(), ElementsAre(HasSubstr("2 wait")));
  site.requests[1].placed_at = {};
  site.requests[2].nodes = 3;
  EXPECT_THAT(site.plan(), ElementsAre(HasSubstr("2 wait")));
}

TEST(Schedule, AMovingJobKeepsItsRoomAllTheWay) {
  Site site(2);
  site.settings.balancer.on = site.hosts[0].draining = true;
  site.queued(1, 4);
  site.running({"n1"}, 1).movable = true;
  EXPECT_THAT(site.plan(), ElementsAre("1 move n2", HasSubstr("0 wait")));
  site.requests[1].standing = Standing::kLeaving;
  site.requests[1].bound_for = "n2";
  EXPECT_THAT(site.plan(), ElementsAre(HasSubstr("0 wait")));
  site.requests[1].standing = Standing::kQueued;
  EXPECT_THAT(site.plan(), ElementsAre("1 start n2", HasSubstr("0 wait")));
}

TEST(Schedule, AJobGoesWhereItsCoresAndDevicesAre) {
  Site site(4);
  for (Host& host : site.hosts) {
    host.cores = {0, 1};
  }
  site.hosts[2].cores = {0, 1, 2, 3};
  site.hosts[3].devices = {"/dev/fpga"};
  site.queued(1, 1);
  site.queued(1, 1).cores = {1, 2};
  site.queued(1, 1).devices = {"/dev/fpga"};
  EXPECT_THAT(site.plan(), ElementsAre("0 start n1", "1 start n3", "2 start n4"));
  JobRequest both = site.requests[1];
  both.devices = {"/dev/fpga"};
  EXPECT_THAT(refusal(EmptyCluster(site.settings, site.hosts).check_could_run(both)),
              HasSubstr("it needs 1 node with the managed device /dev/fpga, and the cluster has 0"));
}

TEST(Schedule, AMoveSaysWhatRulesItOut) {
  Site site(4);
  for (Host& host : site.hosts) {
    host.cpu_features = {"avx", "avx2", "sse"};
  }
  site.hosts[1].cpu_features = {"sse"};
  site.running({"n1"}, 2).movable = true;
  site.running({"n3"}, 3);
  site.settings.domains = {{.name = "all", .nodes = {"n1", "n2", "n3", "n4"}, .in_all = {.jobs = 2}}};
  const auto to = [&](const std::optional<std::string>& node) {
    return choose_destination(site.situation(), 0, node);
  };
  EXPECT_EQ(to(std::nullopt).value(), "n4");
  EXPECT_EQ(refusal(to("n1")), "it is already on node n1");
  EXPECT_EQ(refusal(to("n2")), "node n2 lacks CPU features that its image needs: avx, avx2");
  EXPECT_EQ(refusal(to("n3")), "it needs 2 free slots on node n3");
  EXPECT_THAT(refusal(to("n9")), HasSubstr("n9 is not one"));
  site.hosts[3].draining = true;
  EXPECT_EQ(refusal(to("n4")), "node n4 is draining");
  EXPECT_THAT(refusal(to(std::nullopt)), HasSubstr("avx, avx2"));
}

void submit_any(Site& site, int64_t number) {
  JobRequest& request = site.queued(pick(0, 2) == 0 ? pick(1, std::ssize(site.hosts)) : 1, pick(1, 4),
                                    static_cast<JobClass>(pick(0, 2)));
  request.id = {std::to_string(number)};
  request.demand.memory = mebibytes(1024 * pick(0, 3));
  request.preempt_mode = static_cast<OnPreempt>(pick(0, 1));
  request.gang = pick(0, 2) == 0;
  request.movable = request.nodes == 1 && pick(0, 3) > 0;
}

// As the controller does. Each waiting job has one decision, and no one is disturbed in vain.
void carry_out(Site& site) {
  const std::vector<Decision> decisions = site.decide();
  for (size_t index = 0; index < site.requests.size(); ++index) {
    const Standing standing = site.requests[index].standing;
    const auto count = std::ranges::count(decisions, index, &Decision::request);
    RC_ASSERT(count <= (standing == Standing::kLeaving ? 0 : 1));
    RC_ASSERT(count >= (standing == Standing::kQueued || standing == Standing::kPreempted ? 1 : 0));
  }
  const JobRequest* displaced = nullptr;
  for (const Decision& decision : decisions) {
    JobRequest& request = site.requests[decision.request];
    if (displaced != nullptr && decision.kind != Kind::kPreempt && decision.kind != Kind::kMove) {
      RC_ASSERT(decision.reason.find("making way") != std::string::npos && displaced->rank <= request.rank);
      displaced = nullptr;
    }
    if (decision.kind == Kind::kStart) {
      RC_ASSERT(std::ssize(std::set(decision.nodes.begin(), decision.nodes.end())) == request.nodes);
      request.placed = decision.nodes;
      request.bound_for.reset();
    }
    if (decision.kind == Kind::kStart || decision.kind == Kind::kResume) {
      request.standing = Standing::kRunning;
    } else if (decision.kind != Kind::kWait) {
      const bool moves = decision.kind == Kind::kMove;
      request.standing =
          !moves && request.preempt_mode == OnPreempt::kSuspend ? Standing::kPreempted : Standing::kLeaving;
      request.bound_for = moves ? std::optional(decision.nodes.front()) : std::nullopt;
      displaced = &request;
    }
  }
}

void check_node(const Site& site, const Host& host, const Timetable& timetable) {
  Resources held;
  Cpus of_gangs;
  std::vector<Cpus> in_party(timetable.parties + 1);
  for (const JobRequest& request : site.requests) {
    if (request.standing == Standing::kQueued || std::ranges::count(request.placed, host.name) == 0) {
      continue;
    }
    held.memory = held.memory + request.demand.memory;
    if (request.standing != Standing::kPreempted) {
      (request.gang ? of_gangs : held.slots).milli += request.demand.slots.milli;
    }
    if (request.gang && request.standing == Standing::kRunning) {
      RC_ASSERT(!timetable.turns.at(request.id).empty());
      for (const int party : timetable.turns.at(request.id)) {
        in_party.at(party).milli += request.demand.slots.milli;
      }
    }
  }
  RC_ASSERT(held.memory.count <= host.offer.memory.count);
  RC_ASSERT(of_gangs.milli <= 4 * host.offer.slots.milli);
  RC_ASSERT((held.slots + std::ranges::max(in_party)).milli <= host.offer.slots.milli);
}

void let_time_pass(Site& site, int64_t odds_of_ending) {
  std::erase_if(site.requests, [&](const JobRequest& request) {
    return request.standing == Standing::kRunning && pick(1, odds_of_ending) == 1;
  });
  for (JobRequest& request : site.requests) {
    if (request.standing == Standing::kLeaving && pick(0, 1) == 0) {
      request.standing = Standing::kQueued;
    }
  }
}

TEST(ScheduleProperties, NoNodeIsOvercommittedAndEveryJobAndGangGetsItsTurn) {
  expect_always([] {
    Site site(pick(1, 4));
    site.settings.balancer.on = pick(0, 1) == 0;
    const int64_t arrivals = pick(1, 10);
    for (int64_t step = 0; step < arrivals || !site.requests.empty(); ++step) {
      RC_ASSERT(step < 200);
      if (step < arrivals) {
        submit_any(site, step);
      }
      carry_out(site);
      const Timetable timetable = draw_timetable(site.hosts, site.requests);
      for (const Host& host : site.hosts) {
        check_node(site, host, timetable);
      }
      let_time_pass(site, step < arrivals ? 6 : 1);
    }
  });
}

}  // namespace
}  // namespace bridle::schedule_test
