#pragma once

#include <bridle.h>
#include <stdbool.h>

// The agent's requests in plain C types. Results are 0 or a negated errno value, and errno is kept.

struct Registration {
  const char* channel;  // "signal", "pipe" or "lrm"
  int signal;           // 0 for none
  int descriptor;       // -1 for none
  double lead_seconds;  // negative for none
  int memory_percent;   // 0 for none
};

// Without `with_memory` the answer is cheaper, and its memory figures are not fresh.
int request_status(bool with_memory, struct bridle_status* status);
int request_warning(struct Registration registration);
int request_cancellation(const char* channel);
int request_checkpoint(bool vacate, bool confirm);

bool can_be_caught(int signal);
