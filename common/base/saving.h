#pragma once

#include <optional>
#include <string>

#include "common/base/result.h"
#include "common/base/units.h"
#include "common/base/words.h"

namespace bridle {

// How a job is checkpointed.

enum class SavedBy { kCriu, kSignal };
constexpr auto words_of(SavedBy /*tag*/) { return std::to_array<std::string_view>({"criu", "signal"}); }

enum class OnLimit { kKill, kCheckpoint };
constexpr auto words_of(OnLimit /*tag*/) { return std::to_array<std::string_view>({"kill", "checkpoint"}); }

// On a job, `by` is present if any other is.
struct Saving {
  std::optional<SavedBy> by;
  std::optional<std::string> directory;  // absent on a job: the agent's own
  std::optional<Duration> every;
  std::optional<OnLimit> on_limit;
  std::optional<std::string> key;

  bool operator==(const Saving&) const = default;
  static void fields(auto& self, auto&& field) {
    field("by", self.by);
    field("directory", self.directory);
    field("every_usec", self.every);
    field("on_limit", self.on_limit);
    field("key", self.key);
  }
};

// A job's latest checkpoint.
struct Image {
  int64_t generation = 0;
  Time time;
  Bytes size;

  static void fields(auto& self, auto&& field) {
    field("generation", self.generation);
    field("time_usec", self.time);
    field("size_bytes", self.size);
  }
};

// How far a checkpoint or a restore has come.
struct Transfer {
  std::string stage;
  Bytes done;
  Bytes total;

  static void fields(auto& self, auto&& field) {
    field("stage", self.stage);
    field("done_bytes", self.done);
    field("total_bytes", self.total);
  }
};

// The part of a job's totals that no longer counts against its limits.
struct Uncharged {
  Duration cpu{};
  Duration wall{};

  static void fields(auto& self, auto&& field) {
    field("cpu_usec", self.cpu);
    field("wall_usec", self.wall);
  }
};

constexpr int kExitVacated = 159;

// It becomes the name of a directory.
Status check_key(std::string_view key);

}  // namespace bridle
