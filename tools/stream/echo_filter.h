// A signal for a whole job reaches a step's commands, and also its launcher, which passes it on. Many
// programs save their work at the first SIGTERM and give up at the second, so that echo must not arrive.
#pragma once

#include <map>
#include <optional>

#include "common/util/units.h"

namespace bridle::stream {

class EchoFilter {
 public:
  // The step has been sent it directly, and so have its commands.
  void note_direct(int signal, Instant now);
  // The launcher has passed it on. Unless it matches a direct one, before or soon after, it becomes due.
  void note_passed_on(int signal, Instant now);

  std::optional<int> take_due(Instant now);
  [[nodiscard]] Instant deadline() const;

 private:
  std::map<int, Instant> echo_expected_until_;
  std::map<int, Instant> due_at_;
};

}  // namespace bridle::stream
