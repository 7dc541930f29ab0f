#pragma once

#include <string_view>

#include "common/model/job_record.h"
#include "common/util/result.h"

namespace bridle {

// Structured entries where standard error is the journal, and otherwise lines on standard error.
class Log {
 public:
  // A log that nobody rotates should go without the jobs' events, which the store has too.
  explicit Log(bool with_events);

  void info(std::string_view message) const;
  void warn(std::string_view message) const;
  // For a failure that changes nothing about what the agent does next.
  void warn_if(const Status& status) const;
  void event(const LoggedEvent& logged) const;

 private:
  void write(int priority, std::string_view message, std::vector<std::string> fields) const;

  bool journal_;
  bool with_events_;
};

}  // namespace bridle
