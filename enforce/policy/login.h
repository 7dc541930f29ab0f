#pragma once

#include "enforce/policy/login_use.h"
#include "enforce/policy/remedy.h"

// The steps that a user goes through on a login node: up while an excess lasts, and down after it.
namespace bridle {

struct Penalty {
  uid_t uid = 0;
  int64_t level = 0;     // how many of the steps have been taken
  int64_t offences = 0;  // the earlier times, within memory, that it came down to none
  Time last_offence;
  Duration excess{};  // towards the next step up
  Duration calm{};    // towards the next step down
  Rates unthrottled;
  bool dry_run = false;
  BRIDLE_FIELDS(uid, level, offences, last_offence, excess, calm, unthrottled, dry_run);
};

// Whether a throttle is among the steps taken.
bool calls_for_throttle(const LoginSettings& settings, const Penalty& penalty);

enum class Throttle { kImpossible, kOff, kOn };

struct LoginVerdict {
  Event event;
  std::vector<LoginProcess> victims;
};

// Takes in one more period of the user's use.
std::optional<LoginVerdict> judge_login(const LoginSettings& settings, const LoginUse& use, Throttle throttle,
                                        Time now, Penalty& penalty);

}  // namespace bridle
