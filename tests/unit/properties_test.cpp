// RapidCheck is slow to compile, so all of its properties are in this one file.
#include <gmock/gmock.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "common/base/text.h"
#include "common/base/unit_text.h"
#include "enforce/policy/admission.h"

namespace bridle {
namespace {

// With a fixed seed, so that a failure can be repeated.
void expect_always(const std::function<void()>& property) {
  rc::detail::TestParams parameters;
  parameters.seed = 1;
  parameters.maxSuccess = 1000;
  rc::detail::TestListenerAdapter silent;
  const rc::detail::TestResult result =
      rc::detail::checkProperty(rc::detail::toProperty(property), {}, parameters, silent, {});
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
}

// Both ends included.
int64_t pick(int64_t least, int64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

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

}  // namespace
}  // namespace bridle
