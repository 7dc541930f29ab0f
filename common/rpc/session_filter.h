#pragma once

#include <utility>

#include "common/util/units.h"

namespace bridle {

// Drops the messages of a daemon that has been replaced, such as a deposed leader's last words.
//
// An earlier session may also be a new daemon whose clock was set back. That one goes on speaking while the
// later one stays silent, and is then heard.
class SessionFilter {
 public:
  bool admits(int64_t session, Instant now) {
    constexpr Duration kSilence = std::chrono::seconds(10);
    constexpr Duration kLongerThanLastWords = std::chrono::seconds(3);
    if (session < latest_) {
      if (std::exchange(rival_, session) != session) {
        rival_since_ = now;
      }
      if (now - heard_ < kSilence || now - rival_since_ < kLongerThanLastWords) {
        return false;
      }
    }
    latest_ = session;
    heard_ = now;
    rival_ = 0;
    return true;
  }

 private:
  int64_t latest_ = 0;
  Instant heard_;
  int64_t rival_ = 0;
  Instant rival_since_;
};

}  // namespace bridle
