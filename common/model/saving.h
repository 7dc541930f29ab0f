#pragma once

#include <optional>
#include <string>

#include "common/util/fields.h"
#include "common/util/result.h"
#include "common/util/units.h"
#include "common/util/words.h"

namespace bridle {

// How a job is checkpointed.

enum class SavedBy { kCriu, kSignal };
BRIDLE_WORDS(SavedBy, "criu", "signal");

enum class OnLimit { kKill, kCheckpoint };
BRIDLE_WORDS(OnLimit, "kill", "checkpoint");

// On a job, `by` is present if any other is.
struct Saving {
  std::optional<SavedBy> by;
  std::optional<std::string> directory;  // absent on a job: the agent's own
  std::optional<Duration> every;
  std::optional<OnLimit> on_limit;
  std::optional<std::string> key;

  bool operator==(const Saving&) const = default;
  BRIDLE_FIELDS(by, directory, every, on_limit, key);
};

// A job's latest checkpoint.
struct Image {
  int64_t generation = 0;
  Time time;
  Bytes size;
  BRIDLE_FIELDS(generation, time, size);
};

enum class TransferStage { kSaving, kCopying, kSyncing, kVerifying, kRestoring };
BRIDLE_WORDS(TransferStage, "saving", "copying", "syncing", "verifying", "restoring");

// How far a checkpoint or a restore has come.
struct Transfer {
  Open<TransferStage> stage;
  Bytes done;
  Bytes total;
  BRIDLE_FIELDS(stage, done, total);
};

// The part of a job's totals that no longer counts against its limits.
struct Uncharged {
  Duration cpu{};
  Duration wall{};
  BRIDLE_FIELDS(cpu, wall);
};

constexpr int kExitVacated = 159;

}  // namespace bridle
