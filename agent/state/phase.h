#pragma once

#include <optional>

#include "common/util/words.h"

namespace bridle {

// The agent's finer view of a job's state. Each phase has one entry action, which may safely be run again.
enum class Phase {
  kQueued,    // waits for room
  kStarting,  // its cgroups are being made, and its first process put in them
  kClearing,  // a start that failed, or a run that is to be repeated, is being undone
  kRunning,
  kEnding,     // has had SIGTERM, and is in its grace period
  kKilling,    // has had SIGKILL
  kFinishing,  // is empty, and is being measured
  kEnded,      // its record is final; what it had is being removed
};
BRIDLE_WORDS(Phase, "queued", "starting", "clearing", "running", "ending", "killing", "finishing", "ended");

enum class Trigger { kRoomFound, kBegan, kGivenUp, kRequeued, kStop, kKill, kEmptied, kConcluded };

// Nothing where the trigger means nothing in that phase, as when it comes late.
constexpr std::optional<Phase> next_phase(Phase phase, Trigger trigger) {
  const auto from = [phase](std::initializer_list<Phase> origins, Phase next) -> std::optional<Phase> {
    for (const Phase origin : origins) {
      if (origin == phase) {
        return next;
      }
    }
    return std::nullopt;
  };
  switch (trigger) {
    case Trigger::kRoomFound:
      return from({Phase::kQueued}, Phase::kStarting);
    case Trigger::kBegan:
      return from({Phase::kStarting}, Phase::kRunning);
    case Trigger::kGivenUp:
      return from({Phase::kStarting, Phase::kFinishing}, Phase::kClearing);
    case Trigger::kRequeued:
      return from({Phase::kClearing}, Phase::kQueued);
    case Trigger::kStop:
      return from({Phase::kRunning}, Phase::kEnding);
    case Trigger::kKill:
      return from({Phase::kRunning, Phase::kEnding, Phase::kFinishing}, Phase::kKilling);
    case Trigger::kEmptied:
      return from({Phase::kRunning, Phase::kEnding, Phase::kKilling}, Phase::kFinishing);
    case Trigger::kConcluded:
      return from({Phase::kQueued, Phase::kClearing, Phase::kFinishing}, Phase::kEnded);
  }
  return std::nullopt;
}

}  // namespace bridle
