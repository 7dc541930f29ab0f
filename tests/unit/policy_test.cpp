#include <sys/resource.h>

#include <algorithm>

#include "common/util/files.h"
#include "enforce/policy/admission.h"
#include "tests/unit/refusals.h"

namespace bridle {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// From "mem=1G cpus=2".
Result<JobOptions> parse_options(std::string_view text) {
  JobOptions options;
  for (const std::string_view word : split(text)) {
    const std::string_view name = word.substr(0, word.find('='));
    const auto option = std::ranges::find(job_options(), name, &JobOption::name);
    TRY(option->apply(options, word.substr(name.size() + 1)));
  }
  return options;
}

JobOptions options(std::string_view text) { return parse_options(text).value(); }
Limits limits(std::string_view text) { return options(text).limits; }

std::string shown(const Limits& limits) {
  std::string text;
  for (const auto& [name, value] : describe(limits)) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  }
  return text;
}

Identity root() { return {0, "root", {"root"}}; }
Identity ada() { return {1000, "ada", {"ada", "students"}}; }
Identity olga() { return {1001, "olga", {"olga", "wheel"}}; }

TEST(JobOptions, EveryLimitIsShownAsItWasGiven) {
  const std::string all =
      "cpus=0.5 slots=2 cores=0-3,8 mem=200M swap=0 pids=100 io-rate=10M rlimit=nofile=1024:4096 "
      "rlimit=stack=8M:unlimited rlimit=cpu=1m30s gpus=0 device=/dev/kvm cpu-time=5s wall-time=unlimited "
      "stop-at=2031-05-04T15:00:00Z grace=0s";
  EXPECT_EQ(shown(limits(all)), all);
  EXPECT_TRUE(validate(options(all)));
  EXPECT_EQ(shown(limits("io-rate=10MB/s rlimit=cpu=5 rlimit=RLIMIT_CPU=60 rlimit=NoFile=8")),
            "io-rate=10M rlimit=cpu=1m rlimit=nofile=8");
}

TEST(JobOptions, ValuesOutOfRangeAreRefused) {
  expect_refusals(parse_options, {{"mem=512", "did you mean 512M"},
                                  {"swap=4", "4G"},
                                  {"mem=0", "write unlimited"},
                                  {"cpus=0.001", "0.01"},
                                  {"pids=0", "write unlimited"},
                                  {"pids=1.5", "decimals"},
                                  {"pids=9999999", "4194304"},
                                  {"wall-time=0", "write unlimited"},
                                  {"grace=unlimited", "cannot be unlimited"},
                                  {"slots=unlimited", "cannot be"},
                                  {"device=kvm", "absolute"},
                                  {"env=HOME", "NAME=VALUE"},
                                  {"env==1", "NAME=VALUE"},
                                  {"name=", "empty"},
                                  {"rlimit=nofiles=1", "nearest is nofile"},
                                  {"rlimit=nofile=9:8", "above the hard"},
                                  {"rlimit=nofile=1G", "count"},
                                  {"rlimit=cpu=1.5s", "whole seconds"},
                                  {"rlimit=cpu=01:30:00", "cpu=1h30m"},
                                  {"rlimit=core", "NAME=SOFT"}});
  EXPECT_TRUE(parse_options("name=" + std::string(256, 'n')));
  EXPECT_THAT(refusal(parse_options("name=" + std::string(257, 'n'))), HasSubstr("the most is 256"));
}

TEST(JobOptions, WhatComesOverTheSocketMeetsTheSameChecks) {
  EXPECT_THAT(refusal(validate({.limits = {.memory = Bytes{-1}}})), HasSubstr("--mem: "));
  EXPECT_THAT(refusal(validate({.limits = {.cpu_time = Duration::min()}})), HasSubstr("--cpu-time: "));
  EXPECT_THAT(refusal(validate({.limits = {.cores = {2, 1}}})), HasSubstr("--cores: "));
  EXPECT_THAT(refusal(validate({.limits = {.rlimits = {{.resource = 99}}}})), HasSubstr("--rlimit: "));
  EXPECT_THAT(refusal(validate({.environment = {std::string("A=\0", 3)}})), HasSubstr("NUL"));
}

TEST(JobOptions, RlimitsReachTheKernel) {
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
  const auto hard = static_cast<int64_t>(before.rlim_max);
  ASSERT_TRUE(apply_rlimits(std::vector<Rlimit>{{RLIMIT_NOFILE, 123, hard}}));
  rlimit after{};
  getrlimit(RLIMIT_NOFILE, &after);
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_EQ(after.rlim_cur, 123);
  // Not even root may have unlimited files.
  EXPECT_THAT(refusal(apply_rlimits(limits("rlimit=nofile=unlimited").rlimits)),
              HasSubstr(fmt::format("hard limit is {}", hard)));
}

// Who may do `act` to something of `owner`.
std::string who_may(Act act, std::optional<uid_t> owner = 1000) {
  const AccessSettings access{.operators = {"@wheel"}, .devices = {"1003"}};
  std::string names;
  // A user who has the name of the operators' group is no operator.
  for (const Identity& caller :
       {root(), ada(), olga(), Identity{1002, "wheel", {"users"}}, Identity{1003, "gus"}}) {
    names += authorise(access, caller, act, owner) ? caller.user + " " : "";
  }
  return std::string(trim(names));
}

TEST(Access, EachActIsOpenToJustThoseWhoShouldHaveIt) {
  for (const Act act : {Act::kRun, Act::kList, Act::kDiagnose}) {
    EXPECT_EQ(who_may(act), "root ada olga wheel gus");
  }
  for (const Act act : {Act::kInspect, Act::kWait, Act::kSignal, Act::kKill, Act::kChange}) {
    EXPECT_EQ(who_may(act), "root ada olga");
  }
  EXPECT_EQ(who_may(Act::kAdopt), "root ada");
  EXPECT_EQ(who_may(Act::kAdopt, std::nullopt), "root");
  EXPECT_EQ(who_may(Act::kAdoptInto), "root ada");
  EXPECT_EQ(who_may(Act::kUseDevices), "root olga gus");
  EXPECT_EQ(who_may(Act::kExceedCeiling), "root olga");
  EXPECT_EQ(refusal(authorise({}, ada(), Act::kKill, 0)), "only the job's owner or an operator may end it");
}

struct Site {
  std::string_view defaults;
  std::string_view ceiling;
  std::string_view inherited;
};

Result<Admitted> admit_at(std::string_view asked, const Site& site, const Identity& owner = ada()) {
  const Settings settings{.defaults = options(site.defaults), .ceilings = {{.limits = limits(site.ceiling)}}};
  return admit(options(asked), settings, owner, limits(site.inherited), time_now());
}

// The job's limits, or the refusal.
std::string given(std::string_view asked, const Site& site = {}) {
  const auto admitted = admit_at(asked, site);
  return admitted ? shown(admitted->options.limits) : admitted.error().message;
}

TEST(Admission, FillsInTheSitesDefaultsAndThenItsOwn) {
  EXPECT_EQ(given(""), "slots=1 grace=10s");
  EXPECT_EQ(given("cpus=4"), "cpus=4 slots=4 grace=10s");
  EXPECT_EQ(given("cpus=unlimited mem=unlimited", {.defaults = "mem=1G"}), "slots=1 grace=10s");
  EXPECT_EQ(given("pids=5", {.defaults = "pids=9 cpus=2 grace=1s"}), "cpus=2 slots=2 pids=5 grace=1s");
  const auto merged = admit_at("env=A=mine rlimit=core=1M",
                               {.defaults = "env=A=site env=B=site rlimit=core=0 rlimit=nproc=9"});
  EXPECT_THAT(merged->options.environment, testing::UnorderedElementsAre("A=mine", "B=site"));
  EXPECT_EQ(shown(merged->options.limits), "slots=1 rlimit=core=1M rlimit=nproc=9 grace=10s");
}

TEST(Admission, OnlyTheJobsOwnMemoryLimitImpliesNoSwap) {
  for (const auto& admitted :
       {admit_at("mem=1G", {}), admit_at("", {.defaults = "mem=1G"}), admit_at("", {.ceiling = "mem=1G"})}) {
    EXPECT_EQ(admitted->options.limits.swap, Bytes{0});
    EXPECT_TRUE(admitted->swap_is_implied);
  }
  EXPECT_FALSE(admit_at("mem=1G swap=0", {})->swap_is_implied);
  EXPECT_FALSE(admit_at("mem=1G", {.ceiling = "swap=1G"})->swap_is_implied);
  EXPECT_EQ(given("mem=1G swap=unlimited"), "slots=1 mem=1G grace=10s");
  EXPECT_EQ(given("", {.inherited = "mem=1G"}), "slots=1 mem=1G grace=10s");
}

TEST(Admission, CeilingsRefuseLowerAndApplyButGrantNothing) {
  EXPECT_THAT(given("mem=1025M", {.ceiling = "mem=1G"}),
              HasSubstr("--mem 1025M is over the site's ceiling of 1G for ada"));
  EXPECT_FALSE(admit_at("wall-time=unlimited", {.ceiling = "wall-time=1h"}, root()));
  EXPECT_EQ(given("pids=9", {.ceiling = "pids=9"}), "slots=1 pids=9 grace=10s");
  EXPECT_EQ(given("", {.defaults = "pids=99", .ceiling = "pids=9 grace=2s"}), "slots=1 pids=9 grace=2s");
  EXPECT_EQ(given("", {.ceiling = "cpus=8 slots=8 gpus=2 grace=1h"}), "cpus=8 slots=1 grace=10s");
  EXPECT_EQ(given("cpus=8", {.ceiling = "slots=2"}), "cpus=8 slots=2 grace=10s");
}

TEST(Admission, TheTightestCeilingOfAUserCounts) {
  const std::vector<Ceiling> ceilings{{.limits = limits("mem=8G pids=100")},
                                      {{.groups = {"students"}}, limits("mem=1G pids=500")},
                                      {{.users = {"olga"}}, limits("cpus=2")}};
  EXPECT_EQ(shown(ceiling_for(ceilings, ada())), "mem=1G pids=100");
  EXPECT_EQ(shown(ceiling_for(ceilings, olga())), "cpus=2 mem=8G pids=100");
}

TEST(Admission, NoJobIsLooserThanItsCaller) {
  const Site site{.inherited = "cpus=4 cores=0-3 mem=1G"};
  EXPECT_EQ(given("", site), "cpus=4 slots=1 cores=0-3 mem=1G grace=10s");
  EXPECT_EQ(given("cpus=8 cores=3-5", site), "cpus=4 slots=4 cores=3 mem=1G grace=10s");
  EXPECT_THAT(admit_at("mem=4G cpus=2", site)->notices,
              ElementsAre("--mem 4G was lowered to 1G, the limit of its caller"));
  EXPECT_THAT(given("cores=7", site), HasSubstr("choose from 0-3"));
  EXPECT_THAT(given("", {.defaults = "cores=7", .inherited = "cores=0"}), HasSubstr("cores=0 "));
  EXPECT_THAT(given("stop-at=-1h"), HasSubstr("passed 1h ago"));
}

std::string amended(std::string_view current, std::string_view change, const Bounds& bounds = {}) {
  const auto result = amend(limits(current), limits(change), bounds, true, time_now());
  return result ? shown(*result) : result.error().message;
}

TEST(Amendment, ChangesWhatWasNamedAndWhatFollowsFromIt) {
  EXPECT_EQ(amended("pids=5 wall-time=1h", "wall-time=unlimited cores=1"), "cores=1 pids=5");
  EXPECT_EQ(amended("cpus=2 slots=2", "cpus=4"), "cpus=4 slots=4");
  EXPECT_EQ(amended("cpus=2 slots=2", "cpus=4", {.site = limits("slots=3")}), "cpus=4 slots=3");
  EXPECT_EQ(amended("cpus=2 slots=2", "cpus=unlimited"), "slots=2");
  EXPECT_EQ(amended("cpus=2 slots=1", "cpus=4"), "cpus=4 slots=1");
  EXPECT_EQ(amended("", "mem=1G"), "mem=1G swap=0");
  EXPECT_EQ(amended("mem=2G", "mem=1G"), "mem=1G");
  EXPECT_EQ(amended("mem=1G swap=0", "mem=unlimited"), "");
  EXPECT_EQ(amended("mem=1G swap=0", "mem=unlimited", {.site = limits("swap=0")}), "swap=0");
  EXPECT_EQ(shown(amend({}, limits("mem=1G"), {}, false, time_now()).value()), "mem=1G");
  EXPECT_THAT(amended("", "gpus=1"), HasSubstr("--gpus cannot be changed"));
  EXPECT_THAT(amended("", "stop-at=-1s"), HasSubstr("passed"));
}

TEST(Amendment, EachBoundBindsThoseWhomItShould) {
  const Limits ten = limits("pids=10 cores=0-1");
  EXPECT_THAT(amended("pids=5", "pids=11", {.site = ten}),
              HasSubstr("--pids 11 is over 10, the site's ceiling"));
  EXPECT_THAT(amended("pids=5", "pids=unlimited", {.imposed = ten}), HasSubstr("an operator has set"));
  EXPECT_THAT(amended("cores=0", "cores=1-2", {.imposed = ten}), HasSubstr("goes beyond 0-1"));
  EXPECT_EQ(amended("pids=5", "pids=11", {.site = ten, .imposed = ten, .may_exceed = true}), "pids=11");
  EXPECT_EQ(amended("pids=50", "pids=20", {.site = ten}), "pids=20");
  EXPECT_THAT(amended("pids=5", "pids=11", {.inherited = ten, .may_exceed = true}),
              HasSubstr("the job's caller"));
  const Bounds inside{.may_exceed = true, .caller_is_inside = true};
  EXPECT_THAT(amended("pids=5", "pids=6", inside), HasSubstr("only from outside"));
  EXPECT_THAT(amended("cores=0", "cores=1", inside), HasSubstr("only from outside"));
  EXPECT_EQ(amended("pids=5", "pids=4 cores=1", inside), "cores=1 pids=4");
}

}  // namespace
}  // namespace bridle
