#include "tools/stream/echo_filter.h"

#include <algorithm>

namespace bridle::stream {
namespace {

// By how much another node's agent may be ahead of ours, and how long an echo may be on its way.
constexpr Duration kLongestLead = std::chrono::seconds(1);
constexpr Duration kLongestLag = std::chrono::seconds(10);

}  // namespace

void EchoFilter::note_direct(int signal, Instant now) {
  if (due_at_.erase(signal) == 0) {
    echo_expected_until_[signal] = now + kLongestLag;
  }
}

void EchoFilter::note_passed_on(int signal, Instant now) {
  if (const auto expected = echo_expected_until_.extract(signal); !expected || expected.mapped() < now) {
    due_at_.emplace(signal, now + kLongestLead);
  }
}

std::optional<int> EchoFilter::take_due(Instant now) {
  const auto due = std::ranges::find_if(due_at_, [now](const auto& entry) { return entry.second <= now; });
  return due == due_at_.end() ? std::nullopt : std::optional(due_at_.extract(due).key());
}

Instant EchoFilter::deadline() const {
  Instant first = Instant::max();
  for (const auto& [signal, time] : due_at_) {
    first = std::min(first, time);
  }
  return first;
}

}  // namespace bridle::stream
