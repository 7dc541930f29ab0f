#include <gmock/gmock.h>

#include "enforce/policy/cpu_offender.h"
#include "enforce/policy/idle.h"
#include "enforce/policy/login.h"
#include "enforce/policy/memory_pressure.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string evidence_text(const Verdict& verdict, const std::string& name) {
  return std::ranges::find(verdict.evidence, name, &Fact::name)->text.value();
}

class OffenderPolicy : public testing::Test {
 protected:
  std::optional<Verdict> judge() { return judge_overload(settings_, host_, jobs_, episode_); }

  CpuOffenderSettings settings_{.on = true};
  HostLoad host_{
      .cpus = 8, .load = 24, .utilization = 1, .period = 30s, .present_load = 24, .present_utilization = 1};
  std::vector<CpuUser> jobs_{{.id = {"honest"}, .slots = Cpus::whole(6), .cpu = 150s, .load = 6},
                             {.id = {"greedy"}, .slots = Cpus::whole(1), .cpu = 90s, .load = 18}};
  OverloadEpisode episode_;
};

TEST_F(OffenderPolicy, ALoadOf1Point6Over16CpusReachesOneTenth) {
  const CpuOffenderSettings rule{.load_per_cpu = 0.1, .utilization = 0.5};
  EXPECT_TRUE(is_overloaded(rule, 16, 1.6, 0.5));
  EXPECT_FALSE(is_overloaded(rule, 16, 1.59, 1));
  EXPECT_FALSE(is_overloaded(rule, 16, 100, 0.49));
}

TEST_F(OffenderPolicy, PicksTheMostCpuForEachSlotAndKeepsTheRanking) {
  const Verdict verdict = judge().value();
  EXPECT_EQ(verdict.job.text, "greedy");
  EXPECT_EQ(verdict.reason, EndReason::kCpuOffender);
  EXPECT_EQ(evidence_text(verdict, "ranking"), "greedy=3 honest=0.83");
}

TEST_F(OffenderPolicy, SparesJobsOnSeveralHostsAndThoseUnderTheMinimum) {
  jobs_[1].multi_host = true;
  settings_.min_cpu_per_slot = 1;
  EXPECT_FALSE(judge());
  settings_.min_cpu_per_slot = 0;
  EXPECT_EQ(judge().value().job.text, "honest");
}

TEST_F(OffenderPolicy, TakesNoSecondVictimForAnAverageThatIsSlowToFall) {
  ASSERT_TRUE(judge());
  jobs_.pop_back();
  host_.present_load = 6;
  EXPECT_FALSE(judge());
  host_.present_load = 13;
  jobs_[0].load = 13;
  EXPECT_EQ(judge().value().job.text, "honest");
}

TEST_F(OffenderPolicy, SaysOnceThatTheLoadComesFromElsewhere) {
  jobs_ = {{.id = {"small"}, .slots = Cpus::whole(1), .cpu = 30s, .load = 1}};
  const Verdict remark = judge().value();
  EXPECT_EQ(remark.job.text, "");
  EXPECT_THAT(remark.message, HasSubstr("outside Bridle's jobs (23 of 24)"));
  EXPECT_FALSE(judge());
}

std::optional<Verdict> judge_pool(int64_t available_mib, std::vector<MemoryUser> jobs) {
  const MemoryPool pool{"the host", mebibytes(1000), mebibytes(available_mib), std::move(jobs)};
  return judge_pressure({.on = true}, {&pool, 1});
}

TEST(PressurePolicy, PicksTheLowestClassAmongTheJobsThatMatter) {
  const MemoryUser large{{"large"}, JobClass::kNormal, mebibytes(600)};
  EXPECT_EQ(judge_pool(50, {large, {{"standby"}, JobClass::kStandby, mebibytes(300)}})->job.text, "standby");
  EXPECT_EQ(judge_pool(50, {large, {{"tiny"}, JobClass::kStandby, mebibytes(10)}})->job.text, "large");
  EXPECT_FALSE(judge_pool(300, {large}));
  EXPECT_THAT(judge_pool(50, {{{"small"}, JobClass::kNormal, mebibytes(100)}})->message, HasSubstr("spared"));
}

TEST(IdlePolicy, WarnsThenActsAndWorkStartsTheSpellAgain) {
  IdleSpell spell;
  const auto at = [&](Duration wall, Duration cpu) {
    const auto verdict = judge_idleness({.on = true}, {"1"}, Cpus::whole(1), {wall, cpu}, spell);
    return verdict ? word_for(verdict->action) : "";
  };
  EXPECT_EQ(at(44min, 1s), "");
  EXPECT_EQ(at(45min, 1s), "warn");
  EXPECT_EQ(at(59min, 37s), "");
  EXPECT_EQ(at(103min, 38s), "");
  EXPECT_EQ(at(105min, 38s), "warn");
  EXPECT_EQ(at(119min, 38s), "suspend");
}

class LoginPolicy : public testing::Test {
 protected:
  // The actions of some minutes in which a hog uses that many CPUs beside a shell.
  std::vector<std::string> minutes(int count, double cpus) {
    const LoginUse use{
        .period = 1min,
        .rates = {cpus + 0.01},
        .processes = {{.pid = 1, .name = "sh", .own = {0.01}}, {.pid = 2, .name = "hog", .own = {cpus}}}};
    std::vector<std::string> actions;
    for (int minute = 0; minute < count; ++minute) {
      const Throttle throttle = calls_for_throttle(settings_, penalty_) ? Throttle::kOn : Throttle::kOff;
      if (auto verdict = judge_login(settings_, use, throttle, now_ += 1min, penalty_)) {
        actions.push_back(word_for(verdict->event.action));
        victims_ = verdict->victims;
      }
    }
    return actions;
  }

  LoginSettings settings_{.on = true, .cpus = Cpus::whole(2)};
  Penalty penalty_;
  Time now_;
  std::vector<LoginProcess> victims_;
};

TEST_F(LoginPolicy, EscalatesAndKillsOnlyTheCause) {
  EXPECT_THAT(minutes(4, 8), ElementsAre("warn", "throttle"));
  EXPECT_THAT(minutes(2, 2), ElementsAre("kill"));
  EXPECT_THAT(victims_, ElementsAre(testing::Field(&LoginProcess::name, "hog")));
}

TEST_F(LoginPolicy, StepsDownAndARepeatOffenderStartsHigherUntilForgotten) {
  minutes(4, 8);
  EXPECT_THAT(minutes(4, 0), ElementsAre("unthrottle", "ease"));
  EXPECT_THAT(minutes(2, 8), ElementsAre("throttle"));
  minutes(25 * 60, 0);
  EXPECT_THAT(minutes(2, 8), ElementsAre("warn"));
}

TEST_F(LoginPolicy, ABurstShorterThanTheWindowIsFree) {
  EXPECT_THAT(minutes(1, 64), ElementsAre());
  EXPECT_THAT(minutes(5, 1), ElementsAre());
  EXPECT_THAT(minutes(1, 64), ElementsAre());
}

}  // namespace
}  // namespace bridle
