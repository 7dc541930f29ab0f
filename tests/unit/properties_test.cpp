// RapidCheck is slow to compile, so all of its properties but the scheduler's are in this one file.
#include "tests/unit/properties.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "enforce/policy/admission.h"
#include "enforce/policy/gangs.h"
#include "enforce/policy/room.h"

namespace bridle {
namespace {

// Each order of magnitude is as likely as another.
int64_t pick_up_to(int64_t most) { return pick(0, most) >> pick(0, 50); }

TEST(Properties, ExactFormsParseBack) {
  expect_always([] {
    const Bytes size{pick_up_to(kLargestSize.count)};
    RC_ASSERT(parse_size(format_exactly(size)).value().count == size.count);
    const Duration duration(pick_up_to(kLongestDuration.count()));
    RC_ASSERT(parse_duration(format_exactly(duration)).value().count() == duration.count());
    const Cpus cpus{pick(0, Cpus::whole(kMostCores).milli)};
    RC_ASSERT(parse_cpus(format_cpus(cpus)).value().milli == cpus.milli);
    const int64_t since_1970 = pick(0, kLatestTime.time_since_epoch().count() - 1);
    const auto time = parse_time(format_rfc3339(Time(Duration(since_1970))), Time(), Tense::kFuture);
    RC_ASSERT(time.value().time_since_epoch().count() == since_1970);
  });
}

TEST(Properties, ShortFormsParseBackWithinOnePercent) {
  expect_always([] {
    const int64_t bytes = pick_up_to(kLargestSize.count);
    RC_ASSERT(std::abs(parse_size(format_size({bytes})).value().count - bytes) <= bytes / 100);
    const int64_t micros = pick_up_to(kLongestDuration.count());
    RC_ASSERT(std::abs(parse_duration(format_duration(Duration(micros))).value().count() - micros) <=
              micros / 100);
  });
}

TEST(Properties, PrintableTextIsUtf8WithoutControlsAndStaysAsItIs) {
  expect_always([] {
    std::string bytes(pick(0, 12), ' ');
    for (char& byte : bytes) {
      byte = static_cast<char>(pick(0, 1) == 0 ? pick(0x80, 0xbf) : pick(0, 0xff));
    }
    const std::string text = printable(bytes);
    RC_ASSERT(printable(text) == text);
    RC_ASSERT(std::ranges::count_if(text, [](unsigned char byte) { return byte < 0x20 || byte == 0x7f; }) ==
              0);
    // The JSON library checks UTF-8 for itself, and throws if it is wrong.
    RC_ASSERT(nlohmann::json::parse(nlohmann::json(text).dump()).get<std::string>() == text);
  });
}

// Visits each limit that may have a ceiling, with a step in its range.
void for_each_limit(auto visit) {
  const Duration minute = std::chrono::minutes(1);
  visit(&Limits::cpus, Cpus{500}.milli);
  visit(&Limits::slots, Cpus{500}.milli);
  visit(&Limits::memory, mebibytes(1).count);
  visit(&Limits::swap, mebibytes(1).count);
  visit(&Limits::io_rate, mebibytes(1).count);
  visit(&Limits::pids, 1);
  visit(&Limits::gpus, 1);
  visit(&Limits::cpu_time, minute.count());
  visit(&Limits::wall_time, minute.count());
  visit(&Limits::grace, minute.count());
}

Limits pick_limits() {
  Limits limits;
  for_each_limit([&]<typename T>(std::optional<T> Limits::*member, int64_t step) {
    if (pick(0, 2) == 0) {
      limits.*member = T{pick(1, 5) * step};
    }
  });
  return limits;
}

// Whether `job` has more than `bound` allows. To have no GPUs is not to have unlimited ones.
bool exceeds(Limits job, const Limits& bound) {
  job.gpus = job.gpus.value_or(0);
  bool over = false;
  for_each_limit([&](auto member, int64_t /*step*/) {
    over = over || (bound.*member && (!(job.*member) || *(job.*member) > *(bound.*member)));
  });
  return over;
}

TEST(Properties, NoJobPassesACeilingOrItsCallerAtTheStartOrLater) {
  int amendments = 0;
  expect_always([&] {
    const Limits asked = pick_limits();
    const Bounds bounds{.inherited = pick_limits(), .site = pick_limits()};
    const Settings settings{.defaults = {.limits = pick_limits()}, .ceilings = {{.limits = bounds.site}}};
    const auto admitted = admit({.limits = asked}, settings, {}, bounds.inherited, Time());
    if (!admitted) {
      RC_ASSERT(admitted.error().message.find("ceiling") != std::string::npos);
      return;
    }
    const Limits& job = admitted->options.limits;
    RC_ASSERT_FALSE(exceeds(job, bounds.site) || exceeds(job, bounds.inherited) || exceeds(job, asked));
    if (const auto later = amend(job, pick_limits(), bounds, true, Time())) {
      ++amendments;
      RC_ASSERT_FALSE(exceeds(*later, bounds.site) || exceeds(*later, bounds.inherited));
    }
  });
  EXPECT_GT(amendments, 100);
}

constexpr int kGangCpus = 8;

Gang any_gang(int number, Instant now) {
  Gang gang{.id = {std::to_string(number)}, .slots = {pick(1, kGangCpus * 4) * 250}, .waiting_since = now};
  for (int core = 0, pinned = static_cast<int>(pick(0, 1)); pinned != 0 && core < kGangCpus; ++core) {
    if (pick(0, 2) == 0) {
      gang.cores.push_back(core);
    }
  }
  return gang;
}

std::vector<Gang> any_gangs() {
  std::vector<Gang> gangs;
  for (auto number = static_cast<int>(pick(1, 12)); number > 0; --number) {
    gangs.push_back(any_gang(number, Instant()));
  }
  return gangs;
}

bool can_run_together(const Party& party, const std::vector<Gang>& gangs) {
  int64_t milli = 0;
  std::set<int> cores;
  size_t pinned = 0;
  for (const Gang& gang : gangs) {
    if (party.contains(gang.id)) {
      milli += std::max<int64_t>(gang.slots.milli, std::ssize(gang.cores) * 1000);
      cores.insert(gang.cores.begin(), gang.cores.end());
      pinned += gang.cores.size();
    }
  }
  return milli <= kGangCpus * 1000 && cores.size() == pinned;
}

TEST(Properties, NoCpuIsInAPartyTwiceAndNoRoomInOneIsWasted) {
  expect_always([] {
    const std::vector<Gang> gangs = any_gangs();
    Party placed;
    for (const Party& party : form_parties(gangs, {Cpus::whole(kGangCpus)})) {
      RC_ASSERT(can_run_together(party, gangs));
      placed.insert(party.begin(), party.end());
      for (const Gang& gang : gangs) {
        Party fuller = party;
        RC_ASSERT(!fuller.insert(gang.id).second || !can_run_together(fuller, gangs));
      }
    }
    RC_ASSERT(placed.size() == gangs.size());
  });
}

// Each turn serves the longest wait, so a gang waits at most one turn for each that was there before it.
TEST(Properties, NoGangStarvesWhileOthersComeAndGo) {
  expect_always([] {
    std::vector<Gang> gangs = any_gangs();
    std::map<JobId, int64_t> turns_allowed;
    for (int turn = 1; turn <= 20; ++turn) {
      const Instant now = Instant() + std::chrono::seconds(turn);
      if (gangs.size() > 1 && pick(0, 2) == 0) {
        gangs.erase(gangs.begin() + pick(0, std::ssize(gangs) - 1));
      }
      if (pick(0, 2) == 0) {
        gangs.push_back(any_gang(100 + turn, now));
      }
      const std::vector<Party> parties = form_parties(gangs, {Cpus::whole(kGangCpus)});
      const Party& running = parties.at(next_party(parties, gangs));
      for (Gang& gang : gangs) {
        int64_t& allowed = turns_allowed.try_emplace(gang.id, std::ssize(gangs) - 1).first->second;
        if (running.contains(gang.id)) {
          gang.waiting_since = now + std::chrono::milliseconds(500);
          turns_allowed[gang.id] = std::ssize(gangs) - 1;
        } else {
          RC_ASSERT(--allowed >= 0);
        }
      }
    }
  });
}

LocalRequest any_tenant(Standing standing) {
  return {.standing = standing,
          .rank = static_cast<JobClass>(pick(0, 2)),
          .demand = {Cpus::whole(pick(1, 4)), Bytes{pick(0, 4)}},
          .must_fit = true,
          .preempt_mode = static_cast<OnPreempt>(pick(0, 2)),
          .yields_at_once = true};
}

TEST(Properties, AnArrivalPreemptsOnlyLowerClassesAndNoneInVain) {
  expect_always([] {
    const Resources capacity{Cpus::whole(8), Bytes{8}};
    std::vector<LocalRequest> requests;
    const auto fit_without = [&](const std::set<size_t>& victims) {
      Resources used;
      for (size_t index = 0; index < requests.size(); ++index) {
        const bool gone = victims.contains(index);
        const bool keeps_memory = !gone || requests[index].preempt_mode == OnPreempt::kSuspend;
        used.slots.milli += gone ? 0 : requests[index].demand.slots.milli;
        used.memory.count += keeps_memory ? requests[index].demand.memory.count : 0;
      }
      return used.slots <= capacity.slots && used.memory <= capacity.memory;
    };
    while (fit_without({})) {
      requests.push_back(any_tenant(Standing::kRunning));
    }
    requests.back().standing = Standing::kQueued;

    std::set<size_t> victims;
    const std::vector<Move> moves = plan_room(capacity, {}, requests);
    for (const Move& move : moves) {
      if (move.kind == Move::Kind::kPreempt) {
        RC_ASSERT(requests[move.request].rank < requests.back().rank);
        victims.insert(move.request);
      }
    }
    const bool starts = moves.back().kind == Move::Kind::kStart;
    RC_ASSERT(starts == fit_without(victims));
    RC_ASSERT(starts || victims.empty());
    for (const size_t victim : victims) {
      std::set<size_t> fewer = victims;
      fewer.erase(victim);
      RC_ASSERT(!fit_without(fewer));
    }
  });
}

}  // namespace
}  // namespace bridle
