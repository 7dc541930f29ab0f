#pragma once

#include "common/proto/messages.h"
#include "common/store/database.h"

namespace bridle {

struct EventFilter {
  std::optional<uid_t> reader;  // sees their own, and those of no user
  std::optional<uid_t> uid;
  std::optional<Time> since;
  std::optional<std::string> rule;
  int64_t after = 0;
  int64_t most = 0;
  bool latest = false;  // the last of those that match, and not the first
};

// Verdicts and people's acts, oldest first. Slow; it has a connection of its own, so a worker may call it.
Result<EventList> find_events(const Reader& reader, const EventFilter& filter);

}  // namespace bridle
